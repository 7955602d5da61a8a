"""`exfilwatch models`: list or export versions, or ask the service to retrain, roll back or import."""

import json
import time
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from exfilwatch.appliance.cli import options
from exfilwatch.sensor.errors import InputError

if TYPE_CHECKING:
    from exfilwatch.appliance.store.database import Database

_ANSWER_SECONDS = 60.0  # a swap scores a week's evidence again
_GATE_SECONDS = 900.0  # for an import, which may wait for a retraining to end


class Action(StrEnum):
    list = "list"
    retrain = "retrain"
    cancel = "cancel"
    rollback = "rollback"
    export = "export"
    import_ = "import"


def models(
    state: options.State,
    action: Annotated[
        Action, typer.Argument(metavar="[list|retrain|cancel|rollback|export|import]", show_default=False)
    ] = Action.list,
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="To export to, or import.", show_default=False)
    ] = None,
    version: Annotated[
        int | None, typer.Option(metavar="NUMBER", help="To export. [default: the current one]")
    ] = None,
    to: Annotated[
        int | None,
        typer.Option(metavar="VERSION", help="To roll back to. [default: the current one's parent]"),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List the model's versions, retrain, roll back, export or import."""
    from exfilwatch.appliance.store import requests
    from exfilwatch.appliance.store.audit import shell_user
    from exfilwatch.appliance.store.database import Database
    from exfilwatch.detector.model.file import Model

    if to is not None and action != Action.rollback:
        raise InputError("--to goes with `models rollback`")
    if version is not None and action != Action.export:
        raise InputError("--version goes with `models export`")
    if (file is not None) != (action in (Action.export, Action.import_)):
        raise InputError("`models export` and `models import` each take a file, and no other action does")
    database = Database.open(state)
    who = shell_user()
    if action == Action.list:
        _list(database, as_json)
        return
    if file and action == Action.export:
        _export(database, version, file, who)
        return
    imported = Model.load(file) if file else None
    with database.writing() as connection:
        if imported:
            request_id = requests.import_model(connection, who, imported)
        elif action == Action.cancel:
            request_id = requests.cancel(connection, who)
        elif action == Action.retrain:
            request_id = requests.retrain(connection, who)
        else:
            request_id = requests.roll_back(connection, who, to)
    answer = _answer(database, request_id, _GATE_SECONDS if imported else _ANSWER_SECONDS)
    print(json.dumps({"answer": answer}) if as_json else answer)


def _export(database: "Database", number: int | None, path: Path, who: str) -> None:
    from exfilwatch.appliance.atomic_file import replacing
    from exfilwatch.appliance.cli.output import terminal
    from exfilwatch.appliance.store import models as stored

    with database.writing() as connection, replacing(path) as file:
        number = stored.current(connection).number if number is None else number
        file.write(stored.export(connection, number, who))
    terminal.say(f"Wrote version {number} to {path}")


def _list(database: "Database", as_json: bool) -> None:
    from exfilwatch.appliance.cli.output.gate_figures import is_overall
    from exfilwatch.appliance.cli.output.terminal import counted, when
    from exfilwatch.appliance.store import models as stored
    from exfilwatch.detector.cases.case import iso_time

    with database.reading() as connection:
        versions = stored.versions(connection)
        current = stored.current(connection).number
    for one in versions:
        if as_json:
            made = iso_time(one.ts) if one.ts else None
            print(json.dumps(asdict(one) | {"ts": made, "current": one.number == current}))
            continue
        note = ""
        if one.number == current:
            note = " (current)"
        elif one.objections:
            note = " (failed the gate)"
        print(f"version {one.number}{note}: {one.why}")
        if one.parent:
            print(f"  from version {one.parent} and {counted(len(one.labels), 'label')}, {when(one.ts)} UTC")
        for name, (old, new) in one.figures.items():
            if is_overall(name):  # --json also has each family's
                print(f"  {name}: {old:.1%} before, {new:.1%} after")
        if one.is_weak:
            print("  a weak test, on a single labelled channel")
        if one.doubted:
            print(f"  doubted: labels {', '.join(map(str, one.doubted))}")
        for objection in one.objections:
            print(f"  objection: {objection}")


def _answer(database: "Database", request_id: int, patience: float) -> str:
    from exfilwatch.appliance.store import requests, status

    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        with database.reading() as connection:
            request = requests.get(connection, request_id)
            latest = status.read(connection)
        if request.refused:
            raise InputError(request.answer)
        if request.answer is not None:
            return request.answer
        if not latest or not latest.is_running:
            return "the service is not running; it will do this when it starts"
        time.sleep(0.1)
    return "the service has not answered yet; the request stays"
