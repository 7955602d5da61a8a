"""A log file that is being read, and where its rotated copies are."""

import bz2
import gzip
import hashlib
import lzma
import os
import re
import stat
import sys
import zlib
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MARK_SIZE = 1024  # bytes
READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError)

_UNPACKERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".xz": lzma.open,
    ".bz2": bz2.open,
    ".zst": zstd.open,
}
_UNREADABLE = (".lz4", ".lz", ".lzo", ".br", ".Z", ".zip", ".7z")
_PACKED = (*_UNPACKERS, *_UNREADABLE)
# Folders beside the log's own that hold its copies: ZeekControl's logs/DATE, or logrotate's olddir.
_ARCHIVE = re.compile(r"\d{4}-\d\d-\d\d|old|archives?|rotated")


class Place(NamedTuple):
    """A place in a log, known by the bytes before it: they go with a file that is renamed or copied."""

    inode: int
    offset: int
    mark: str  # a digest of up to MARK_SIZE bytes before the offset


class LogFile:
    """An open log or rotated copy. `place` is the end of what was read."""

    def __init__(self, path: Path) -> None:
        if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would block
            raise OSError(0, "not a regular file")
        if path.suffix in _UNREADABLE:
            raise OSError(0, "only gzip, xz, bzip2 and zstd can be unpacked")
        self.path = path
        self._raw = path.open("rb", buffering=0)
        self.is_packed = path.suffix in _UNPACKERS
        self._stream = _UNPACKERS[path.suffix](self._raw) if self.is_packed else self._raw
        self.is_short = False  # whether it ended before the place last sought
        self._offset = 0
        self._recent = b""
        self.place = Place(self.status().st_ino, 0, digest(b""))

    def status(self) -> os.stat_result:
        return os.fstat(self._raw.fileno())

    def seek(self, place: Place) -> bool:
        """Go to `place`, if this file has it."""
        size = min(place.offset, MARK_SIZE)
        self._stream.seek(place.offset - size)
        self._offset = place.offset
        self._recent = self._stream.read(size)
        self.is_short = len(self._recent) < size
        self.place = place._replace(inode=self.place.inode)
        return digest(self._recent) == place.mark

    def read(self, size: int) -> bytes | None:
        """The next bytes; None if those read before are gone, even if the file has since grown again."""
        chunk: bytes = self._stream.read(size)
        before = len(self._recent)
        if not self.is_packed and os.pread(self._raw.fileno(), before, self._offset - before) != self._recent:
            return None
        self._offset += len(chunk)
        self._recent = (self._recent + chunk[-MARK_SIZE:])[-MARK_SIZE:]
        self.place = Place(self.place.inode, self._offset, digest(self._recent))
        return chunk

    def head(self) -> str:
        """A digest of the file's first bytes, by which its copies are known. Ends the reading."""
        self._stream.seek(0)
        return digest(self._stream.read(MARK_SIZE))

    def close(self) -> None:
        self._raw.close()


def find(path: Path, place: Place, mtime_ns: int) -> LogFile | None:
    """The log or rotated copy that has had `place` since `mtime_ns`, ready to read on from there."""
    candidates = [*_statuses([path]), *reversed(rotated(path, mtime_ns))]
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
    copies = rotated(path, mtime_ns)
    return [copy for copy, status in copies if status.st_mtime_ns > mtime_ns and status.st_size]


def rotated(path: Path, mtime_ns: int = 0) -> list[tuple[Path, os.stat_result]]:
    """The log's copies, oldest first. Other folders are searched if they have changed since `mtime_ns`.

    Copies of dns.log have names like dns.log.1, dns.log-20260101, dns.1.log (logrotate's `extension`)
    and dns.10:00:00-11:00:00.log (Zeek), and may be compressed.
    """
    name, stem, suffix = map(re.escape, (path.name, path.stem, path.suffix))
    number = r"\d[-\d_.:T]*|old"
    date = r"\d\d[-\d_.:TZ]{6,}"
    packed = "|".join(map(re.escape, _PACKED))
    pattern = re.compile(
        rf"(?:{name}[-._](?:{number})(?:{suffix})?|{stem}(?:\.\d+|[-._]?{date}){suffix})(?:{packed})?"
    )
    folders = [path.parent, *_archives(path, mtime_ns)]
    copies = [entry for folder in folders for entry in _entries(folder) if pattern.fullmatch(entry.name)]
    # A compressed copy beside its original is still being written, and doesn't yet have the original's time.
    copies = [copy for copy in copies if copy.suffix not in _PACKED or not copy.with_suffix("").exists()]
    return sorted(_statuses(copies), key=lambda entry: entry[1].st_mtime_ns)


def inode_of(path: Path) -> int:
    """0 if there is no such file."""
    return next((status.st_ino for _, status in _statuses([path])), 0)


def head_of(path: Path) -> str | None:
    """None if the file can't be read."""
    with suppress(*READ_ERRORS), closing(LogFile(path)) as file:
        return file.head()
    return None


def _archives(path: Path, mtime_ns: int) -> list[Path]:
    """A folder that has a live log of the same name belongs to another server."""
    home = path.absolute().parent
    beside = [entry for entry in _entries(home.parent) if _ARCHIVE.fullmatch(entry.name)]
    return [
        folder
        for folder, status in _statuses([*_entries(home), *beside])
        if stat.S_ISDIR(status.st_mode)
        and status.st_mtime_ns >= mtime_ns
        and folder != home
        and not os.path.lexists(folder / path.name)
    ]


def _entries(folder: Path) -> list[Path]:
    with suppress(OSError):
        return list(folder.iterdir())
    return []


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


def digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()
