"""The outputs, and the events that they refused."""

from typing import Any

from fastapi import APIRouter

from exfilwatch.appliance.store import deliveries
from exfilwatch.appliance.web.console.access import Admin, Analyst, Store
from exfilwatch.appliance.web.console.api.shapes import Done, Shown, Time, Word

router = APIRouter(tags=["outputs"])

_LISTED = 100  # events, the latest


class Output(Shown):
    name: str
    waiting: int
    lag_seconds: float
    delivered: Time | None
    outcome: str | None
    error: str
    set_aside: int


class SetAside(Shown):
    event_id: int
    case_id: str | None
    message: str
    reason: str
    refused: Time
    is_due: bool


@router.get("/outputs", response_model=list[Output])
def list_outputs(database: Store) -> Any:
    with database.reading() as connection:
        return deliveries.outputs(connection)


@router.get("/outputs/{name}/set-aside", response_model=list[SetAside])
def list_set_aside(database: Store, name: Word) -> Any:
    """The latest 100 events that the receiver refused for good."""
    with database.reading() as connection:
        return deliveries.list_set_aside(connection, name, _LISTED)


@router.post("/outputs/{name}/resend", status_code=202)
def resend_set_aside(database: Store, caller: Analyst, name: Word) -> Done:
    with database.writing() as connection:
        return Done(message=deliveries.resend(connection, name, caller.name))


@router.post("/outputs/{name}/discard")
def discard_set_aside(database: Store, caller: Admin, name: Word) -> Done:
    with database.writing() as connection:
        return Done(message=deliveries.discard(connection, name, caller.name))
