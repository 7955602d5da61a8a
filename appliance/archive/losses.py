"""Queries that were not archived. The record has a fixed size, so that a full disk can still take it."""

import os
import threading
from contextlib import suppress
from pathlib import Path

import msgspec

from exfilwatch.appliance.archive.files import HOUR

_FILE_NAME = "losses.json"
_FILE_BYTES = 8192
_MOST = 24  # beyond these, the two oldest become one
_LONGEST_CAUSE = 80  # characters


class Loss(msgspec.Struct, frozen=True):
    cause: str
    first: float  # times of queries
    last: float
    queries: int

    def joined(self, other: "Loss") -> "Loss":
        cause = self.cause if self.cause == other.cause else "several causes"
        first = min(self.first, other.first)
        last = max(self.last, other.last)
        return Loss(cause, first, last, self.queries + other.queries)


def read(root: Path) -> list[Loss]:
    try:
        return msgspec.json.decode((root / _FILE_NAME).read_bytes(), type=list[Loss])
    except (OSError, msgspec.DecodeError):
        return []


class Losses:
    """Any thread may `add`, which touches no disk."""

    def __init__(self, root: Path) -> None:
        self.queries = 0  # since the start
        self.latest_cause = ""
        self._path = root / _FILE_NAME
        self._losses = read(root)
        self._saved: list[Loss] | None = None
        self._lock = threading.Lock()

    def add(self, cause: str, first: float, last: float, queries: int) -> None:
        loss = Loss(cause[:_LONGEST_CAUSE], first, last, queries)
        with self._lock:
            self.queries += queries
            self.latest_cause = loss.cause
            losses = self._losses
            if losses and losses[-1].cause == loss.cause and abs(first - losses[-1].last) < HOUR:
                loss = losses.pop().joined(loss)
            losses.append(loss)
            if len(losses) > _MOST:
                losses[:2] = [losses[0].joined(losses[1])]

    def save(self) -> None:
        """After a failure, the next call tries again."""
        with self._lock:
            losses = list(self._losses)
        if losses == self._saved:
            return
        with suppress(OSError), os.fdopen(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(msgspec.json.encode(losses).ljust(_FILE_BYTES))
            file.flush()
            self._saved = losses
