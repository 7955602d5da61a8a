"""`exfilwatch labels`: the labels in force, as a list or as labelled queries."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from exfilwatch.appliance.cli import options
from exfilwatch.sensor.errors import InputError

if TYPE_CHECKING:
    from exfilwatch.trainer.loop.labels import Label


def labels(
    state: options.State,
    doubted: Annotated[bool, typer.Option("--doubted", help="Only those that retraining doubts.")] = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="OUT.csv", help="Write their queries as a table that train and evaluate read."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List the labels in force, or export their queries."""
    from exfilwatch.appliance.cli.output import terminal
    from exfilwatch.appliance.store import doubts, label_history
    from exfilwatch.appliance.store.database import Database
    from exfilwatch.detector.cases.case import iso_time

    with Database.open(state).reading() as connection:
        in_doubt = doubts.waiting(connection)
        found = in_doubt if doubted else label_history.all_in_force(connection)
        if out:
            decided = [one.id for one in found if one.verdict != "unsure"]
            queries = _export(list(label_history.with_evidence(connection, decided)), out)
            kept = terminal.counted(queries, "query", "queries")
            terminal.say(f"Wrote {out}: {kept} of {terminal.counted(len(decided), 'label')}")
            return
    for one in sorted(found):
        if as_json:
            print(json.dumps(one._asdict() | {"ts": iso_time(one.ts), "doubted": one in in_doubt}))
            continue
        part = "".join(f", client {client}" for client in one.clients)
        if one.zone:
            part += f", zone {one.zone}"
        note = " (please check)" if one in in_doubt else ""
        print(f"label {one.id}: {one.verdict} for {one.subject}{part}, by {one.who}{note}")
    if not as_json:
        terminal.say(terminal.counted(len(found), "label"))


def _export(found: list["Label"], out: Path) -> int:
    """Returns how many queries were written."""
    from exfilwatch.datasets.writers.files import write_table
    from exfilwatch.trainer.loop.labels import queries_of

    batch = queries_of(found)
    if not len(batch):
        raise InputError("no exfil or benign label covers any query, so there is nothing to export")
    return write_table(out, [batch])
