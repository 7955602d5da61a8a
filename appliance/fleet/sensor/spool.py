"""A sensor's batches on disk, from when they are read until JetStream has them."""

import json
import secrets
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

from exfilwatch.appliance.atomic_file import replacing
from exfilwatch.appliance.fleet.transport import wire
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.errors import InputError

_BLOCK = 4096  # bytes that the smallest file takes


class SpooledBatch(NamedTuple):
    """Its file is named after the first three."""

    number: int
    sender: str  # new at each start, so that no serial is used twice even if the folder is lost
    queries: int
    size: int


class _Total(NamedTuple):
    queries: int = 0
    size: int = 0  # bytes

    def plus(self, entry: SpooledBatch) -> "_Total":
        return _Total(self.queries + entry.queries, self.size + entry.size)


class Spool:
    """One thread adds, and another takes. A batch counts once `spool.json` says so, which also holds
    the sources' bookmarks: so after a crash a log's lines are either here or read again."""

    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder = folder
        self._most_bytes = most_bytes
        self._sender = secrets.token_hex(12)
        self._entries: deque[SpooledBatch] = deque()
        # Each total has one thread that writes it, so neither needs a lock.
        self._added = _Total()
        self._removed = _Total()
        index = folder / "spool.json"
        try:
            state: Any = json.loads(index.read_bytes()) if index.exists() else {"next": 0, "bookmarks": {}}
            self._next = int(state["next"])
            self.bookmarks = dict(state["bookmarks"])
            for path in sorted(folder.glob("*.batch")):
                number, sender, queries = path.stem.split("-")
                if int(number) < self._next:
                    self._list(SpooledBatch(int(number), sender, int(queries), path.stat().st_size + _BLOCK))
                else:
                    path.unlink()
        except (OSError, *wire.DAMAGE) as error:
            raise InputError(f"{folder}: the spool can't be read: {error}") from None

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def queries(self) -> int:
        return self._added.queries - self._removed.queries

    @property
    def is_full(self) -> bool:
        """It passes its size by one batch at most."""
        return self._added.size - self._removed.size >= self._most_bytes

    def add(self, batch: Batch, bookmarks: dict[str, Any]) -> None:
        """Raises InputError, and then has added nothing."""
        data = wire.pack({}, batch)
        entry = SpooledBatch(self._next, self._sender, len(batch), len(data) + _BLOCK)
        with replacing(self._path(entry)) as file:
            file.write(data)
        try:
            with replacing(self._folder / "spool.json") as file:
                file.write(json.dumps({"next": self._next + 1, "bookmarks": bookmarks}).encode())
        except InputError:
            self._path(entry).unlink()
            raise
        self._next += 1
        self._list(entry)

    def oldest(self) -> tuple[SpooledBatch, Batch | None]:
        """With no batch if its file is damaged."""
        entry = self._entries[0]
        try:
            return entry, wire.unpack(self._path(entry).read_bytes())[1]
        except (OSError, *wire.DAMAGE):
            return entry, None

    def remove_oldest(self) -> None:
        entry = self._entries[0]
        self._path(entry).unlink(missing_ok=True)
        self._removed = self._removed.plus(entry)
        self._entries.popleft()

    def _list(self, entry: SpooledBatch) -> None:
        self._added = self._added.plus(entry)
        self._entries.append(entry)

    def _path(self, entry: SpooledBatch) -> Path:
        return self._folder / f"{entry.number:014}-{entry.sender}-{entry.queries}.batch"
