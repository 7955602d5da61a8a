"""A state folder's SQLite store into PostgreSQL: all of it, or none."""

from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection, Table, func, select, text

from exfilwatch.appliance.store import schema
from exfilwatch.appliance.store.database import FILE_NAME, Database
from exfilwatch.sensor.errors import InputError

MOVED_NAME = f"{FILE_NAME}.moved"
_AT_ONCE = 200  # rows, of which some hold a model


def move(state: Path, url: str) -> tuple[int, str]:
    """Returns the number of rows, and the database's name. No service may be running."""
    if not url.startswith("postgresql"):
        raise InputError("setting database: give a URL such as postgresql://USER@HOST/NAME")
    with closing(Database(url)) as target, closing(Database(f"sqlite:///{state / FILE_NAME}")) as source:
        source.check()
        source.migrate()
        target.migrate()
        with source.reading() as old, target.writing() as new:
            if any(_count(new, table) for table in schema.metadata.sorted_tables):
                raise InputError(f"{target.name}: is in use already; move the store to an empty database")
            rows = sum(_copy(table, old, new) for table in schema.metadata.sorted_tables)
    Database.create(state, url).close()
    (state / FILE_NAME).rename(state / MOVED_NAME)
    return rows, target.name


def _copy(table: Table, old: Connection, new: Connection) -> int:
    for rows in old.execute(select(table)).mappings().partitions(_AT_ONCE):
        new.execute(table.insert(), [dict(row) for row in rows])
    serial = table.autoincrement_column
    if serial is not None:
        # Outputs remember the last id that they had, so an id isn't used again even if its row is gone.
        used = old.scalar(text("SELECT seq FROM sqlite_sequence WHERE name = :name"), {"name": table.name})
        last = used or old.scalar(select(func.max(serial)))
        if last:
            new.execute(select(func.setval(func.pg_get_serial_sequence(table.name, serial.name), last)))
    return _count(new, table)


def _count(connection: Connection, table: Table) -> int:
    return connection.scalar(select(func.count()).select_from(table)) or 0
