"""How far each output has got through the events."""

import time
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from exfilwatch.appliance.store.events import last_id
from exfilwatch.appliance.store.schema import deliveries, events


class OutputStatus(NamedTuple):
    name: str  # file, syslog or webhook
    waiting: int  # events not yet delivered
    lag_seconds: float  # the age of the oldest of them, or 0
    delivered: float | None  # when it last took one
    error: str  # of the last attempt, or "" if that worked


def enrol(connection: Connection, names: Collection[str]) -> dict[str, int]:
    """Make these the outputs, and return the last event that each has had.

    One that is added to a running installation starts with the next event, not with its history.
    """
    known = {row.name: row.event_id for row in connection.execute(select(deliveries))}
    start = last_id(connection) if known else 0
    connection.execute(deliveries.delete().where(deliveries.c.name.not_in(names)))
    for name in set(names) - set(known):
        connection.execute(deliveries.insert(), {"name": name, "event_id": start, "error": ""})
    return {name: known.get(name, start) for name in names}


def advance(connection: Connection, name: str, event_id: int) -> None:
    row = {"event_id": event_id, "delivered": time.time(), "error": ""}
    connection.execute(deliveries.update().where(deliveries.c.name == name).values(row))


def fail(connection: Connection, name: str, error: str) -> None:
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
        found.append(OutputStatus(row.name, waiting, lag_seconds, row.delivered, row.error))
    return found
