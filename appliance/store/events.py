"""What has happened, in order, for outputs to deliver: notices of cases, verdicts, and the loop's events."""

import hashlib
import time
from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy import Connection, Row, func, select

from exfilwatch.appliance.incident import wording
from exfilwatch.appliance.store import cases, findings
from exfilwatch.appliance.store.schema import events
from exfilwatch.detector.cases.case import Case, CaseEvent, Notice, Origin
from exfilwatch.trainer.loop.events import LoopEvent

if TYPE_CHECKING:
    from exfilwatch.trainer.loop.labels import Label

_OF_FLOOD = 100  # domains or clients that an event keeps; its message counts them all
_UID_DIGITS = 24  # hexadecimal; CEF's externalId holds 40


class LabelEvent(StrEnum):
    """A verdict, named as in `labels.Verdict`. The store and the outputs carry the values."""

    EXFIL = "labelled exfil"
    BENIGN = "labelled benign"
    UNSURE = "labelled unsure"
    WITHDRAWN = "label withdrawn"


EventKind = CaseEvent | LabelEvent | LoopEvent
_KINDS: dict[str, EventKind] = {kind.value: kind for kind in CaseEvent}
_KINDS |= {kind.value: kind for kind in LabelEvent}
_KINDS |= {kind.value: kind for kind in LoopEvent}


class StoredEvent(NamedTuple):
    """A notice of a case or of its block, a verdict, or an event of the loop."""

    id: int  # rising, and never used again; 0 for a notice that the store doesn't have yet
    kind: EventKind
    ts: float  # the traffic's time
    recorded: float  # the wall clock's
    message: str
    case: Case | None  # as it was then
    uid: str  # tells it from the events of every installation, and doesn't depend on who sends it
    label: dict[str, Any] | None = None  # of a verdict: id, subject, verdict, who, clients and zone

    @property
    def is_notice(self) -> bool:
        return self.case is not None and self.label is None


def add(
    connection: Connection,
    kind: EventKind,
    ts: float,
    message: str,
    key: str | None = None,
    case: Case | None = None,
    label: dict[str, Any] | None = None,
) -> bool:
    """Adds nothing, and returns False, if an event has this `key` already."""
    if key and connection.scalar(select(events.c.id).where(events.c.key == key)):
        return False
    row = {
        "key": key,
        "kind": kind,
        "ts": ts,
        "recorded": time.time(),
        "message": message,
        "case_id": case.id if case else None,
        "details": _details(case) if case else None,
        "label": label,
    }
    connection.execute(events.insert(), row)
    return True


def add_notice(connection: Connection, notice: Notice) -> bool:
    told = notice._replace(case=findings.applied(connection, notice.case))
    if notice.kind == CaseEvent.SEVERITY_ROSE and told.case.severity != notice.case.severity:
        return False  # what the names carry sets its severity
    is_new = add(connection, notice.kind, notice.ts, _sentence(told), key_of(notice), told.case)
    if is_new:
        cases.note_news(connection, notice)
    return is_new


def add_verdict(connection: Connection, label: "Label", case: Case | None) -> None:
    """`case` is None for a label on a review."""
    kind = LabelEvent[label.verdict.upper()]
    message = f"{'case' if case else 'review'} {label.subject} {kind} by {label.who}"
    if label.clients:
        message += f" for {_some(label.clients)}"
    if label.zone:
        message += f" under {label.zone}"
    fields = {name: getattr(label, name) for name in ("id", "subject", "verdict", "who", "clients", "zone")}
    add(connection, kind, label.ts, message, case=case, label=fields)


def unstored(notice: Notice) -> StoredEvent:
    """The event that the notice will become, with the `uid` that the event will have."""
    uid = uid_of(key_of(notice))
    return StoredEvent(0, notice.kind, notice.ts, time.time(), _sentence(notice), notice.case, uid)


def key_of(notice: Notice) -> str:
    return f"{notice.case.id} {notice.kind} {_mark(notice)}"


def uid_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:_UID_DIGITS]


def route(case: Case) -> str:
    return f"{_some(case.clients)} to {_some(case.domains) or 'no domain'}"


def after(connection: Connection, event_id: int, limit: int) -> list[StoredEvent]:
    """Oldest first."""
    query = select(events).where(events.c.id > event_id).order_by(events.c.id).limit(limit)
    return [_event(row) for row in connection.execute(query)]


def by_ids(connection: Connection, ids: Sequence[int]) -> list[StoredEvent]:
    """Oldest first."""
    query = select(events).where(events.c.id.in_(ids)).order_by(events.c.id)
    return [_event(row) for row in connection.execute(query)]


def of_case(connection: Connection, case_id: str | None, limit: int) -> list[StoredEvent]:
    """Newest first. With None, those of no case: of drift and models. `labels` tells of verdicts."""
    query = select(events).where(events.c.case_id == case_id, events.c.label.is_(None))
    if case_id is None:
        query = query.where(events.c.kind.not_in(list(CaseEvent)))  # of blocks by name
    query = query.order_by(events.c.id.desc()).limit(limit)
    return [_event(row) for row in connection.execute(query)]


def has_since(connection: Connection, case_id: str, kind: CaseEvent, recorded: float) -> bool:
    same = events.c.case_id == case_id, events.c.kind == kind, events.c.recorded >= recorded
    return connection.scalar(select(events.c.id).where(*same).limit(1)) is not None


def last_id(connection: Connection) -> int:
    return connection.scalar(select(func.max(events.c.id))) or 0


def _details(case: Case) -> dict[str, Any]:
    if case.origin == Origin.FLOOD:
        return vars(case) | {"domains": case.domains[:_OF_FLOOD], "clients": case.clients[:_OF_FLOOD]}
    return vars(case)


def _sentence(notice: Notice) -> str:
    case = notice.case
    queries = "1 query" if case.queries == 1 else f"{case.queries:,} queries"
    amount = f"{queries}, about {case.bytes:,} bytes"
    if case.payloads:
        amount += f"; it carried {wording.left(case)}"
    if notice.kind == CaseEvent.GAINED_CLIENT:
        amount += f"; the latest is {case.clients[-1]}"
    return f"case {case.id} {notice.kind}: {route(case)}, {amount}"


def _mark(notice: Notice) -> object:
    """What tells a case's notices of one kind apart, even if a restart moves their times."""
    if notice.kind in (CaseEvent.OPENED, CaseEvent.MERGED):
        return ""
    if notice.kind == CaseEvent.GAINED_CLIENT:
        return notice.case.clients[-1]
    if notice.kind == CaseEvent.SEVERITY_ROSE:
        return notice.case.severity
    if notice.kind == CaseEvent.GREW:
        return len(str(notice.case.queries))  # its power of ten
    return notice.ts


def _some(items: Sequence[str]) -> str:
    if len(items) > 1:
        return f"{items[0]} and {len(items) - 1:,} more"
    return items[0] if items else ""


def _event(row: Row[Any]) -> StoredEvent:
    case = Case.from_stored(row.details) if row.details else None
    uid = uid_of(row.key or f"{row.id} {row.recorded!r}")
    return StoredEvent(row.id, _KINDS[row.kind], row.ts, row.recorded, row.message, case, uid, row.label)
