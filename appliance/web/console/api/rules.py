"""The allow-list and blocks."""

from typing import Any

from fastapi import APIRouter
from pydantic import Field

from exfilwatch.appliance.blocking import actions
from exfilwatch.appliance.store import allowed
from exfilwatch.appliance.web.console import coverage
from exfilwatch.appliance.web.console.access import Analyst, Store
from exfilwatch.appliance.web.console.api.shapes import Done, Given, Item, Shown, Text, Time, Word

router = APIRouter(tags=["allow-list and blocks"])


class Allowed(Shown):
    entry: str
    reason: str
    who: str
    ts: Time | None


class NewAllowed(Given):
    entry: Word = Field(description="A domain, a client network, or one of each")
    reason: Text = ""


class Coverage(Shown):
    entry: str
    zone: str
    network: str
    hosts: int | None
    cases: list[Item]
    warnings: list[str]


class Block(Shown):
    name: str
    case_id: str
    who: str
    comment: str
    ts: Time
    expires: Time
    published: bool


class NewBlock(Given):
    case_id: Word
    days: float = actions.DEFAULT_DAYS
    comment: Text = ""
    names: list[Word] | None = Field(None, description="If given, nothing is blocked should it cover another")


class Target(Shown):
    domain: str
    name: str
    refusal: str


@router.get("/allow-list", response_model=list[Allowed])
def list_allowed(database: Store) -> Any:
    with database.reading() as connection:
        return allowed.listed(connection)


@router.get("/allow-list/preview", response_model=Coverage)
def preview_allowed(database: Store, entry: Word) -> Any:
    with database.reading() as connection:
        return coverage.of_entry(connection, entry)


@router.post("/allow-list", status_code=201)
def add_allowed(database: Store, caller: Analyst, given: NewAllowed) -> Done:
    with database.writing() as connection:
        entry = allowed.add(connection, given.entry, given.reason, caller.name)
    return Done(message=f"added {entry.to_text()} to the allow-list")


@router.delete("/allow-list")
def remove_allowed(database: Store, caller: Analyst, entry: Word) -> Done:
    with database.writing() as connection:
        removed = allowed.remove(connection, entry, caller.name)
    return Done(message=f"removed {removed.to_text()} from the allow-list")


@router.get("/blocks", response_model=list[Block])
def list_blocks(database: Store) -> Any:
    return actions.listed(database)


@router.get("/blocks/preview", response_model=list[Target])
def preview_block(database: Store, case_id: Word) -> Any:
    """It waits for the service to look at who else uses each name."""
    return actions.judge(database, case_id)


@router.post("/blocks", status_code=201)
def add_block(database: Store, caller: Analyst, given: NewBlock) -> Done:
    targets = actions.block(database, given.case_id, caller.name, given.days, given.comment, given.names)
    return Done(message=f"blocked {', '.join(target.name for target in targets if not target.refusal)}")


@router.delete("/blocks/{name}")
def remove_block(database: Store, caller: Analyst, name: str) -> Done:
    """By the blocked name, or by the id of its case."""
    lifted = actions.unblock(database, name, caller.name)
    return Done(message=f"unblocked {', '.join(block.name for block in lifted)}")
