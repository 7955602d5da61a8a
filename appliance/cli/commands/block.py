"""`exfilwatch block`, `blocks` and `unblock`."""

import json
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from exfilwatch.appliance.cli.options import Json, State

if TYPE_CHECKING:
    from exfilwatch.appliance.store.database import Database

_PUBLISH_SECONDS = 40.0  # a reload under way and then its own may each take 15


def block(
    case: Annotated[str, typer.Argument(metavar="CASE", help="The id of a case.")],
    state: State,
    days: Annotated[float, typer.Option(help="After which the block expires.")] = 7,
    comment: Annotated[str, typer.Option(metavar="TEXT", help="For the audit log.")] = "",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what it would cover.")] = False,
) -> None:
    """Have the resolver refuse the narrowest names that cover a case."""
    from exfilwatch.appliance.blocking import actions
    from exfilwatch.appliance.store.audit import shell_user
    from exfilwatch.appliance.store.database import Database

    database = Database.open(state)
    if dry_run:
        targets = actions.judge(database, case)
        done = "would block"
    else:
        targets = actions.block(database, case, shell_user(), days, comment)
        done = "blocked"
    period = "1 day" if days == 1 else f"{days:g} days"
    for target in targets:
        if target.refusal:
            print(f"refused {target.name}: {target.refusal}")
        else:
            print(f"{done} {target.name} and every name under it, for {period}")
    if not dry_run:
        names = {target.name for target in targets if not target.refusal}
        _await_zone(database, names.issubset)


def unblock(
    name: Annotated[str, typer.Argument(metavar="NAME|CASE", help="A blocked name, or the id of a case.")],
    state: State,
) -> None:
    """Lift a block before it expires."""
    from exfilwatch.appliance.blocking import actions
    from exfilwatch.appliance.store.audit import shell_user
    from exfilwatch.appliance.store.database import Database

    database = Database.open(state)
    names = {one.name for one in actions.unblock(database, name, shell_user())}
    for lifted in sorted(names):
        print(f"unblocked {lifted}")
    _await_zone(database, names.isdisjoint)


def blocks(state: State, as_json: Json = False) -> None:
    """List the blocks."""
    from exfilwatch.appliance.blocking import actions
    from exfilwatch.appliance.store.database import Database
    from exfilwatch.detector.cases.case import iso_time

    found = actions.listed(Database.open(state))
    for one in found:
        times = {"ts": iso_time(one.ts), "expires": iso_time(one.expires)}
        line = f"{one.name}  case {one.case_id}  by {one.who}  until {times['expires'][:19]}Z"
        if not one.published:
            line += "  (not in the zone yet)"
        print(json.dumps(one._asdict() | times) if as_json else line)
    if not found:
        typer.echo("nothing is blocked", err=True)


def _await_zone(database: "Database", has_change: Callable[[Sequence[str]], bool]) -> None:
    """Say whether the resolver has the change. Exits with 1 if it is only stored."""
    from exfilwatch.appliance.store import blocks, status

    deadline = time.monotonic() + _PUBLISH_SECONDS
    cause = ""
    while not cause:
        time.sleep(0.1)
        with database.reading() as connection:
            zone = blocks.zone(connection)
            latest = status.read(connection)
        if zone and has_change(zone.tried) and not zone.error:
            told = "and reloaded" if zone.reloads else "but no resolver is told: blocking.reload is not set"
            typer.echo(f"{zone.path} is written, {told}", err=True)
            return
        if not latest or not latest.is_running:
            cause = "the service is not running"
        elif zone and has_change(zone.tried):
            cause = zone.error
        elif time.monotonic() > deadline:
            cause = "the service is slow to answer"
    typer.echo(f"exfilwatch: stored, but the resolver doesn't have it yet: {cause}", err=True)
    raise typer.Exit(1)
