"""What has happened, in order, for outputs to deliver: notices of cases, and the loop's events."""

import time
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, func, select

from exfilwatch.appliance.store.schema import events
from exfilwatch.detector.cases.case import Case, CaseEvent, Notice


class Event(NamedTuple):
    """`kind` is that of a `Notice` if there is a case. Otherwise it is that of the loop's `Event`, or
    diagnosis, diagnosis failed, threshold passed or model damaged."""

    id: int  # rising, and never used again
    kind: str
    ts: float  # the traffic's time
    recorded: float  # the wall clock's
    message: str
    case: Case | None  # as it was then


def add(
    connection: Connection,
    kind: str,
    ts: float,
    message: str,
    key: str | None = None,
    case: Case | None = None,
) -> bool:
    """Adds nothing, and returns False, if an event has this `key` already."""
    if key and connection.scalar(select(events.c.id).where(events.c.key == key)):
        return False
    row = {"key": key, "kind": kind, "ts": ts, "recorded": time.time(), "message": message}
    connection.execute(events.insert(), row | {"case_id": case and case.id, "details": case and vars(case)})
    return True


def add_notice(connection: Connection, notice: Notice) -> bool:
    case = notice.case
    amount = f"{case.queries:,} queries, about {case.bytes:,} bytes"
    message = f"case {case.id} {notice.kind}: {route(case)}, {amount}"
    return add(connection, notice.kind, notice.ts, message, f"{case.id} {notice.kind} {_mark(notice)}", case)


def route(case: Case) -> str:
    return f"{_some(case.clients)} to {_some(case.domains) or 'no domain'}"


def after(connection: Connection, event_id: int, limit: int) -> list[Event]:
    """Oldest first."""
    query = select(events).where(events.c.id > event_id).order_by(events.c.id).limit(limit)
    return [*map(_event, connection.execute(query))]


def of_case(connection: Connection, case_id: str | None, limit: int) -> list[Event]:
    """Newest first. With None, those of no case: of drift and models."""
    query = select(events).where(events.c.case_id == case_id).order_by(events.c.id.desc()).limit(limit)
    return [*map(_event, connection.execute(query))]


def last_id(connection: Connection) -> int:
    return connection.scalar(select(func.max(events.c.id))) or 0


def _mark(notice: Notice) -> object:
    """What tells a case's notices of one kind apart, even if a restart moves their times."""
    if notice.kind in (CaseEvent.OPENED, CaseEvent.MERGED):
        return ""
    if notice.kind == CaseEvent.GAINED_CLIENT:
        return notice.case.clients[-1]
    return len(str(notice.case.queries)) if notice.kind == CaseEvent.GREW else notice.ts


def _some(items: list[str]) -> str:
    return "".join(items[:1]) + (f" and {len(items) - 1:,} more" if items[1:] else "")


def _event(row: Row[Any]) -> Event:
    return Event(
        row.id, row.kind, row.ts, row.recorded, row.message, row.details and Case.from_stored(row.details)
    )
