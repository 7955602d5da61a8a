"""`exfilwatch block`, `blocks` and `unblock`."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from exfilwatch.appliance.cli.options import Json, State

if TYPE_CHECKING:
    from exfilwatch.appliance.blocking.actions import Outcome
    from exfilwatch.appliance.store.blocks import Target
    from exfilwatch.appliance.store.database import Database

_PUBLISH_SECONDS = 40.0  # a reload under way and then its own may each take 15


def block(
    case: Annotated[
        str, typer.Argument(metavar="CASE|ZONE", help="The id of a case, or a zone such as evil.example.")
    ],
    state: State,
    days: Annotated[float, typer.Option(help="After which the block expires.")] = 7,
    comment: Annotated[str, typer.Option(metavar="TEXT", help="For the audit log.")] = "",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what it would cover.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Override a refusal that is about other hosts.")
    ] = False,
    last_label: Annotated[
        str, typer.Option(metavar="LABEL", help="Such as com, for a case whose domain ends in ???.")
    ] = "",
) -> None:
    """Have the resolver refuse the narrowest names that cover a case."""
    from exfilwatch.appliance.archive.searching.hunt import Archive
    from exfilwatch.appliance.blocking import actions, by_name
    from exfilwatch.appliance.store.audit import shell_user
    from exfilwatch.appliance.store.blocks import Progress
    from exfilwatch.appliance.store.database import Database

    database = Database.open(state)
    period = "for 1 day" if days == 1 else f"for {days:g} days"
    terms = actions.Terms("" if "." in case else case, shell_user(), days, comment, force)
    archive = Archive(state, database)
    if terms.case_id:
        targets = by_name.completed(archive, actions.judge(database, case), last_label, terms.who)
    else:
        targets = [by_name.judge(archive, case, terms.who)]
    if dry_run:
        for target in targets:
            if force and actions.can_be_overridden(target):
                print(f"would override the refusal of {target.name}: {target.refusal}")
                print(_line(target._replace(refusal=""), "would block", period))
            else:
                print(_line(target, "would block", period))
        _name_fellows(database, terms.case_id)
        return
    blocking = actions.block_targets(database, targets, terms)
    for target in blocking.overridden:
        print(f"overrode the refusal of {target.name}: {target.refusal}")
    outcome = actions.await_block(database, blocking.names, _PUBLISH_SECONDS)
    is_done = outcome.progress == Progress.DONE
    verb = "blocked" if is_done else f"{outcome.progress.word}: block of"
    for target in blocking.targets:
        kept = blocking.kept.get(target.name)
        if kept:
            print(_line(target, f"already {verb}" if is_done else verb, actions.until(kept)))
        else:
            print(_line(target, verb, period))
    _conclude(outcome)


def unblock(
    name: Annotated[str, typer.Argument(metavar="NAME|CASE", help="A blocked name, or the id of a case.")],
    state: State,
) -> None:
    """Lift a block before it expires."""
    from exfilwatch.appliance.blocking import actions
    from exfilwatch.appliance.store.audit import shell_user
    from exfilwatch.appliance.store.blocks import Progress
    from exfilwatch.appliance.store.database import Database

    database = Database.open(state)
    names = {one.name for one in actions.unblock(database, name, shell_user())}
    outcome = actions.await_unblock(database, names, _PUBLISH_SECONDS)
    verb = "unblocked" if outcome.progress == Progress.DONE else f"{outcome.progress.word}: unblocking of"
    for lifted in sorted(names):
        print(f"{verb} {lifted}{actions.still_covered(database, lifted)}")
    _conclude(outcome)


def blocks(state: State, as_json: Json = False) -> None:
    """List the blocks, and whether the resolver has each."""
    from exfilwatch.appliance.blocking import actions
    from exfilwatch.appliance.store import blocks as stored
    from exfilwatch.appliance.store.database import Database
    from exfilwatch.detector.cases.case import iso_time

    with Database.open(state).reading() as connection:
        found = stored.listed(connection)
        zone = stored.zone(connection)
    for one in found:
        progress = stored.progress(one, zone)
        if as_json:
            times = {"ts": iso_time(one.ts), "expires": iso_time(one.expires)}
            fields = one._asdict() | times | {"progress": progress}
            del fields["traffic_time"]
            print(json.dumps(fields))
        else:
            reason = f"case {one.case_id}" if one.case_id else "no case"
            print(f"{one.name}  {reason}  by {one.who}  {actions.until(one)}  {progress.word}")
    if not found:
        typer.echo("nothing is blocked", err=True)


def _name_fellows(database: "Database", case_id: str) -> None:
    """They prevent no block, although only the spelling of their names puts them in the case."""
    from exfilwatch.appliance.cli.output import terminal
    from exfilwatch.appliance.store import cases, hosts

    with database.reading() as connection:
        stored = cases.get(connection, case_id)
        if stored and stored.case.fellows:
            fellows = terminal.some(stored.case.fellows, hosts.Directory(connection).named)
            terminal.say(f"taken for fellow victims, by the names asked for: {fellows}")


def _line(target: "Target", verb: str, period: str) -> str:
    if target.refusal:
        return f"refused {target.name}: {target.refusal}"
    return f"{verb} {target.name} and every name under it, {period}"


def _conclude(outcome: "Outcome") -> None:
    """Exits with 1 if the change is only stored."""
    from exfilwatch.appliance.store.blocks import Progress

    if outcome.progress == Progress.UNCONFIRMED:
        typer.echo(outcome.cause, err=True)
    elif outcome.progress != Progress.DONE:
        typer.echo(f"exfilwatch: stored, but the resolver doesn't have it yet: {outcome.cause}", err=True)
        raise typer.Exit(1)
