"""`exfilwatch models`: list versions, or ask the service to retrain or roll back."""

import json
import time
from dataclasses import asdict
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from exfilwatch.appliance.cli import options
from exfilwatch.sensor.errors import InputError

if TYPE_CHECKING:
    from exfilwatch.appliance.store.database import Database

_ANSWER_SECONDS = 60.0  # a swap scores a week's evidence again


class Action(StrEnum):
    list = "list"
    retrain = "retrain"
    rollback = "rollback"


def models(
    state: options.State,
    action: Annotated[
        Action, typer.Argument(metavar="[list|retrain|rollback]", show_default=False)
    ] = Action.list,
    to: Annotated[
        int | None,
        typer.Option(metavar="VERSION", help="To roll back to. [default: the current one's parent]"),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List the model's versions, ask for retraining, or roll back."""
    from exfilwatch.appliance.store import requests
    from exfilwatch.appliance.store.audit import shell_user
    from exfilwatch.appliance.store.database import Database

    if to is not None and action != Action.rollback:
        raise InputError("--to goes with `models rollback`")
    database = Database.open(state)
    who = shell_user()
    if action == Action.list:
        _list(database, as_json)
        return
    with database.writing() as connection:
        if action == Action.retrain:
            request_id = requests.retrain(connection, who)
        else:
            request_id = requests.roll_back(connection, who, to)
    answer = _answer(database, request_id)
    print(json.dumps({"answer": answer}) if as_json else answer)


def _list(database: "Database", as_json: bool) -> None:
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
            if name.endswith(("labels", "base set")):  # --json also has each family's
                print(f"  {name}: {old:.1%} before, {new:.1%} after")
        for objection in one.objections:
            print(f"  objection: {objection}")


def _answer(database: "Database", request_id: int) -> str:
    from exfilwatch.appliance.store import requests, status

    deadline = time.monotonic() + _ANSWER_SECONDS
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
