"""Labels, which are only ever added, and comments."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, get_args

from sqlalchemy import Connection, Row, func, select

from exfilwatch.appliance.store import audit, blobs, cases, events, misses, reviews, schema, typed
from exfilwatch.appliance.store.schema import comments, labels
from exfilwatch.detector.drift.likeness import looks
from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.sensor import names
from exfilwatch.sensor.errors import InputError
from exfilwatch.trainer.loop.labels import Label, Verdict

LONGEST_COMMENT = 4000


class Conflict(InputError):
    """The label in force is not the one that the analyst saw."""

    def __init__(self, message: str, in_force: "LabelSummary | None" = None) -> None:
        super().__init__(message)
        self.in_force = in_force


class LabelSummary(NamedTuple):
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
    only_clients = tuple(sorted({typed.client_text(client) for client in clients}))
    label = Label(
        0, subject, of_case, verdict, who, time.time(), tuple(evidence), only_clients, _zone_text(zone)
    )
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
        _show_verdict(connection, label)
    scope = "".join(f", client {client}" for client in label.clients)
    if label.zone:
        scope += f", zone {label.zone}"
    audit.add(connection, who, "label", f"{label_id}: {verdict} for {subject}{scope}")
    stored = cases.get(connection, subject)
    events.add_verdict(connection, replace(label, id=label_id), stored.case if stored else None)
    return label_id


def history(connection: Connection, subject: str) -> list[LabelSummary]:
    """Oldest first, corrected and withdrawn ones too."""
    query = select(*labels.c[LabelSummary._fields]).where(labels.c.subject == subject).order_by(labels.c.id)
    return [LabelSummary(*row) for row in connection.execute(query)]


def by_ids(connection: Connection, ids: Sequence[int]) -> list[LabelSummary]:
    """Newest first."""
    query = select(*labels.c[LabelSummary._fields]).where(labels.c.id.in_(ids)).order_by(labels.c.id.desc())
    return [LabelSummary(*row) for row in connection.execute(query)]


def in_force(entries: Sequence[LabelSummary]) -> list[LabelSummary]:
    latest = {(entry.subject, tuple(entry.clients), entry.zone): entry for entry in entries}
    return [entry for entry in latest.values() if entry.verdict != "withdrawn"]


def after(connection: Connection, label_id: int) -> list[Label]:
    query = select(labels).where(labels.c.id > label_id).order_by(labels.c.id)
    return [_label(row) for row in connection.execute(query)]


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


def _show_verdict(connection: Connection, label: Label) -> None:
    """Put the verdict on the label's case or review, and on any case that a labelled review made."""
    table = schema.cases if label.of_case else schema.reviews
    shown = None if label.verdict == "withdrawn" else label.verdict
    connection.execute(table.update().where(table.c.id == label.subject).values(verdict=shown))
    stored = cases.get(connection, label.subject)
    affected = [stored.case] if stored else misses.cases_of(connection, label.subject)
    for case in affected:
        misses.pass_on(connection, case)


def _subject(connection: Connection, subject: str) -> tuple[bool, list[Evidence]]:
    stored = cases.get(connection, subject)
    if stored:
        if stored.case.merged_into:
            raise InputError(f"case {subject} was merged into {stored.case.merged_into}; label that one")
        return True, cases.evidence(connection, subject)
    asked = reviews.get(connection, subject)
    if asked:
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


def _check_replaced(label: Label, past: list[LabelSummary], replaces: int | None) -> None:
    same = [entry for entry in past if (entry.subject, tuple(entry.clients), entry.zone) == label.scope]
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


def _label(row: Row[Any]) -> Label:
    evidence = tuple(blobs.unpack_evidence(row.evidence))
    return Label(
        row.id, row.subject, row.of_case, row.verdict, row.who, row.ts, evidence, tuple(row.clients), row.zone
    )
