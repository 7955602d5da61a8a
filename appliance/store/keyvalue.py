"""Single values, by name: the current version, the status, the settings in force."""

from typing import Any

from sqlalchemy import Connection, select

from exfilwatch.appliance.store import database
from exfilwatch.appliance.store.schema import key_values


def get(connection: Connection, name: str) -> Any:
    """None if it was never put."""
    return connection.scalar(select(key_values.c.value).where(key_values.c.name == name))


def put(connection: Connection, name: str, value: Any) -> None:
    database.put(connection, key_values, name=name, value=value)
