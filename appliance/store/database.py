"""Connections, transactions and migrations, for SQLite and PostgreSQL alike."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Table, create_engine, event, func, inspect, make_url, select, text
from sqlalchemy.exc import ArgumentError, DBAPIError, IntegrityError, ProgrammingError

from exfilwatch.appliance.atomic_file import replacing
from exfilwatch.sensor.errors import InputError, OutageError

FILE_NAME = "exfilwatch.db"
URL_FILE = "database.url"
REVISION = "0007"  # the latest migration; named here so that opening a current store needs no Alembic
BUSY_SECONDS = 10.0  # that a write to SQLite waits for another writer
_BRIEF_SECONDS = 0.05  # the same, inside `Database.impatient`
_WAL_LIMIT = 8 << 20  # bytes that the log shrinks to after a burst
_WRITERS_LOCK = 0x6578_6669  # any number that is ours
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_DENIED = ("42501", "3F000")  # PostgreSQL's codes for a lack of privilege, and for no usable schema
_RECOVERY = "restore a backup (see docs/operating.md)"
_LOCAL_HOSTS = (None, "localhost", "127.0.0.1", "::1")
# libpq's own defaults wait for a silent server for many minutes, and a frozen client keeps its lock.
_POSTGRESQL = {
    "connect_timeout": "5",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "options": "-c idle_in_transaction_session_timeout=60s -c lock_timeout=90s",
}


class StoreError(OutageError):
    """The store can't be read or written: a full disk, a damaged file, a lock held too long."""


class _UnusableFile(StoreError):
    """SQLite can't open the file, or the file is damaged. At the first opening, that is bad input."""


class Database:
    """Safe to share between threads. A transaction begun inside another of its thread joins that one."""

    def __init__(self, url: str | URL) -> None:
        self._is_sqlite = str(url).startswith("sqlite")
        try:
            self._engine = create_engine(_completed(url), pool_pre_ping=not self._is_sqlite, max_overflow=-1)
        except (ArgumentError, ValueError, TypeError):  # their messages may quote the password
            raise InputError("setting database: give a URL such as postgresql://USER@HOST/NAME") from None
        except ImportError as error:
            raise InputError(
                f"setting database: needs {error.name}: pip install 'exfilwatch[fleet]'"
            ) from None
        self.name = str(self._engine.url.database if self._is_sqlite else self._engine.url.set(query={}))
        self.guard: Callable[[Connection], None] | None = None  # may refuse each write, with a StoreError
        self._thread = threading.local()
        if self._is_sqlite:
            event.listen(self._engine, "connect", _prepare_sqlite)

    @classmethod
    def create(cls, state: Path, url: str | None = None, traces: Sequence[Path] = ()) -> "Database":
        """The store of a state folder, made or brought up to date if need be.

        With a URL it is there instead, and the folder keeps the URL for the shell's commands.
        `traces` are files which show that there has been a store. With any, no new one is made.
        """
        if not url and (state / URL_FILE).exists():
            raise InputError(
                f"setting database: must be given, since {state} has its store there; "
                f"to start an empty one in the folder, delete its {URL_FILE}"
            )
        if not url:
            _provide_file(state / FILE_NAME, traces)
        database = cls(url or URL.create("sqlite", database=str(state / FILE_NAME)))
        if not database._revision():
            _refuse_loss(database.name, traces)
        database.migrate()
        if url:
            _keep_url(state / URL_FILE, url)
        return database

    @classmethod
    def open(cls, state: Path) -> "Database":
        """The store that a service has made. It is never migrated under a service that may be running."""
        url: str | URL = URL.create("sqlite", database=str(state / FILE_NAME))
        try:
            if (state / URL_FILE).exists():
                url = (state / URL_FILE).read_text("utf-8")
            else:
                (state / FILE_NAME).stat()
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{state}: not a state folder; `exfilwatch run --state` makes one") from None
        except OSError as error:
            raise InputError(f"{state}: {error.strerror}; run this as the service's user") from None
        database = cls(url)
        found = database._revision()
        if not found:
            raise InputError(f"{database.name}: is empty; if it has held a store, {_RECOVERY}")
        if found != REVISION:
            raise InputError(f"{database.name}: has an older schema; `exfilwatch run` brings it up to date")
        return database

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        current = getattr(self._thread, "writing", None)
        if current:
            yield current
            return
        with self._connection() as connection:
            if self._is_sqlite:
                connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """Writers take turns, so what one reads stays true, and ids become visible in their order."""
        current = getattr(self._thread, "writing", None)
        if current:
            yield current
            return
        with self._connection() as connection:
            if self._is_sqlite:
                self._lock_sqlite(connection)
            else:
                connection.execute(select(func.pg_advisory_xact_lock(_WRITERS_LOCK)))
            if self.guard:
                self.guard(connection)
            self._thread.writing = connection
            try:
                yield connection
            finally:
                self._thread.writing = None
            connection.commit()

    @contextmanager
    def impatient(self) -> Iterator[None]:
        """Meanwhile, this thread's writes to SQLite fail soon if another writer holds the store."""
        self._thread.is_impatient = True
        try:
            yield
        finally:
            self._thread.is_impatient = False

    def migrate(self) -> None:
        found = self._revision()
        if found == REVISION:
            return
        from alembic import command
        from alembic.config import Config

        if found and self._is_sqlite:
            self.back_up(Path(f"{self.name}.schema-{found}.{time.strftime('%Y%m%d')}.backup"))
        config = Config()
        config.set_main_option("script_location", f"{__package__}:migrations")
        with self.writing() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")

    def check(self) -> None:
        """Read all of a SQLite store, and raise InputError if any of it is damaged."""
        if self._is_sqlite and (damage := _damage_in(Path(self.name))):
            raise InputError(f"{self.name}: is damaged ({damage}); {_RECOVERY}")

    def back_up(self, path: Path) -> None:
        """A whole copy of a SQLite store, taken while it is in use, and then read back."""
        if not self._is_sqlite:
            raise InputError(f"{self.name}: is not SQLite; back it up with pg_dump")
        try:
            path.touch(0o600)
            with closing(sqlite3.connect(self.name)) as source, closing(sqlite3.connect(path)) as target:
                source.backup(target)
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"{path}: can't write the backup: {error}") from None
        if damage := _damage_in(path):
            path.unlink()
            raise StoreError(f"{self.name}: no backup was made, since the copy is damaged ({damage})")

    def _lock_sqlite(self, connection: Connection) -> None:
        if not getattr(self._thread, "is_impatient", False):
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            return
        connection.exec_driver_sql(f"PRAGMA {_waiting(_BRIEF_SECONDS)}")
        try:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        finally:
            connection.exec_driver_sql(f"PRAGMA {_waiting(BUSY_SECONDS)}")

    def _revision(self) -> str | None:
        try:
            with self.reading() as connection:
                if not inspect(connection).has_table("alembic_version"):
                    return None
                found: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
        except _UnusableFile as error:
            raise InputError(str(error)) from None
        if found and found > REVISION:
            raise InputError(
                f"{self.name}: has schema {found}, from a newer release; this one knows up to {REVISION}"
            )
        return found

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            message = f"{self.name}: {str(error.orig).splitlines()[0]}"
            if getattr(error.orig, "sqlstate", None) in _DENIED:
                raise StoreError(f"{message}; make this user the database's owner") from None
            if isinstance(error, IntegrityError | ProgrammingError):
                raise  # our mistakes, which no operator can put right
            code = getattr(error.orig, "sqlite_errorcode", None)
            if code in _DAMAGED:
                raise _UnusableFile(f"{message}; {_RECOVERY}") from None
            if code == sqlite3.SQLITE_CANTOPEN:
                raise _UnusableFile(message) from None
            raise StoreError(message) from None


