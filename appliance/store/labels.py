"""Labels, which are only ever added, and comments."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple, get_args

from sqlalchemy import Connection, Row, func, select

from exfilwatch.appliance.store import audit, blobs, cases, misses, reviews, schema
from exfilwatch.appliance.store.schema import comments, labels
from exfilwatch.detector.drift.reviews import looks
from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.sensor import names
from exfilwatch.sensor.errors import InputError
from exfilwatch.trainer.loop.labels import Label, Verdict

LONGEST_COMMENT = 4000


class Conflict(InputError):
    """The label in force is not the one that the analyst saw."""

    def __init__(self, message: str, in_force: "Entry | None" = None) -> None:
        super().__init__(message)
        self.in_force = in_force


class Entry(NamedTuple):
    """A label without its evidence."""

    id: int
    subject: str
    verdict: Verdict
    who: str
    ts: float
    clients: list[str]
    zone: str
    comment: str
    replaces: int | None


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
    of_case, evidence = _subject(connection, subject)
    narrowed = tuple(sorted(set(map(cases.client_text, clients)))), _zone_text(zone)
    label = Label(0, subject, of_case, verdict, who, time.time(), tuple(evidence), *narrowed)
    _check_replaced(label, history(connection, subject), replaces)
    if verdict != "withdrawn":
        _check_cover(label)
    row: dict[str, Any] = vars(label) | {
        "evidence": blobs.pack_evidence(evidence),
        "comment": comment,
        "replaces": replaces,
        "looks": looks(evidence[0].features).tolist() if evidence else [],
    }
    del row["id"]
    label_id: int = connection.execute(labels.insert().returning(labels.c.id), row).scalar_one()
    if label.is_whole:
        table, shown = (
            schema.cases if of_case else schema.reviews,
            None if verdict == "withdrawn" else verdict,
        )
        connection.execute(table.update().where(table.c.id == subject).values(verdict=shown))
        stored = cases.get(connection, subject)
        for case in [stored.case] if stored else misses.cases_of(connection, subject):
            misses.pass_on(connection, case)
    scope = "".join(
        [*(f", client {client}" for client in label.clients), label.zone and f", zone {label.zone}"]
    )
    audit.add(connection, who, "label", f"{label_id}: {verdict} for {subject}{scope}")
    return label_id


def history(connection: Connection, subject: str) -> list[Entry]:
    """Oldest first, corrected and withdrawn ones too."""
    query = select(*labels.c[Entry._fields]).where(labels.c.subject == subject).order_by(labels.c.id)
    return [Entry(*row) for row in connection.execute(query)]


def by_ids(connection: Connection, ids: Sequence[int]) -> list[Entry]:
    """Newest first."""
    query = select(*labels.c[Entry._fields]).where(labels.c.id.in_(ids)).order_by(labels.c.id.desc())
    return [Entry(*row) for row in connection.execute(query)]


def in_force(entries: Sequence[Entry]) -> list[Entry]:
    latest = {(entry.subject, tuple(entry.clients), entry.zone): entry for entry in entries}
    return [entry for entry in latest.values() if entry.verdict != "withdrawn"]


def after(connection: Connection, label_id: int) -> list[Label]:
    query = select(labels).where(labels.c.id > label_id).order_by(labels.c.id)
    return [*map(_label, connection.execute(query))]


def last_id(connection: Connection) -> int:
    return connection.scalar(select(func.max(labels.c.id))) or 0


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


def _subject(connection: Connection, subject: str) -> tuple[bool, list[Evidence]]:
    if stored := cases.get(connection, subject):
        if stored.case.merged_into:
            raise InputError(f"case {subject} was merged into {stored.case.merged_into}; label that one")
        return True, cases.evidence(connection, subject)
    if asked := reviews.get(connection, subject):
        return False, [asked.review.evidence]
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


def _check_replaced(label: Label, past: list[Entry], replaces: int | None) -> None:
    same = [entry for entry in past if (entry.subject, tuple(entry.clients), entry.zone) == label.scope]
    for entry in in_force(same):
        if entry.id != replaces:
            said = f"{entry.who} has labelled {label.subject} {entry.verdict}, in label {entry.id}"
            raise Conflict(said, entry)
        return
    if replaces not in (None, *(entry.id for entry in same[-1:])):
        raise Conflict(f"label {replaces} is not in force on {label.subject} with these clients and zone")
    if label.verdict == "withdrawn":
        raise InputError(f"{label.subject} has no label with these clients and zone to withdraw")


def _check_cover(label: Label) -> None:
    covered = {evidence.client for evidence in label.covered()}
    under = f" under {label.zone}" if label.zone else ""
    for client in sorted(set(label.clients) - covered):
        raise InputError(f"the evidence of {label.subject} has no query from {client}{under}")
    if under and not covered:
        raise InputError(f"the evidence of {label.subject} has no query{under}")


def _label(row: Row[Any]) -> Label:
    evidence = tuple(blobs.unpack_evidence(row.evidence))
    head = row.id, row.subject, row.of_case, row.verdict, row.who, row.ts
    return Label(*head, evidence, tuple(row.clients), row.zone)
