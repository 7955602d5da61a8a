"""A text log, read live through rotation and truncation."""

import os
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.formats.logs.lines import MAX_LINE
from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.formats.logs.parser import Parser
from exfilwatch.sensor.formats.logs.skips import SourceReport
from exfilwatch.sensor.sources import rotation
from exfilwatch.sensor.sources.rotation import READ_ERRORS, LogFile, Place
from exfilwatch.sensor.tally import Tally

PAUSE = 0.1  # seconds between looks at a file with nothing new
ABSENT_SECONDS = 60.0  # for which a log may be missing, as it is for a moment in some rotations
LOSS_SECONDS = 86_400.0  # for which lost lines stay a problem
MAX_HEADS = 8  # files that are remembered as read

_GAP = (
    "truncated or replaced, and no rotated copy that can be read was found: any unread lines are lost; "
    "if the copies go to another folder, put a link to that folder beside the log"
)


class Follower:
    """Starts at the beginning of the file, or at a `position` that an earlier follower gave.

    `position` is JSON, and stands for exactly what `poll` has returned. Store it together with the
    effects of those batches, and a restart has neither gap nor repeat. Store the first position too,
    before any `poll`: it tells the copies that were there at the start from those that are yet unread.

    Lines that may be lost, and a log that is gone, show in `tally.problem`.
    """

    def __init__(
        self,
        path: Path | str,
        options: TextOptions | None = None,
        position: dict[str, Any] | None = None,
        now: Callable[[], float] = time.monotonic,
    ) -> None:
        self._path = Path(path)
        self.name = str(path)
        self.tally = Tally()
        self._report = SourceReport(self.name, self.tally)
        self._parser = Parser(self._report, replace(options or TextOptions(), live=True))
        self._file: LogFile | None = None
        self._sought: Place | None = None  # where to go on, while no file is open
        self._modified = 0  # of the file last read, in ns
        self._failure: InputError | None = None
        self._heads: list[str] = []  # of the files last read to their end
        self._unread_inode = 0  # of the log, if it had lines while an older file was being read
        self._now = now
        self._last_seen = now()  # when the log was last there
        self._loss = ""
        self._lost_at = 0.0
        if self._path.exists():
            try:
                with closing(LogFile(self._path)) as file:
                    self._sought = file.place
            except OSError as error:
                raise self._report.error(f"can't follow it: {error.strerror}") from None
        if position:
            self._restore(position)
            self._check_replacement()
        else:
            copies = rotation.rotated(self._path)
            self._modified = max((status.st_mtime_ns for _, status in copies), default=1)
        self.position = self._position()

    def poll(self, timeout: float) -> Batch | None:
        """The next queries, or None after `timeout` seconds.

        Raises InputError, now and from then on, at a line that needs a setting (an ambiguous date).
        """
        deadline = time.monotonic() + timeout
        while self._failure is None:
            try:
                batch = self._step()
            except InputError as error:
                self._failure = error
                break
            self.position = self._position()
            self._warn()
            if batch is not None and (len(batch) or len(batch.strays)):
                self.tally.queries += len(batch)
                return batch.in_time_order()
            left = deadline - time.monotonic()
            if left <= 0:
                return None
            if batch is None:
                time.sleep(min(PAUSE, left))
        raise self._failure

    def close(self) -> None:
        if self._file:
            self._sought = self._file.place
            self._file.close()
        self._file = None

    def _step(self) -> Batch | None:
        """None if there is nothing to do but wait."""
        if self._file is None and self._sought and self._sought.offset:
            self._file = rotation.find(self._path, self._sought, self._modified)
            if self._file is None:
                return self._start_over()
        if self._file is None:
            self._file = self._open_first([*self._unread_copies(), self._path])
        elif self._file.place.offset == 0:
            self._prefer_copy(self._file)
        return self._read(self._file) if self._file else None

    def _prefer_copy(self, file: LogFile) -> None:
        """With nothing of a file read, only a copy can show that it was filled and emptied again."""
        if copy := self._open_first(self._unread_copies()):
            if copy.place.inode == file.place.inode:
                copy.close()
            else:
                self.close()
                self._file = copy

    def _unread_copies(self) -> list[Path]:
        return self._unread(rotation.rotated_since(self._path, self._modified)) if self._modified else []

    def _unread(self, paths: list[Path]) -> list[Path]:
        """A copy that was compressed late looks newer than it is, so its content decides."""
        return [path for path in paths if path == self._path or rotation.head_of(path) not in self._heads]

    def _read(self, file: LogFile) -> Batch | None:
        # Asked before the read, so that an empty read proves that the old file is drained.
        successors = self._successors(file)
        try:
            chunk = file.read(MAX_LINE)
        except READ_ERRORS as error:
            self._lose(f"can't read on in {file.path.name}: {error}")
            chunk = b""
        if chunk is None:  # truncated: the rest may be in a copy
            self.close()
            return Batch.empty()
        if file.place.offset or not self._modified:
            self._modified = file.status().st_mtime_ns
        if chunk:
            self.tally.bytes_read += len(chunk)
            if not self._parser.cutter.pending:
                # A writer that keeps its offset through a truncation leaves a hole of zeros.
                chunk = chunk.lstrip(b"\0")
            return self._parser.parse(chunk)
        following = self._open_first(successors)
        if following is None:
            return None
        self._modified = max(self._modified, file.status().st_mtime_ns)
        with suppress(*READ_ERRORS):
            self._heads = [*self._heads, file.head()][-MAX_HEADS:]
        file.close()
        self._file = following
        self._unread_inode = 0
        return self._parser.parse(b"", last=True)

    def _successors(self, file: LogFile) -> list[Path]:
        """Also notices a log that was rotated out of sight before its turn came."""
        inode = rotation.inode_of(self._path)
        found = self._unread(rotation.successors(self._path, file))
        is_gone = self._unread_inode not in (0, inode, file.place.inode)
        if is_gone and all(path == self._path for path in found):
            self._lose(_GAP)
        self._unread_inode = inode if self._path in found else 0
        return found

    def _start_over(self) -> Batch:
        self._lose(_GAP)
        self._sought = None
        return self._parser.parse(b"", last=True)

    def _open_first(self, paths: list[Path]) -> LogFile | None:
        for path in paths:
            try:
                return LogFile(path)
            except OSError as error:
                if path == self._path:
                    self._report.warn(f"waiting {error.errno}", f"waiting for {path.name}: {error.strerror}")
                else:
                    self._lose(f"the lines of {path.name} are lost: {error.strerror}")
        return None

    def _check_replacement(self) -> None:
        """A log of which nothing was read has no bytes to be known by, only its inode."""
        if self._sought is None or self._sought.offset or not self._path.exists():
            return
        is_replaced = self._path.stat().st_ino != self._sought.inode
        if is_replaced and not rotation.rotated(self._path, self._modified):
            self._lose(_GAP)

    def _lose(self, message: str) -> None:
        self._report.warn(message, message)
        self._loss = f"{self.name}: {message}"
        self._lost_at = self._now()

    def _problem(self) -> str:
        now = self._now()
        if os.access(self._path, os.R_OK):
            self._last_seen = now
        if now - self._last_seen > ABSENT_SECONDS:
            return f"{self.name}: the log is missing, or may not be read"
        return self._loss if now - self._lost_at < LOSS_SECONDS else ""

    def _warn(self) -> None:
        self.tally.problem = self._problem()
        self._parser.warn()

    def _position(self) -> dict[str, Any]:
        place = self._file.place if self._file else self._sought
        return {
            "place": place and list(place),
            "modified": self._modified,
            "heads": self._heads,
            "parser": self._parser.save(),
        }

    def _restore(self, position: dict[str, Any]) -> None:
        try:
            self._sought = None
            self._heads = list(position.get("heads", []))
            if position["place"]:
                inode, offset, mark = position["place"]
                self._sought = Place(int(inode), int(offset), str(mark))
            self._modified = int(position["modified"])
            self._parser.restore(position["parser"])
        except (KeyError, TypeError, ValueError, AttributeError):
            raise self._report.error("the saved position is damaged") from None
