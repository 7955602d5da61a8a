"""The monitor's readings, and diagnoses."""

from typing import NamedTuple

from sqlalchemy import Connection, select

from exfilwatch.appliance.store import blobs, database, schema
from exfilwatch.detector.drift.diagnosis.result import Diagnosis
from exfilwatch.detector.drift.margin_monitor import STEP, Reading


class DiagnosisSummary(NamedTuple):
    """A diagnosis without its details."""

    id: int
    ts: float
    occasion: str  # alarm or day
    kind: str | None
    sentence: str
    measures: dict[str, float]


def add_reading(connection: Connection, reading: Reading) -> None:
    """It replaces one of the same hour, which traffic that is scored again gives."""
    database.put(connection, schema.readings, step=int(reading.ts // STEP), **reading._asdict())


def readings(connection: Connection, since: float = 0) -> list[Reading]:
    table = schema.readings
    query = select(*table.c[Reading._fields]).where(table.c.step >= int(since // STEP)).order_by(table.c.step)
    return [Reading(*row) for row in connection.execute(query)]


def latest_reading(connection: Connection) -> Reading | None:
    table = schema.readings
    row = connection.execute(select(*table.c[Reading._fields]).order_by(table.c.step.desc()).limit(1)).first()
    return Reading(*row) if row else None


def add_diagnosis(connection: Connection, ts: float, occasion: str, found: Diagnosis) -> None:
    row = {"ts": ts, "occasion": occasion, "kind": found.kind, "sentence": found.sentence}
    details = {"measures": found.measures(), "details": blobs.pack(found.to_dict())}
    connection.execute(schema.diagnoses.insert(), row | details)


def diagnoses(connection: Connection, limit: int) -> list[DiagnosisSummary]:
    """Newest first."""
    query = (
        select(*schema.diagnoses.c[DiagnosisSummary._fields])
        .order_by(schema.diagnoses.c.id.desc())
        .limit(limit)
    )
    return [DiagnosisSummary(*row) for row in connection.execute(query)]


def diagnosis(connection: Connection, diagnosis_id: int) -> Diagnosis | None:
    packed = connection.scalar(
        select(schema.diagnoses.c.details).where(schema.diagnoses.c.id == diagnosis_id)
    )
    return Diagnosis.from_dict(blobs.unpack(packed)) if packed else None
