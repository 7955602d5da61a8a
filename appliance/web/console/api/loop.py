"""The service's status, drift and models."""

import time
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Path, Response

from exfilwatch.appliance.store import deliveries, drift, events, models, requests, status
from exfilwatch.appliance.store.database import Database
from exfilwatch.appliance.web.console.access import Admin, Store
from exfilwatch.appliance.web.console.api.outputs import Output
from exfilwatch.appliance.web.console.api.shapes import Done, Given, Shown, Time
from exfilwatch.sensor.errors import InputError

router = APIRouter(tags=["drift and models"])

RowId = Annotated[int, Path(ge=0, lt=1 << 63)]
_EVENTS = 100  # the latest
_DIAGNOSES = 30  # the latest
_ANSWER_SECONDS = 5.0
_POLL_SECONDS = 0.05


class Status(Shown):
    is_running: bool
    written: Time
    started: Time
    standing: str
    waiting_for: str
    version: int
    traffic_time: Time | None
    counts: dict[str, int]
    sources: list[status.Source]
    outputs: list[Output]
    problems: list[str]
    warnings: list[str]


class Reading(Shown):
    ts: Time
    density: float
    channels: int
    low: float | None
    high: float | None


class Event(Shown):
    kind: str
    ts: Time
    message: str


class Summary(Shown):
    id: int
    ts: Time
    occasion: str
    kind: str | None
    sentence: str
    measures: dict[str, float]


class Drift(Shown):
    readings: list[Reading]
    events: list[Event]
    diagnoses: list[Summary]


class Version(Shown):
    number: int
    parent: int | None
    is_current: bool
    ts: Time
    why: str
    labels: list[int]
    figures: dict[str, tuple[float, float]]
    objections: list[str]
    doubted: list[int]
    is_weak: bool


class RollBack(Given):
    number: int | None = None  # by default, the current version's parent


@router.get("/status", response_model=Status)
def get_status(database: Store) -> Any:
    with database.reading() as connection:
        latest = status.read(connection)
        if not latest:
            raise HTTPException(503, "the service has not started yet")
        return vars(latest) | {"is_running": latest.is_running, "outputs": deliveries.outputs(connection)}


@router.get("/drift", response_model=Drift)
def get_drift(database: Store) -> Any:
    with database.reading() as connection:
        return {
            "readings": drift.readings(connection),
            "events": events.of_case(connection, None, _EVENTS),
            "diagnoses": drift.diagnoses(connection, _DIAGNOSES),
        }


@router.get("/diagnoses/{diagnosis_id}")
def get_diagnosis(database: Store, diagnosis_id: RowId) -> dict[str, Any]:
    """As `exfilwatch drift --json` prints it."""
    with database.reading() as connection:
        found = drift.diagnosis(connection, diagnosis_id)
        if not found:
            raise HTTPException(404, f"there is no diagnosis {diagnosis_id}")
    return found.to_dict()


@router.get("/models", response_model=list[Version])
def list_models(database: Store) -> Any:
    """Each of a version's `figures` is its parent's, then its own."""
    with database.reading() as connection:
        versions = models.versions(connection)
        current = models.current(connection).number if versions else None
    return [asdict(version) | {"is_current": version.number == current} for version in versions]


@router.post("/models/retrain", status_code=202)
def retrain(database: Store, caller: Admin) -> Done:
    """For admins."""
    with database.writing() as connection:
        request_id = requests.retrain(connection, caller.name)
    return _answer(database, request_id)


@router.post("/models/cancel", status_code=202)
def cancel_retraining(database: Store, caller: Admin) -> Done:
    """For admins. Takes back a request for retraining that waits for labels."""
    with database.writing() as connection:
        request_id = requests.cancel(connection, caller.name)
    return _answer(database, request_id)


@router.get("/models/{number}/file", response_class=Response)
def export_model(database: Store, caller: Admin, number: Annotated[int, Path(ge=0, lt=1 << 31)]) -> Response:
    """For admins. The file that `exfilwatch models import` and `--model` read."""
    with database.writing() as connection:
        data = models.export(connection, number, caller.name)
    saved_as = {"Content-Disposition": f'attachment; filename="exfilwatch-{number}.model"'}
    return Response(data, media_type="application/octet-stream", headers=saved_as)


@router.post("/models/roll-back", status_code=202)
def roll_back(database: Store, caller: Admin, given: RollBack) -> Done:
    """For admins."""
    with database.writing() as connection:
        request_id = requests.roll_back(connection, caller.name, given.number)
    return _answer(database, request_id)


def _answer(database: Database, request_id: int) -> Done:
    deadline = time.monotonic() + _ANSWER_SECONDS
    while time.monotonic() < deadline:
        with database.reading() as connection:
            request = requests.get(connection, request_id)
        if request.answer is not None:
            if request.refused:
                raise InputError(request.answer)
            return Done(message=request.answer)
        time.sleep(_POLL_SECONDS)
    return Done(message="the service has not answered yet, and will act on the request when it can")
