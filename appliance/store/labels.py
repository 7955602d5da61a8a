"""Giving labels and comments. Labels are only ever added, also to withdraw or undo one."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, get_args

from sqlalchemy import Connection, select

from exfilwatch.appliance.store import audit, blobs, cases, events, reviews, typed, verdicts
from exfilwatch.appliance.store.label_history import (
    LabelSummary,
    after,
    by_ids,
    history,
    in_force,
    last_id,
    with_evidence,
)
from exfilwatch.appliance.store.schema import comments, labels
from exfilwatch.detector.drift.likeness import looks
from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.sensor import names
from exfilwatch.sensor.errors import InputError
from exfilwatch.trainer.loop.labels import Label, Verdict

__all__ = ["LabelSummary", "after", "by_ids", "history", "in_force", "last_id"]

LONGEST_COMMENT = 4000


class Conflict(InputError):
    """The label in force is not the one that the analyst saw."""

    def __init__(self, message: str, in_force: "LabelSummary | None" = None) -> None:
        super().__init__(message)
        self.in_force = in_force


class Comment(NamedTuple):
    who: str
    ts: float
    text: str


def add(
    connection: Connection,
    subject: str,
    verdict: Verdict,
    who: str,
    *,
    replaces: int | None = None,
    clients: Sequence[str] = (),
    zone: str = "",
    comment: str = "",
) -> int:
    """Label a case or a review, and return the label's id.

    `replaces` is the id of the label in force on the same subject, clients and zone, if there is one.
    """
    if verdict not in get_args(Verdict):
        raise InputError(f"{verdict!r} is no verdict; give one of {', '.join(get_args(Verdict))}")
    _check_comment(comment)
    of_case, evidence, queries = _subject(connection, subject)
    only_clients = tuple(sorted({typed.client_text(client) for client in clients}))
    label = Label(
        0,
        subject,
        of_case,
        verdict,
        who,
        time.time(),
        tuple(evidence),
        only_clients,
        _zone_text(zone),
        queries,
    )
    _check_replaced(label, history(connection, subject), replaces)
    if verdict != "withdrawn":
        _check_cover(label)
    return _insert(connection, label, comment, replaces)


def undo(connection: Connection, label_id: int, who: str) -> int:
    """Put back what was in force before this label, with its author and evidence. Returns the undo's id."""
    found = list(with_evidence(connection, [label_id]))
    if not found or found[0].restores:
        raise InputError(f"there is no label {label_id} to undo")
    (undone,) = found
    if undone.who != who:
        raise InputError(f"label {label_id} is {undone.who}'s, so only they can undo it; replace it instead")
    same = [entry for entry in history(connection, undone.subject) if entry.scope == undone.scope]
    if (same[-1].restores or same[-1].id) != label_id:
        raise Conflict(f"{same[-1].who} has changed the label on {undone.subject} since")
    earlier = [entry.restores or entry.id for entry in same if entry.id < label_id]
    if earlier:
        (before,) = with_evidence(connection, earlier[-1:])
        label = replace(before, restores=before.id)
    else:
        label = replace(undone, verdict="withdrawn")
    return _insert(connection, replace(label, who=who, ts=time.time()), "", label_id)


def contradicting(connection: Connection, label_id: int) -> list[LabelSummary]:
    """The labels in force that say the opposite of some of this label's traffic. There, exfil wins."""
    (label,) = with_evidence(connection, [label_id])
    return verdicts.contradicting(connection, label)


def add_comment(connection: Connection, subject: str, who: str, text: str) -> None:
    if not text.strip():
        raise InputError("the comment is empty")
    _check_comment(text)
    if not cases.get(connection, subject) and not reviews.get(connection, subject):
        raise InputError(f"there is no case or review {subject!r}")
    connection.execute(comments.insert(), {"subject": subject, "who": who, "ts": time.time(), "text": text})


def comments_on(connection: Connection, subject: str) -> list[Comment]:
    query = select(*comments.c[Comment._fields]).where(comments.c.subject == subject).order_by(comments.c.id)
    return [Comment(*row) for row in connection.execute(query)]


def _insert(connection: Connection, label: Label, comment: str, replaces: int | None) -> int:
    row: dict[str, Any] = vars(label) | {
        "evidence": blobs.pack_evidence(label.evidence),
        "comment": comment,
        "replaces": replaces,
        "looks": looks(label.evidence[0].features).tolist() if label.evidence else [],
    }
    del row["id"]
    label_id: int = connection.execute(labels.insert().returning(labels.c.id), row).scalar_one()
    label = replace(label, id=label_id)
    verdicts.settle(connection, label)
    detail = f"{label_id}: {label.verdict} for {label.subject}"
    detail += "".join(f", client {client}" for client in label.clients)
    if label.zone:
        detail += f", zone {label.zone}"
    if label.restores:
        detail += f", which puts label {label.restores} back"
    audit.add(connection, label.who, "label", detail)
    stored = cases.get(connection, label.subject)
    events.add_verdict(connection, label, stored.case if stored else None)
    return label_id


def _subject(connection: Connection, subject: str) -> tuple[bool, list[Evidence], int]:
    """Whether it is a case, its evidence, and how many queries it has."""
    stored = cases.get(connection, subject)
    if stored:
        if stored.case.merged_into:
            raise InputError(f"case {subject} was merged into {stored.case.merged_into}; label that one")
        return True, cases.evidence(connection, subject), stored.case.queries
    asked = reviews.get(connection, subject)
    if asked:
        return False, [asked.review.evidence], asked.review.evidence.queries
    raise InputError(f"there is no case or review {subject!r}")


def _zone_text(zone: str) -> str:
    try:
        wire = names.from_text(zone.strip().lower() or ".")
    except ValueError as error:
        raise InputError(str(error)) from None
    return names.to_text(wire) if wire else ""


def _check_comment(text: str) -> None:
    if len(text) > LONGEST_COMMENT or "\0" in text:
        raise InputError(f"a comment is text of at most {LONGEST_COMMENT:,} characters")


def _check_replaced(label: Label, past: list[LabelSummary], replaces: int | None) -> None:
    same = [entry for entry in past if entry.scope == label.scope]
    current = in_force(same)
    if current:
        (entry,) = current
        if entry.id != replaces:
            said = f"{entry.who} has labelled {label.subject} {entry.verdict}, in label {entry.id}"
            raise Conflict(said, entry)
        return
    withdrawal = same[-1].id if same else None
    if replaces not in (None, withdrawal):
        raise Conflict(f"label {replaces} is not in force on {label.subject} with these clients and zone")
    if label.verdict == "withdrawn":
        raise InputError(f"{label.subject} has no label with these clients and zone to withdraw")


def _check_cover(label: Label) -> None:
    covered = {evidence.client for evidence in label.covered()}
    under = f" under {label.zone}" if label.zone else ""
    absent = set(label.clients) - covered
    if absent:
        raise InputError(f"the evidence of {label.subject} has no query from {min(absent)}{under}")
    if under and not covered:
        raise InputError(f"the evidence of {label.subject} has no query{under}")
