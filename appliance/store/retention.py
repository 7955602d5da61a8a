"""Deleting what is old.

Labels, what they are about, cases that nobody has labelled yet, models and the audit log are never deleted.
"""

from dataclasses import replace

from sqlalchemy import ColumnElement, Connection, Table, select

from exfilwatch.appliance.store import cases, context, deliveries, schema
from exfilwatch.appliance.store.database import Database
from exfilwatch.detector.drift.margin_monitor import STEP, WINDOW
from exfilwatch.detector.thresholds import THRESHOLDS

_AT_ONCE = 200  # rows in a transaction


def apply(database: Database, now: float, days: int) -> None:
    """`now` is the traffic's time."""
    with database.reading() as connection:
        week_ago = _ago(connection, now, THRESHOLDS.idle + WINDOW)
        cutoff = _ago(connection, now, days * WINDOW)
        delivered = deliveries.delivered_to_all(connection)
    if week_ago is not None:
        _close_forgotten(database, week_ago)
    if cutoff is None:
        return
    labelled = select(schema.labels.c.subject).union(select(schema.comments.c.subject))
    case = schema.cases.c
    review = schema.reviews.c
    is_done_with = (case.state != "open") & ~cases.is_waiting()
    _delete(database, schema.cases, case.last < cutoff, is_done_with, case.id.not_in(labelled))
    _delete(database, schema.reviews, review.asked < cutoff, review.id.not_in(labelled))
    _delete(database, schema.domain_histories, schema.domain_histories.c.first < cutoff, context.is_unused())
    _delete(database, schema.events, schema.events.c.ts < cutoff, schema.events.c.id <= delivered)
    for table in (schema.diagnoses, schema.readings):
        _delete(database, table, table.c.ts < cutoff)


def _ago(connection: Connection, now: float, age: float) -> float | None:
    """Age is counted in the monitor's hourly readings, so that a clock that jumps ages nothing."""
    readings = schema.readings.c
    query = select(readings.ts).where(readings.step <= int(now // STEP)).order_by(readings.step.desc())
    found: float | None = connection.scalar(query.offset(int(age // STEP)).limit(1))
    return found


def _close_forgotten(database: Database, before: float) -> None:
    """The pipeline closes its own cases, but not those labelled benign, or lost in a crash."""
    case = schema.cases.c
    query = select(case.id).where(case.state == "open", case.last < before).limit(_AT_ONCE)
    with database.reading() as connection:
        ids = list(connection.scalars(query))
    for case_id in ids:
        with database.writing() as connection:
            stored = cases.get(connection, case_id)
            if stored and stored.case.last < before:
                cases.save(connection, replace(stored.case, state="closed"))


def _delete(database: Database, table: Table, *conditions: ColumnElement[bool]) -> None:
    (key,) = table.primary_key
    while True:
        with database.reading() as connection:
            keys = list(connection.scalars(select(key).where(*conditions).limit(_AT_ONCE)))
        if not keys:
            return
        with database.writing() as connection:
            connection.execute(table.delete().where(key.in_(keys), *conditions))
