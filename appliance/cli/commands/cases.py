"""`exfilwatch cases`: the service's cases, from the store."""

import json
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from exfilwatch.appliance.cli import options

if TYPE_CHECKING:
    from exfilwatch.detector.cases.case import Case

_SHOWN = 50  # cases in a table


def cases(
    state: options.State,
    as_json: options.Json = False,
    waiting: Annotated[bool, typer.Option("--waiting", help="Only the cases in To do.")] = False,
    domain: Annotated[str, typer.Option(metavar="NAME", help="Only cases of this name's domain.")] = "",
    client: Annotated[str, typer.Option(metavar="ADDRESS", help="Only cases of this client.")] = "",
) -> None:
    """List the service's cases, most urgent first."""
    from exfilwatch.appliance.cli.output import terminal
    from exfilwatch.appliance.incident import host_names
    from exfilwatch.appliance.store import cases as stored
    from exfilwatch.appliance.store import hosts
    from exfilwatch.appliance.store.database import Database

    with Database.open(state).reading() as connection:
        wanted = host_names.in_filter(
            connection, stored.Filter(domain=domain, client=client, waiting=waiting)
        )
        found = stored.find(connection, wanted, None if as_json else _SHOWN)
        count = stored.count(connection, wanted)
        if not as_json:
            headed = [replace(case, id=_heading(case, verdict)) for case, verdict in found]
            terminal.print_cases(headed, hosts.Directory(connection).named)
    if as_json:
        for case, verdict in found:
            print(json.dumps(case.to_dict() | {"verdict": verdict}))
        return
    summary = terminal.counted(count, "case")
    if count > _SHOWN:
        summary += f"; these are the {_SHOWN} most urgent, and --json prints them all"
    terminal.say(summary)


def _heading(case: "Case", verdict: str | None) -> str:
    state = f"merged into {case.merged_into}" if case.merged_into else case.state
    label = f"labelled {verdict}" if verdict else "no label"
    return f"{case.id}  ({state}, {label})"
