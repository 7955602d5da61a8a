"""Reading labels: who said what, which of them are in force, and their evidence."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, func, select

from exfilwatch.appliance.store import blobs
from exfilwatch.appliance.store.schema import labels
from exfilwatch.trainer.loop.labels import Label, Verdict

_AT_ONCE = 200  # labels whose evidence is read by one query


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
    restores: int | None  # of an undo: the earlier label that is in force again

    @property
    def scope(self) -> tuple[str, tuple[str, ...], str]:
        return self.subject, tuple(self.clients), self.zone

    @property
    def is_whole(self) -> bool:
        return not self.clients and not self.zone


_SUMMARY = select(*labels.c[LabelSummary._fields])


def history(connection: Connection, *subjects: str) -> list[LabelSummary]:
    """Oldest first, corrected and withdrawn ones too."""
    query = _SUMMARY.where(labels.c.subject.in_(subjects)).order_by(labels.c.id)
    return [LabelSummary(*row) for row in connection.execute(query)]


def all_in_force(connection: Connection) -> list[LabelSummary]:
    return in_force([LabelSummary(*row) for row in connection.execute(_SUMMARY.order_by(labels.c.id))])


def by_ids(connection: Connection, ids: Sequence[int]) -> list[LabelSummary]:
    """Newest first."""
    query = _SUMMARY.where(labels.c.id.in_(ids)).order_by(labels.c.id.desc())
    return [LabelSummary(*row) for row in connection.execute(query)]


def in_force(entries: Sequence[LabelSummary]) -> list[LabelSummary]:
    """Of whole histories. A label that an undo put back has its own id, author and time again."""
    by_id = {entry.id: entry for entry in entries}
    latest = {entry.scope: by_id[entry.restores or entry.id] for entry in entries}
    return [entry for entry in latest.values() if entry.verdict != "withdrawn"]


def still_in_force(connection: Connection, ids: Sequence[int]) -> list[LabelSummary]:
    subjects = {entry.subject for entry in by_ids(connection, ids)}
    return [entry for entry in in_force(history(connection, *subjects)) if entry.id in ids]


def after(connection: Connection, label_id: int) -> list[Label]:
    return list(each_after(connection, label_id))


def each_after(connection: Connection, label_id: int) -> Iterator[Label]:
    """In order of id, with only a few in memory at a time."""
    query = select(labels).order_by(labels.c.id).limit(_AT_ONCE)
    while rows := connection.execute(query.where(labels.c.id > label_id)).all():
        yield from map(_label, rows)
        label_id = rows[-1].id


def with_evidence(connection: Connection, ids: Collection[int]) -> Iterator[Label]:
    """In order of id."""
    ordered = sorted(ids)
    for start in range(0, len(ordered), _AT_ONCE):
        query = select(labels).where(labels.c.id.in_(ordered[start : start + _AT_ONCE]))
        yield from map(_label, connection.execute(query.order_by(labels.c.id)).all())


def last_id(connection: Connection) -> int:
    return connection.scalar(select(func.max(labels.c.id))) or 0


def _label(row: Row[Any]) -> Label:
    return Label(
        row.id,
        row.subject,
        row.of_case,
        row.verdict,
        row.who,
        row.ts,
        tuple(blobs.unpack_evidence(row.evidence)),
        tuple(row.clients),
        row.zone,
        row.queries,
        row.restores,
    )
