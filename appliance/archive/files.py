"""The archive's folder.

2026-03-01T14/FIRST-LAST-CHECKSUM.parquet    the queries of an hour, in UTC
other-times/...                              those whose times would make too many folders
cases/2026-01-09T08/...                      what cases keep of an hour that was deleted
"""

import os
import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

FOLDER = "archive"  # in the state folder
OTHER_TIMES = "other-times"
CASES = "cases"
HOUR = 3600  # seconds
MICROSECONDS = 1_000_000  # in a second

_HOUR_NAME = re.compile(r"\d{4}-\d\d-\d\dT\d\d")
_FILE_NAME = re.compile(r"(\d+)-(\d+)-([0-9a-f]{8})\.(parquet|damaged)")
_CHUNK = 1 << 20  # bytes read at once


class File(NamedTuple):
    path: Path
    hour: int | None  # since the epoch; None for other times
    first: int  # serials
    last: int
    checksum: int
    size: int
    written: float

    @property
    def is_damaged(self) -> bool:
        """Whether it has been set aside."""
        return self.path.suffix == ".damaged"

    def may_hold(self, since: float | None, until: float | None) -> bool:
        if self.hour is None:
            return True
        if since is not None and (self.hour + 1) * HOUR <= since:
            return False
        return until is None or self.hour * HOUR <= until


def folder_name(hour: int | None) -> str:
    if hour is None:
        return OTHER_TIMES
    return datetime.fromtimestamp(hour * HOUR, UTC).strftime("%Y-%m-%dT%H")


def file_name(first: int, last: int, checksum: int) -> str:
    return f"{first:015d}-{last:015d}-{checksum:08x}.parquet"


def hour_of(folder: Path) -> int | None:
    if not _HOUR_NAME.fullmatch(folder.name):
        return None
    try:
        return int(datetime.fromisoformat(f"{folder.name}:00Z").timestamp()) // HOUR
    except ValueError:
        return None


def hour_folders(root: Path) -> list[Path]:
    """With that of other times."""
    folders = (root / name for name in _names_in(root))
    return [one for one in folders if one.name == OTHER_TIMES or hour_of(one) is not None]


def in_folder(folder: Path) -> list[File]:
    """In the order of their serials, with any that compaction has replaced and not yet deleted."""
    hour = hour_of(folder)
    while True:
        matches = filter(None, map(_FILE_NAME.fullmatch, _names_in(folder)))
        with suppress(FileNotFoundError):  # compacted meanwhile, so the list lacks its successor
            found = [_described(folder / match[0], hour, match) for match in matches]
            return sorted(found, key=lambda file: (file.first, -file.last))


def current(folder: Path) -> list[File]:
    """Each query of the folder is in just one of these."""
    found: list[File] = []
    for file in in_folder(folder):
        if not found or file.last > found[-1].last:
            found.append(file)
    return found


def under(root: Path) -> list[File]:
    """The current files of every hour, of the archive or of what cases keep."""
    return [file for folder in hour_folders(root) for file in current(folder)]


def next_serial(root: Path) -> int:
    return max((file.last + 1 for file in under(root)), default=0)


def kept_by_cases(root: Path, hourly: Iterable[File], since: float | None = None) -> list[File]:
    """Without the copies from a file that is still among the `hourly` ones.

    Hours before `since` are not opened, since cases keep years of them.
    """
    originals = {(file.hour, file.first) for file in hourly}
    first = folder_name(int((since or 0) // HOUR))  # names sort by time, with other times last
    folders = (folder for folder in hour_folders(root / CASES) if folder.name >= first)
    kept = (file for folder in folders for file in current(folder))
    return [file for file in kept if (file.hour, file.first) not in originals]


def delete(file: File) -> None:
    file.path.unlink(missing_ok=True)
    with suppress(OSError):  # it has other files
        file.path.parent.rmdir()


def checksum_of(path: Path) -> int:
    checksum = 0
    with path.open("rb") as stream:
        while chunk := stream.read(_CHUNK):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def check(file: File) -> bool:
    """Returns whether the file is whole, and sets it aside if not. May raise FileNotFoundError."""
    try:
        if checksum_of(file.path) == file.checksum:
            return True
    except FileNotFoundError:
        raise
    except OSError:  # it may be readable later, or by another user
        return False
    with suppress(OSError):
        file.path.rename(file.path.with_suffix(".damaged"))
    return False


def _described(path: Path, hour: int | None, name: re.Match[str]) -> File:
    about = path.lstat()
    return File(path, hour, int(name[1]), int(name[2]), int(name[3], 16), about.st_size, about.st_mtime)


def _names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208 - names, since a path for each would be slow
    except (FileNotFoundError, NotADirectoryError):
        return []
