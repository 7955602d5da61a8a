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
LabelId = Annotated[int, Field(ge=0, lt=1 << 63)]


class NewLabel(Given):
    subject: Word = Field(description="The id of a case or a review")
    verdict: Verdict
    replaces: int | None = Field(None, description="The label in force on the same subject, clients and zone")
    clients: list[Word] = Field([], max_length=100, description="If any, it covers only these")
    zone: Word = Field("", description="If given, it covers only names under this")
    comment: Text = ""
    despite: list[int] | None = Field(
        None,
        max_length=1000,
        description="If given, it is a conflict to contradict any label in force but these, on any subject",
    )


class NewComment(Given):
    subject: Word
    text: Text


class Conflicts(Shown):
    detail: str
    in_force: dict[str, Label | None] = Field(description="By subject: the label that `replaces` should name")
    contradicted: dict[str, list[Label]] = Field(
        description="By subject: the labels that `despite` should name"
    )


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
    contradicted: dict[str, list[labels.LabelSummary]] = {}
    try:
        with database.writing() as connection:
            for label in given:
                try:
                    added.append(_add(connection, label, caller.name))
                except labels.Conflict as conflict:
                    conflicts[label.subject] = conflict
                    continue
                if others := _unacknowledged(connection, label, added[-1].id):
                    contradicted[label.subject] = others
            if conflicts or contradicted:
                raise _Refused
    except _Refused:
        in_force = {subject: conflict.in_force for subject, conflict in conflicts.items()}
        reasons = [str(conflict) for conflict in conflicts.values()]
        reasons += [
            f"label {others[0].id} says the opposite of {one}" for one, others in contradicted.items()
        ]
        found = Conflicts.model_validate(
            {"detail": "; ".join(reasons), "in_force": in_force, "contradicted": contradicted}
        )
        return JSONResponse(found.model_dump(mode="json"), 409)
    return added


@router.post("/labels/undo", status_code=201, response_model=list[Label])
def undo_labels(
    database: Store,
    caller: Analyst,
    ids: Annotated[list[LabelId], Body(min_length=1, max_length=MOST_AT_ONCE)],
) -> Any:
    """Undo your own labels, all or none. What each replaced is in force again, with its author."""
    with database.writing() as connection:
        undoes = [labels.undo(connection, label_id, caller.name) for label_id in ids]
        return labels.by_ids(connection, undoes)[::-1]


@router.post("/comments", status_code=201)
def add_comment(database: Store, caller: Analyst, given: NewComment) -> Done:
    with database.writing() as connection:
        labels.add_comment(connection, given.subject, caller.name, given.text)
    return Done(message="comment added")


def _unacknowledged(connection: Connection, label: NewLabel, label_id: int) -> list[labels.LabelSummary]:
    if label.despite is None:
        return []
    return [other for other in labels.contradicting(connection, label_id) if other.id not in label.despite]


def _add(connection: Connection, label: NewLabel, who: str) -> labels.LabelSummary:
    labels.add(connection, who=who, **label.model_dump(exclude={"despite"}))
    return labels.history(connection, label.subject)[-1]
