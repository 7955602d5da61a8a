"""The files of a folder, and of all folders below it."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from exfilwatch.sensor.errors import InputError

MAX_FILES = 20_000
LEFT_OUT = "file with no DNS queries"


def files_in(folder: Path) -> dict[Path, os.stat_result]:
    """Each file once, however many links lead to it. Names that start with a dot are passed over.

    Raises InputError if a folder can't be listed, or past MAX_FILES.
    """
    found: dict[Path, os.stat_result] = {}
    seen: set[tuple[int, int]] = set()
    waiting = [folder]
    while waiting:
        path = waiting.pop()
        try:
            with suppress(FileNotFoundError):  # removed since it was listed, or a broken link
                status = path.stat()
                if (status.st_dev, status.st_ino) in seen:
                    continue
                seen.add((status.st_dev, status.st_ino))
                if stat.S_ISDIR(status.st_mode):
                    entries = (entry for entry in path.iterdir() if not entry.name.startswith("."))
                    waiting += sorted(entries, reverse=True)
                elif stat.S_ISREG(status.st_mode):
                    found[path] = status
        except OSError as error:
            raise InputError(f"{ascii(str(path))[1:-1]}: {str(error.strerror).lower()}") from None
        if len(found) > MAX_FILES:
            raise InputError(f"{folder}: more than {MAX_FILES:,} files: give a folder below it")
    return found
