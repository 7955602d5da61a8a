"""Taking over a state folder: its lock and its store."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from exfilwatch.appliance.atomic_file import replacing
from exfilwatch.appliance.blocking import rpz
from exfilwatch.appliance.outputs import file as events_file
from exfilwatch.appliance.service import checkpoint
from exfilwatch.appliance.settings import Settings
from exfilwatch.appliance.store import database
from exfilwatch.appliance.store.database import Database
from exfilwatch.sensor.errors import InputError

# Even to read a store, SQLite must make an index of 32 KiB beside it. This file keeps the room for that.
_RESERVE_NAME = "reserve"
_RESERVE_BYTES = 32 << 10  # no more, so that closing the store always frees enough to make it again


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder if need be. The kernel lets the lock go however the process ends."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        handle = os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise InputError(f"{folder}: can't be the state folder: {error.strerror}") from None
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{folder}: another exfilwatch is running on this state folder") from None
        for leftover in folder.glob(".*.part"):  # see `atomic_file.replacing`
            leftover.unlink()
        yield
    finally:
        os.close(handle)


@contextmanager
def opened_store(folder: Path, settings: Settings) -> Iterator[Database]:
    """Only while the folder is locked. Refuses a store that is damaged or has been lost."""
    url = settings.database.get_secret_value() if settings.database else None
    has_own_store = (folder / database.FILE_NAME).exists() and not (folder / database.URL_FILE).exists()
    traces = _traces(folder, settings)
    if url and has_own_store and traces:
        raise InputError(
            f"setting database: {folder} has a store of its own; `exfilwatch move` takes it to the database"
        )
    reserve = folder / _RESERVE_NAME
    reserve.unlink(missing_ok=True)
    try:
        with closing(Database.create(folder, url, traces)) as store:
            store.check()
            _reserve_room(reserve)
            yield store
    finally:
        _reserve_room(reserve)  # on a full disk, closing the store has only now given the room back


def _traces(folder: Path, settings: Settings) -> list[Path]:
    """What an earlier run has left, apart from its store."""
    names = (checkpoint.FILE_NAME, events_file.FILE_NAME)
    found = [folder / name for name in names if (folder / name).exists()]
    zone = settings.blocking.zone_file or folder / rpz.ORIGIN
    if rpz.has_blocks(zone):
        found.append(zone)
    return found


def _reserve_room(path: Path) -> None:
    if not path.exists():
        with suppress(InputError), replacing(path) as file:
            file.write(os.urandom(_RESERVE_BYTES))  # which no file system can compress
