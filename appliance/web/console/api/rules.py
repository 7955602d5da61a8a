"""The allow-list and blocks."""

from functools import partial
from typing import Any

from fastapi import APIRouter, HTTPException
from pydantic import Field

from exfilwatch.appliance.blocking import actions, by_name
from exfilwatch.appliance.store import allowed, blocks
from exfilwatch.appliance.store.blocks import Progress
from exfilwatch.appliance.web.console import coverage
from exfilwatch.appliance.web.console.access import Admin, Analyst, Store
from exfilwatch.appliance.web.console.api.shapes import Done, Given, Item, Shown, Text, Time, Word
from exfilwatch.appliance.web.console.lookups import Searched

router = APIRouter(tags=["allow-list and blocks"])

_RESOLVER_SECONDS = 5.0  # that a request waits to hear from the resolver; pages show what happens later


class Allowed(Shown):
    entry: str
    reason: str
    who: str
    ts: Time | None


class NewAllowed(Given):
    entry: Word = Field(description="A domain, a client network, or one of each")
    reason: Text = ""
    force: bool = Field(False, description="Add it even if its preview says `needs_force`")


class Coverage(Shown):
    entry: str
    zone: str
    network: str
    hosts: int | None
    cases: list[Item]
    warnings: list[str]
    needs_force: bool
    refusal: str


class Block(Shown):
    name: str
    case_id: str
    who: str
    comment: str
    ts: Time
    expires: Time
    published: bool
    progress: Progress


class Change(Done):
    """It is stored whatever its progress, and the service goes on trying."""

    progress: Progress = Field(description="`done` only if the resolver is known to have the change")


class NewBlock(Given):
    case_id: Word
    days: float = actions.DEFAULT_DAYS
    comment: Text = ""
    names: list[Word] | None = Field(None, description="If given, nothing is blocked should it cover another")
    override: bool = Field(False, description="For an admin: set aside a refusal that is about other hosts")
    last_label: Word = Field("", description="Such as com, for a case whose domain ends in ???")


class NewZoneBlock(Given):
    zone: Word
    days: float = actions.DEFAULT_DAYS
    comment: Text = ""
    override: bool = Field(False, description="Block it even if the archive has hosts that use it")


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
        added = coverage.add(connection, given.entry, given.reason, caller.name, given.force)
    return Done(message=f"added {added.entry} to the allow-list")


@router.delete("/allow-list")
def remove_allowed(database: Store, caller: Analyst, entry: Word) -> Done:
    with database.writing() as connection:
        removed = allowed.remove(connection, entry, caller.name)
    return Done(message=f"removed {removed.to_text()} from the allow-list")


@router.get("/blocks", response_model=list[Block])
def list_blocks(database: Store) -> Any:
    with database.reading() as connection:
        zone = blocks.zone(connection)
        return [one._asdict() | {"progress": blocks.progress(one, zone)} for one in blocks.listed(connection)]


@router.get("/blocks/preview", response_model=list[Target])
def preview_block(database: Store, case_id: Word) -> Any:
    """It waits for the service to look at who else uses each name."""
    return actions.judge(database, case_id)


@router.post("/blocks", status_code=201)
def add_block(database: Store, archive: Searched, caller: Analyst, given: NewBlock) -> Change:
    if given.override and caller.role != "admin":
        raise HTTPException(403, "only an admin may override a refusal")
    complete = partial(by_name.completed, archive, last_label=given.last_label, who=caller.name)
    blocking = actions.block(
        database, given.case_id, caller.name, given.days, given.comment, given.names, given.override, complete
    )
    return _outcome(database, blocking)


@router.post("/blocks/by-name", status_code=201)
def add_zone_block(database: Store, archive: Searched, caller: Admin, given: NewZoneBlock) -> Change:
    """A refusal names the hosts that use the zone."""
    target = by_name.judge(archive, given.zone, caller.name)
    terms = actions.Terms("", caller.name, given.days, given.comment, given.override)
    return _outcome(database, actions.block_targets(database, [target], terms))


def _outcome(database: Store, blocking: actions.Blocking) -> Change:
    outcome = actions.await_block(database, blocking.names, _RESOLVER_SECONDS)
    new = [name for name in blocking.names if name not in blocking.kept]
    said = [f"{kept.name} is already blocked {actions.until(kept)}" for kept in blocking.kept.values()]
    if new:
        said.insert(0, f"blocked {', '.join(new)}")
    return _change(outcome, "; ".join(said), f"the block of {', '.join(blocking.names)}")


@router.delete("/blocks/{name}")
def remove_block(database: Store, caller: Analyst, name: str) -> Change:
    """By the blocked name, or by the id of its case."""
    names = [block.name for block in actions.unblock(database, name, caller.name)]
    outcome = actions.await_unblock(database, names, _RESOLVER_SECONDS)
    lifted = ", ".join(one + actions.still_covered(database, one) for one in names)
    return _change(outcome, f"unblocked {lifted}", f"the unblocking of {', '.join(names)}")


def _change(outcome: actions.Outcome, if_done: str, what: str) -> Change:
    if outcome.progress == Progress.DONE:
        return Change(message=if_done, progress=outcome.progress)
    how = "has failed, and will be tried again" if outcome.progress == Progress.FAILED else "is pending"
    return Change(message=f"{what} {how}: {outcome.cause}", progress=outcome.progress)
