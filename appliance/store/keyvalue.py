"""Single values, by name: the current version, the status, the settings in force."""

from typing import Any

from sqlalchemy import Connection, select

from exfilwatch.appliance.store import database
from exfilwatch.appliance.store.schema import facts


def get(connection: Connection, name: str) -> Any:
    """None if it was never put."""
    return connection.scalar(select(facts.c.value).where(facts.c.name == name))


def put(connection: Connection, name: str, value: Any) -> None:
    database.put(connection, facts, name=name, value=value)
