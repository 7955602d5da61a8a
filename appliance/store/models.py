"""Model versions, and which of them is current."""

from dataclasses import asdict, replace
from typing import Any

from sqlalchemy import Connection, select

from exfilwatch.appliance.store import audit, keyvalue, schema
from exfilwatch.detector.model.file import Model
from exfilwatch.sensor.errors import InputError
from exfilwatch.trainer.loop.ports import Version

_CURRENT = "current version"


def add(connection: Connection, version: Version, model: Model | None) -> None:
    """With a model, it becomes the current version."""
    packed = model.to_bytes() if model else None
    row = {"number": version.number, "details": asdict(version), "model": packed}
    connection.execute(schema.versions.insert(), row)
    if model:
        set_current(connection, version.number)


def versions(connection: Connection) -> list[Version]:
    query = select(schema.versions.c.details).order_by(schema.versions.c.number)
    return [_version(row) for row in connection.scalars(query)]


def current(connection: Connection) -> Version:
    same = schema.versions.c.number == keyvalue.get(connection, _CURRENT)
    details = connection.scalar(select(schema.versions.c.details).where(same))
    if not details:
        raise InputError("there is no model yet; the service stores the first when it starts")
    return _version(details)


def set_current(connection: Connection, number: int) -> None:
    keyvalue.put(connection, _CURRENT, number)


def load(connection: Connection, number: int) -> Model:
    """Raises InputError if it is damaged."""
    data = connection.scalar(select(schema.versions.c.model).where(schema.versions.c.number == number))
    if data is None:
        raise InputError(f"there is no version {number} that passed the gate")
    return Model.from_bytes(data, f"model version {number}")


def export(connection: Connection, number: int, who: str) -> bytes:
    """As a model file."""
    data = load(connection, number).to_bytes()
    audit.add(connection, who, "model exported", f"version {number}")
    return data


def _version(details: dict[str, Any]) -> Version:
    figures = {name: (old, new) for name, (old, new) in details["figures"].items()}
    return replace(Version(**details), figures=figures)