def put(connection: Connection, table: Table, **row: Any) -> None:
    """Insert a row, or replace the one with its primary key. Only inside `Database.writing`."""
    same = [column == row[column.name] for column in table.primary_key]
    if not connection.execute(table.update().where(*same).values(row)).rowcount:
        connection.execute(table.insert(), row)


def _provide_file(path: Path, traces: Sequence[Path]) -> None:
    """The refusal comes before SQLite sees an empty file, since it would delete that file's log."""
    try:
        if not path.exists() or not path.stat().st_size:
            _refuse_loss(str(path), [*traces, *path.parent.glob(f"{path.name}-wal")])
            path.touch(0o600)  # SQLite gives its other files the same mode
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _refuse_loss(name: str, traces: Sequence[Path]) -> None:
    if traces:
        raise InputError(
            f"{name}: is missing or empty, though there has been a store; {_RECOVERY}, "
            f"or to start with no cases, labels or blocks, move away {', '.join(map(str, traces))}"
        )


def _keep_url(path: Path, url: str) -> None:
    """Written only when it changes, so that a full disk stops no start."""
    if not path.exists() or path.read_bytes() != url.encode():
        with replacing(path) as file:
            file.write(url.encode())


def _damage_in(path: Path) -> str:
    """The first fault in a SQLite file, or nothing."""
    try:
        with closing(sqlite3.connect(path, timeout=BUSY_SECONDS)) as connection:
            (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.Error as error:
        if error.sqlite_errorcode & 0xFF not in _DAMAGED:  # the higher bits only add detail
            raise StoreError(f"{path}: {error}") from None
        return str(error)
    return "" if verdict == "ok" else str(verdict).splitlines()[-1]


def _completed(given: str | URL) -> URL:
    """PostgreSQL on another machine must show a certificate, unless the URL says otherwise."""
    url = make_url(given)
    if url.get_backend_name() != "postgresql":
        return url
    tls = {} if url.host in _LOCAL_HOSTS and "host" not in url.query else {"sslmode": "verify-full"}
    return url.set(drivername="postgresql+psycopg", query=_POSTGRESQL | tls | dict(url.query))


def _waiting(seconds: float) -> str:
    return f"busy_timeout = {seconds * 1000:.0f}"


def _prepare_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    connection.isolation_level = None  # we say BEGIN ourselves
    for pragma in (
        _waiting(BUSY_SECONDS),
        "journal_mode = WAL",
        f"journal_size_limit = {_WAL_LIMIT}",
        "synchronous = FULL",
        "foreign_keys = ON",
    ):
        connection.execute(f"PRAGMA {pragma}")
