"""A log file that is being read, and where its rotated copies are."""

import gzip
import hashlib
import os
import re
import stat
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

MARK_SIZE = 1024  # bytes
READ_ERRORS = (OSError, EOFError, zlib.error)


class Place(NamedTuple):
    """The end of a line, known by the bytes before it: they go with a file that is renamed or copied."""

    inode: int
    offset: int
    mark: str  # a digest of up to MARK_SIZE bytes before the offset


class LogFile:
    """An open log or rotated copy. `place` is the end of the last whole line that was read."""

    def __init__(self, path: Path) -> None:
        if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would block
            raise OSError(0, "not a regular file")
        self.path = path
        self._raw = path.open("rb", buffering=0)
        self._gzip = gzip.GzipFile(fileobj=self._raw) if path.suffix == ".gz" else None
        self._offset = 0
        self._recent = b""
        self.place = Place(self.status().st_ino, 0, _digest(b""))

    def status(self) -> os.stat_result:
        return os.fstat(self._raw.fileno())

    def seek(self, place: Place) -> bool:
        """Go to `place`, if this file has it."""
        size = min(place.offset, MARK_SIZE)
        stream = self._gzip or self._raw
        stream.seek(place.offset - size)
        self._offset = place.offset
        self._recent = stream.read(size)
        self.place = place._replace(inode=self.place.inode)
        return _digest(self._recent) == place.mark

    def read(self, size: int) -> bytes | None:
        """The next bytes; None if those read before are gone, even if the file has since grown again."""
        chunk = (self._gzip or self._raw).read(size)
        before = len(self._recent)
        if not self._gzip and os.pread(self._raw.fileno(), before, self._offset - before) != self._recent:
            return None
        end = chunk.rfind(b"\n") + 1  # of the last whole line
        if end:
            before_end = self._recent + chunk[max(0, end - MARK_SIZE) : end]
            mark = _digest(before_end[-MARK_SIZE:])
            self.place = Place(self.place.inode, self._offset + end, mark)
        self._offset += len(chunk)
        self._recent = (self._recent + chunk[-MARK_SIZE:])[-MARK_SIZE:]
        return chunk

    def close(self) -> None:
        self._raw.close()


def find(path: Path, place: Place) -> LogFile | None:
    """The file that has `place`, be it the log or a rotated copy, ready to read on from there."""
    candidates = [*_statuses([path]), *reversed(_rotated(path))]
    for candidate, _ in sorted(candidates, key=lambda entry: entry[1].st_ino != place.inode):
        if file := _open_at(candidate, place):
            return file
    return None


def successors(path: Path, file: LogFile) -> list[Path]:
    """The files written after `file`: later rotated copies, then the log once its writer has moved there."""
    ours = file.status()
    current = _statuses([path])
    if current and os.path.samestat(current[0][1], ours):
        return []
    later = [copy for copy in rotated_since(path, ours.st_mtime_ns) if not _has(copy, file.place)]
    if current and current[0][1].st_size:
        later.append(path)
    return later


def rotated_since(path: Path, mtime_ns: int) -> list[Path]:
    return [copy for copy, status in _rotated(path) if status.st_mtime_ns > mtime_ns and status.st_size]


def _rotated(path: Path) -> list[tuple[Path, os.stat_result]]:
    """Oldest first: dns.log.1, dns.log-20260101, dns.2026-01-01-00-00-00.log, and any of them gzipped."""
    name, stem, suffix = map(re.escape, (path.name, path.stem, path.suffix))
    pattern = re.compile(
        rf"(?:{name}[-._](?:\d[-\d_.:T]*|old)|{stem}[-._]?\d{{4}}[-\d_.:TZ]{{4,}}{suffix})(?:\.gz)?"
    )
    copies = []
    with suppress(OSError):
        copies = [sibling for sibling in path.parent.iterdir() if pattern.fullmatch(sibling.name)]
    # A .gz beside its original is still being written, and doesn't yet have the original's time.
    copies = [copy for copy in copies if copy.suffix != ".gz" or not copy.with_suffix("").exists()]
    return sorted(_statuses(copies), key=lambda entry: entry[1].st_mtime_ns)


def _statuses(paths: list[Path]) -> list[tuple[Path, os.stat_result]]:
    found = []
    for path in paths:
        with suppress(OSError):
            found.append((path, path.stat()))
    return found


def _has(path: Path, place: Place) -> bool:
    file = _open_at(path, place) if place.offset else None
    if file:
        file.close()
    return file is not None


def _open_at(path: Path, place: Place) -> LogFile | None:
    try:
        file = LogFile(path)
    except OSError:
        return None
    with suppress(*READ_ERRORS):
        if file.seek(place):
            return file
    file.close()
    return None


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()
