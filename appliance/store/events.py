"""What has happened, in order, for outputs to deliver: notices of cases, and the loop's events."""

import time
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, func, select

from exfilwatch.appliance.store.schema import events
from exfilwatch.detector.cases.case import Case, CaseEvent, Notice
from exfilwatch.trainer.loop.events import LoopEvent

_KINDS: dict[str, CaseEvent | LoopEvent] = {kind.value: kind for kind in CaseEvent}
_KINDS |= {kind.value: kind for kind in LoopEvent}


class StoredEvent(NamedTuple):
    """A notice of a case or of its block, or an event of the loop."""

    id: int  # rising, and never used again
    kind: CaseEvent | LoopEvent
    ts: float  # the traffic's time
    recorded: float  # the wall clock's
    message: str
    case: Case | None  # as it was then


def add(
    connection: Connection,
    kind: CaseEvent | LoopEvent,
    ts: float,
    message: str,
    key: str | None = None,
    case: Case | None = None,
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
        "details": vars(case) if case else None,
    }
    connection.execute(events.insert(), row)
    return True


def add_notice(connection: Connection, notice: Notice) -> bool:
    case = notice.case
    amount = f"{case.queries:,} queries, about {case.bytes:,} bytes"
    message = f"case {case.id} {notice.kind}: {route(case)}, {amount}"
    key = f"{case.id} {notice.kind} {_mark(notice)}"
    return add(connection, notice.kind, notice.ts, message, key, case)


def route(case: Case) -> str:
    return f"{_some(case.clients)} to {_some(case.domains) or 'no domain'}"


def after(connection: Connection, event_id: int, limit: int) -> list[StoredEvent]:
    """Oldest first."""
    query = select(events).where(events.c.id > event_id).order_by(events.c.id).limit(limit)
    return [_event(row) for row in connection.execute(query)]


def of_case(connection: Connection, case_id: str | None, limit: int) -> list[StoredEvent]:
    """Newest first. With None, those of no case: of drift and models."""
    query = select(events).where(events.c.case_id == case_id).order_by(events.c.id.desc()).limit(limit)
    return [_event(row) for row in connection.execute(query)]


def last_id(connection: Connection) -> int:
    return connection.scalar(select(func.max(events.c.id))) or 0


def _mark(notice: Notice) -> object:
    """What tells a case's notices of one kind apart, even if a restart moves their times."""
    if notice.kind in (CaseEvent.OPENED, CaseEvent.MERGED):
        return ""
    if notice.kind == CaseEvent.GAINED_CLIENT:
        return notice.case.clients[-1]
    if notice.kind == CaseEvent.GREW:
        return len(str(notice.case.queries))  # its power of ten
    return notice.ts


def _some(items: list[str]) -> str:
    if len(items) > 1:
        return f"{items[0]} and {len(items) - 1:,} more"
    return items[0] if items else ""


def _event(row: Row[Any]) -> StoredEvent:
    case = Case.from_stored(row.details) if row.details else None
    return StoredEvent(row.id, _KINDS[row.kind], row.ts, row.recorded, row.message, case)
