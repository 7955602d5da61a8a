"""A text log, read live through rotation and truncation."""

import time
from pathlib import Path
from typing import Any

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.formats.logs.lines import MAX_LINE, LineCutter
from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.formats.logs.parser import Parser
from exfilwatch.sensor.formats.logs.skips import SourceReport
from exfilwatch.sensor.formats.logs.times import TimeReader
from exfilwatch.sensor.sources import rotation
from exfilwatch.sensor.sources.rotation import READ_ERRORS, LogFile, Place
from exfilwatch.sensor.tally import Tally

PAUSE = 0.1  # seconds between looks at a file with nothing new
QUIET_LINES = 200  # that may pass without a query before a warning says why


class Follower:
    """Starts at the beginning of the file, or at a `position` that an earlier follower gave.

    `position` is JSON, and stands for exactly what `poll` has returned. Store it together with the
    effects of those batches, and a restart has neither gap nor repeat.
    """

    def __init__(
        self, path: Path | str, options: TextOptions | None = None, position: dict[str, Any] | None = None
    ) -> None:
        self._path = Path(path)
        self.name = str(path)
        self.tally = Tally()
        self._report = SourceReport(self.name, self.tally)
        self._cutter = LineCutter()
        self._parser = Parser(self._report, TimeReader(options or TextOptions()))
        self._file: LogFile | None = None
        self._sought: Place | None = None  # where to go on, while no file is open
        self._modified = 0  # of the file last read, in ns
        self._failure: InputError | None = None
        if self._path.exists():
            try:
                LogFile(self._path).close()
            except OSError as error:
                raise self._report.error(f"can't follow it: {error.strerror}") from None
        if position:
            self._restore(position)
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
        self._cutter = LineCutter()

    def _step(self) -> Batch | None:
        """None if there is nothing to do but wait."""
        if self._file is None and self._sought and self._sought.offset:
            self._file = rotation.find(self._path, self._sought)
            if self._file is None:
                return self._start_over()
        if self._file is None:
            self._file = self._open_first([*self._unread_copies(), self._path])
        elif self._file.place.offset == 0:
            self._prefer_copy(self._file)
        return self._read(self._file) if self._file else None

    def _prefer_copy(self, file: LogFile) -> None:
        """With no line of a file read, only a copy can show that it was filled and emptied again."""
        if copy := self._open_first(self._unread_copies()):
            if copy.place.inode == file.place.inode:
                copy.close()
            else:
                self.close()
                self._file = copy

    def _unread_copies(self) -> list[Path]:
        return rotation.rotated_since(self._path, self._modified) if self._modified else []

    def _read(self, file: LogFile) -> Batch | None:
        # Asked before the read, so that an empty read proves that the old file is drained.
        successors = rotation.successors(self._path, file)
        try:
            chunk = file.read(MAX_LINE)
        except READ_ERRORS as error:
            self._report.warn("read", f"can't read on in {file.path.name}: {error}")
            chunk = b""
        if chunk is None:  # truncated: the rest may be in a copy
            self.close()
            return Batch.empty()
        if file.place.offset or not self._modified:
            self._modified = file.status().st_mtime_ns
        if chunk:
            self.tally.bytes_read += len(chunk)
            if not self._cutter.pending:
                # A writer that keeps its offset through a truncation leaves a hole of zeros.
                chunk = chunk.lstrip(b"\0")
            return self._parser.parse(self._cutter.cut(chunk))
        following = self._open_first(successors)
        if following is None:
            return None
        self._modified = max(self._modified, file.status().st_mtime_ns)
        file.close()
        self._file = following
        return self._parser.parse(self._cutter.finish(), last=True)

    def _start_over(self) -> Batch:
        self._report.warn(
            "gap",
            "truncated or replaced, with no rotated copy beside it: any lines not yet read are lost",
        )
        self._sought = None
        return self._parser.parse(b"", last=True)

    def _open_first(self, paths: list[Path]) -> LogFile | None:
        for path in paths:
            try:
                return LogFile(path)
            except OSError as error:
                doing = "waiting for" if path == self._path else "skipping"
                self._report.warn(f"{doing} {error.errno}", f"{doing} {path.name}: {error.strerror}")
        return None

    def _warn(self) -> None:
        self._report.warn_of_damage()
        if not self._parser.found and max(self._parser.unclaimed, self.tally.records) >= QUIET_LINES:
            self._report.warn("silent", self._parser.why_empty())

    def _position(self) -> dict[str, Any]:
        place = self._file.place if self._file else self._sought
        return {"place": place and list(place), "modified": self._modified, "parser": self._parser.save()}

    def _restore(self, position: dict[str, Any]) -> None:
        try:
            if position["place"]:
                inode, offset, mark = position["place"]
                self._sought = Place(int(inode), int(offset), str(mark))
            self._modified = int(position["modified"])
            self._parser.restore(position["parser"])
        except (KeyError, TypeError, ValueError, AttributeError):
            raise self._report.error("the saved position is damaged") from None
