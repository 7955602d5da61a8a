"""A folder into which logs keep arriving, and in which they may grow, be renamed and be compressed."""

import os
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.formats import capture
from exfilwatch.sensor.formats.logs.lines import MAX_LINE
from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.formats.logs.parser import Parser
from exfilwatch.sensor.formats.logs.skips import SourceReport
from exfilwatch.sensor.formats.logs.stream import MAX_UNKNOWN
from exfilwatch.sensor.formats.logs.table import MAX_HEADER
from exfilwatch.sensor.sources import folders
from exfilwatch.sensor.sources.files import source_name
from exfilwatch.sensor.sources.rotation import MARK_SIZE, READ_ERRORS, LogFile, Place, digest
from exfilwatch.sensor.tally import Tally

SCAN_SECONDS = 1.0  # at least, between listings of the folder
SCAN_SHARE = 0.05  # of the time, at most, that listing a large folder takes
SETTLE_SECONDS = 60.0  # without a write, after which a last line with no line feed is whole
FORGET_SECONDS = 3600.0  # after which a file that has gone is forgotten
MAX_WARNINGS = 20
PAUSE = 0.1  # seconds


class Progress(NamedTuple):
    """How far one log has been read. A log is known by its first bytes, whatever its name."""

    head_size: int
    head: str  # a digest of that many first bytes
    offset: int
    mark: str  # see `Place`
    parser: dict[str, Any] | None  # None if the file is left out
    stamp: str  # of the file as it was when it was read to its end


class _Open(NamedTuple):
    key: str
    file: LogFile
    stamp: str
    head: bytes
    report: SourceReport
    parser: Parser


