"""The live source that a path names."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.sources import pihole
from exfilwatch.sensor.sources.arrivals import FolderFollower
from exfilwatch.sensor.sources.base import Source
from exfilwatch.sensor.sources.files import SQLITE, STANDARD_INPUT
from exfilwatch.sensor.sources.follow import Follower
from exfilwatch.sensor.sources.pipe import Pipe


def open_path(path: Path, options: TextOptions, position: dict[str, Any] | None) -> Source:
    """A path at which there is nothing yet is taken for a log, or for a database if it ends in .db."""
    with suppress(OSError):  # the follower says what is wrong with the path
        if path == STANDARD_INPUT or path.is_fifo():
            return Pipe(path, options)
        if path.is_dir():
            return FolderFollower(path, options, position)
        if _is_database(path):
            return pihole.Database(path, position)
    return Follower(path, options, position)


def _is_database(path: Path) -> bool:
    if not path.is_file():
        return path.suffix == ".db"
    with path.open("rb") as file:
        return file.read(len(SQLITE)) == SQLITE
