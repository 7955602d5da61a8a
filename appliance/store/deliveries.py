"""How far each output has got through the events, and the events that it refused.

A refused event is set aside: the output goes on past it, and a person sends it again or discards it.
It is otherwise deleted with the event, after `retention_days`.
"""

import time
from collections.abc import Collection, Mapping
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from exfilwatch.appliance.store import audit, database
from exfilwatch.appliance.store.events import last_id
from exfilwatch.appliance.store.schema import deliveries, events, set_aside
from exfilwatch.sensor.errors import InputError


class OutputStatus(NamedTuple):
    name: str
    waiting: int  # events that it has yet to take or pass over
    lag_seconds: float  # the age of the oldest of them, or 0
    delivered: float | None  # when it last took one; `outcome` says what is known of that
    error: str  # of the last attempt, or "" if that worked
    outcome: str | None  # written, sent or delivered
    set_aside: int  # events


class SetAside(NamedTuple):
    output: str
    event_id: int
    case_id: str | None
    message: str
    reason: str
    refused: float
    is_due: bool  # to be sent again


def positions(connection: Connection, names: Collection[str]) -> dict[str, int]:
    """The last event that each output has had.

    One that is added to a running installation starts with the next event, not with its history.
    """
    known = {row.name: row.event_id for row in connection.execute(select(deliveries))}
    start = last_id(connection) if known else 0
    return {name: known.get(name, start) for name in names}


def enrol(connection: Connection, names: Collection[str]) -> dict[str, int]:
    """Make these the outputs, and return their `positions`."""
    found = positions(connection, names)
    connection.execute(deliveries.delete().where(deliveries.c.name.not_in(names)))
    for name, event_id in found.items():
        advance(connection, name, event_id)
    return found


def advance(connection: Connection, name: str, event_id: int) -> None:
    update = deliveries.update().where(deliveries.c.name == name).values(event_id=event_id)
    if not connection.execute(update).rowcount:
        connection.execute(deliveries.insert(), {"name": name, "event_id": event_id, "error": ""})


def succeed(connection: Connection, name: str, outcome: str, ts: float) -> None:
    connection.execute(
        deliveries.update().where(deliveries.c.name == name).values(outcome=outcome, delivered=ts)
    )


def fail(connection: Connection, name: str, error: str) -> None:
    """With no error, the output fails no longer."""
    connection.execute(deliveries.update().where(deliveries.c.name == name).values(error=error))


def delivered_to_all(connection: Connection) -> int:
    """The id up to which events may be deleted."""
    lowest = connection.scalar(select(func.min(deliveries.c.event_id)))
    return last_id(connection) if lowest is None else int(lowest)


def outputs(connection: Connection) -> list[OutputStatus]:
    found = []
    now = time.time()
    for row in connection.execute(select(deliveries).order_by(deliveries.c.name)).all():
        backlog = select(func.count(), func.min(events.c.recorded)).where(events.c.id > row.event_id)
        waiting, oldest = connection.execute(backlog).one()
        lag_seconds = max(now - oldest, 0) if oldest else 0.0
        refused = count_set_aside(connection, row.name)
        found.append(
            OutputStatus(row.name, waiting, lag_seconds, row.delivered, row.error, row.outcome, refused)
        )
    return found


def put_aside(connection: Connection, name: str, reasons: Mapping[int, str]) -> None:
    """`reasons` are by the event's id. An event that has been deleted meanwhile is left out."""
    for event_id, reason in reasons.items():
        if connection.scalar(select(events.c.id).where(events.c.id == event_id)):
            row = {"event_id": event_id, "reason": reason, "refused": time.time(), "is_due": False}
            database.put(connection, set_aside, output=name, **row)


def take_back(connection: Connection, name: str, event_ids: Collection[int]) -> None:
    """The output has now taken these events, which were set aside."""
    connection.execute(
        set_aside.delete().where(set_aside.c.output == name, set_aside.c.event_id.in_(event_ids))
    )


def count_set_aside(connection: Connection, name: str) -> int:
    return connection.scalar(select(func.count()).where(set_aside.c.output == name)) or 0


def list_set_aside(connection: Connection, name: str, limit: int) -> list[SetAside]:
    """Newest first."""
    aside = set_aside.c
    columns = [aside.output, aside.event_id, events.c.case_id, events.c.message]
    query = select(*columns, aside.reason, aside.refused, aside.is_due).join_from(set_aside, events)
    query = query.where(aside.output == name).order_by(aside.event_id.desc()).limit(limit)
    return [SetAside._make(row) for row in connection.execute(query)]


def due_again(connection: Connection, name: str, limit: int) -> list[int]:
    """Ids of the events that someone has asked to send again, oldest first."""
    aside = set_aside.c
    query = select(aside.event_id).where(aside.output == name, aside.is_due).order_by(aside.event_id)
    return list(connection.scalars(query.limit(limit)))


def resend(connection: Connection, name: str, who: str) -> str:
    """Ask the service to send all that the output has set aside. Returns a sentence that says so."""
    amount = _amount_set_aside(connection, name)
    connection.execute(set_aside.update().where(set_aside.c.output == name).values(is_due=True))
    audit.add(connection, who, "events resent", f"{name}: {amount}")
    return f"the service will send {amount} to {name} again"


def discard(connection: Connection, name: str, who: str) -> str:
    """Give up on all that the output has set aside. Returns a sentence that says so."""
    amount = _amount_set_aside(connection, name)
    connection.execute(set_aside.delete().where(set_aside.c.output == name))
    audit.add(connection, who, "events discarded", f"{name}: {amount}")
    return f"{amount} will never be sent to {name}"


def _amount_set_aside(connection: Connection, name: str) -> str:
    names = sorted(connection.scalars(select(deliveries.c.name)))
    if name not in names:
        raise InputError(f"there is no output {name!r}; the outputs are {', '.join(names) or 'none'}")
    count = count_set_aside(connection, name)
    if not count:
        raise InputError(f"output {name} has no event set aside")
    return "1 event" if count == 1 else f"{count:,} events"