class FolderFollower:
    """Reads the files that are there, oldest first, and then what is added. `position` is as a Follower's."""

    def __init__(
        self,
        folder: Path,
        options: TextOptions | None = None,
        position: dict[str, Any] | None = None,
        now: Callable[[], float] = time.time,
    ) -> None:
        self.name = str(folder)
        self.tally = Tally()
        self._folder = folder
        self._options = replace(options or TextOptions(), live=True)
        self._now = now
        try:
            self._logs = {key: Progress(*saved) for key, saved in (position or {}).get("logs", {}).items()}
        except (TypeError, AttributeError):
            raise InputError(f"{folder}: the saved position is damaged") from None
        self.position = {"logs": dict(self._logs)}
        self._count = max(map(int, self._logs), default=0)
        self._stamps = {log.stamp: key for key, log in self._logs.items()}  # of files with nothing new
        self._last_seen = dict.fromkeys(self._logs, now())
        self._failures: dict[str, str] = {}  # by stamp
        self._queue: deque[tuple[Path, str]] = deque()
        self._open: _Open | None = None
        self._next_scan = 0.0

    def poll(self, timeout: float) -> Batch | None:
        deadline = time.monotonic() + timeout
        while True:
            if not self._open and not self._queue and self._now() >= self._next_scan:
                self._scan()
            while not self._open and self._queue:
                self._begin(*self._queue.popleft())
            batch = self._read(self._open) if self._open else None
            del self.tally.warnings[:-MAX_WARNINGS]
            if batch is not None and (len(batch) or len(batch.strays)):
                self.position = {"logs": dict(self._logs)}
                self.tally.queries += len(batch)
                return batch.in_time_order()
            left = deadline - time.monotonic()
            if left <= 0:
                return None
            if batch is None:
                time.sleep(min(PAUSE, left))

    def close(self) -> None:
        if self._open:
            self._open.file.close()
        self._open = None

    def _scan(self) -> None:
        start = time.monotonic()
        try:
            files = folders.files_in(self._folder)
        except InputError as error:
            self.tally.problem = str(error)
        else:
            by_age = sorted(files.items(), key=lambda entry: entry[1].st_mtime_ns)
            stamps = {self._stamp(status): path for path, status in by_age if status.st_size}
            self._queue.extend((path, stamp) for stamp, path in stamps.items() if stamp not in self._stamps)
            self._forget(set(stamps))
            missing = "" if self._folder.is_dir() else f"{self.name}: the folder is missing"
            self.tally.problem = next(iter(self._failures.values()), missing)
        self._next_scan = self._now() + max(SCAN_SECONDS, (time.monotonic() - start) / SCAN_SHARE)

    def _stamp(self, status: os.stat_result) -> str:
        """Changes when a file is written to, and once more when it has settled."""
        state = "settled" if self._now() - status.st_mtime > SETTLE_SECONDS else "fresh"
        return f"{status.st_ino} {status.st_size} {status.st_ctime_ns} {state}"

    def _forget(self, present: set[str]) -> None:
        self._stamps = {stamp: key for stamp, key in self._stamps.items() if stamp in present}
        self._failures = {stamp: why for stamp, why in self._failures.items() if stamp in present}
        self._last_seen |= dict.fromkeys(self._stamps.values(), self._now())
        if present and not self._queue:  # a folder that is empty may only be unmounted
            limit = self._now() - FORGET_SECONDS
            self._last_seen = {key: seen for key, seen in self._last_seen.items() if seen > limit}
            self._logs = {key: log for key, log in self._logs.items() if key in self._last_seen}

    def _begin(self, path: Path, stamp: str) -> None:
        self._stamps[stamp] = ""
        file = None
        try:
            file = LogFile(path)
            self._open = self._resumed(file, stamp)
        except READ_ERRORS as error:
            self._fail_to_read(path, stamp, error)
        if file and not self._open:
            file.close()

    def _resumed(self, file: LogFile, stamp: str) -> _Open | None:
        """The file at the first byte that is unread. None if there is nothing to read in it."""
        start = file.read(MAX_HEADER + MARK_SIZE)
        if not start:
            return None
        if capture.recognises(start):
            self._fail(stamp, f"{source_name(file.path)}: a capture can't be followed: replay it")
            return None
        first_line = start[:MAX_HEADER].partition(b"\n")[0]  # which all of a table's files have alike
        head = start[: len(first_line) + MARK_SIZE]
        digests = {size: digest(start[:size]) for size in {log.head_size for log in self._logs.values()}}
        report = SourceReport(source_name(file.path), self.tally)
        parser = Parser(report, self._options)
        for key, log in self._logs.items():
            if log.head != digests[log.head_size]:
                continue
            is_same = file.seek(Place(0, log.offset, log.mark))
            if is_same and log.parser is not None:
                parser.restore(log.parser)
                return _Open(key, file, stamp, head, report, parser)
            if is_same or file.is_short:  # a copy that is still being made is short
                self._stamps[stamp] = key
                return None
        file.seek(Place(0, 0, digest(b"")))
        self._count += 1
        return _Open(str(self._count), file, stamp, head, report, parser)

    def _read(self, log: _Open) -> Batch:
        is_settled = log.stamp.endswith("settled")
        try:
            chunk = log.file.read(MAX_LINE)
            is_whole = chunk == b"" and (is_settled or log.file.is_packed)
            batch = log.parser.parse(chunk or b"", last=is_whole and log.parser.cutter.pending > 0)
        except READ_ERRORS as error:
            self._fail_to_read(log.file.path, log.stamp, error)
        except InputError as error:
            self._fail(log.stamp, str(error))
        else:
            self.tally.bytes_read += len(chunk or b"")
            self._note(log, is_done=not chunk, is_whole=is_whole)
            return batch
        self._stamps[log.stamp] = log.key
        self.close()
        return Batch.empty()

    def _note(self, log: _Open, is_done: bool, is_whole: bool) -> None:
        place = log.file.place
        saved: dict[str, Any] | None = log.parser.save()
        if saved and is_whole:
            saved.pop("asked", None)  # large, and of no use once the file has ended
        is_unknown = log.parser.title is None
        is_foreign = log.parser.is_foreign or (is_unknown and place.offset > MAX_UNKNOWN)
        if is_foreign:
            saved = None
            is_done = True
        if is_foreign or (is_unknown and is_whole):
            log.report.lose(folders.LEFT_OUT, f"left out: {log.parser.why_empty()}")
        else:
            log.report.warn_of_damage()
        stamp = log.stamp if is_done else ""
        head = log.head[: place.offset]
        self._logs[log.key] = Progress(len(head), digest(head), place.offset, place.mark, saved, stamp)
        self._last_seen[log.key] = self._now()
        if is_done:
            self._stamps[stamp] = log.key
            self.close()

    def _fail_to_read(self, path: Path, stamp: str, error: Exception) -> None:
        """A compressed file that is still being written ends too soon, and is read when it changes."""
        is_unfinished = isinstance(error, EOFError) and not stamp.endswith("settled")
        if not is_unfinished and not isinstance(error, FileNotFoundError):
            cause = getattr(error, "strerror", None) or error
            self._fail(stamp, f"{source_name(path)}: can't be read: {cause}")

    def _fail(self, stamp: str, message: str) -> None:
        """The problem lasts until the file changes or goes."""
        self._failures[stamp] = message
        self.tally.problem = message
