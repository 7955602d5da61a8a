"""Labels and comments."""

from typing import Annotated, Any

from fastapi import APIRouter, Body
from fastapi.responses import JSONResponse
from pydantic import Field
from sqlalchemy import Connection

from exfilwatch.appliance.store import labels
from exfilwatch.appliance.web.console.access import Analyst, Store
from exfilwatch.appliance.web.console.api.shapes import Done, Given, Label, Shown, Text, Word
from exfilwatch.trainer.loop.labels import Verdict

router = APIRouter(tags=["labels"])

MOST_AT_ONCE = 100


class NewLabel(Given):
    subject: Word = Field(description="The id of a case or a review")
    verdict: Verdict
    replaces: int | None = Field(None, description="The label in force on the same subject, clients and zone")
    clients: list[Word] = Field([], max_length=100, description="If any, it covers only these")
    zone: Word = Field("", description="If given, it covers only names under this")
    comment: Text = ""


class NewComment(Given):
    subject: Word
    text: Text


class Conflicts(Shown):
    detail: str
    in_force: dict[str, Label | None] = Field(description="By subject: the label that `replaces` should name")


class _Refused(Exception):
    """Ends the transaction, so that none of the labels is kept."""


@router.post("/labels", status_code=201, response_model=list[Label], responses={409: {"model": Conflicts}})
def add_labels(
    database: Store,
    caller: Analyst,
    given: Annotated[list[NewLabel], Body(min_length=1, max_length=MOST_AT_ONCE)],
) -> Any:
    """All of them or none. One that would overwrite a label that it doesn't name is a conflict."""
    added = []
    conflicts: dict[str, labels.Conflict] = {}
    try:
        with database.writing() as connection:
            for label in given:
                try:
                    added.append(_add(connection, label, caller.name))
                except labels.Conflict as conflict:
                    conflicts[label.subject] = conflict
            if conflicts:
                raise _Refused
    except _Refused:
        in_force = {subject: conflict.in_force for subject, conflict in conflicts.items()}
        found = Conflicts.model_validate(
            {"detail": "; ".join(map(str, conflicts.values())), "in_force": in_force}
        )
        return JSONResponse(found.model_dump(mode="json"), 409)
    return added


@router.post("/comments", status_code=201)
def add_comment(database: Store, caller: Analyst, given: NewComment) -> Done:
    with database.writing() as connection:
        labels.add_comment(connection, given.subject, caller.name, given.text)
    return Done(message="comment added")


def _add(connection: Connection, label: NewLabel, who: str) -> labels.LabelSummary:
    labels.add(connection, who=who, **dict(label))
    return labels.history(connection, label.subject)[-1]
