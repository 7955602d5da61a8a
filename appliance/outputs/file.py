"""JSON Lines in a file, for a log shipper to follow."""

import os
import ssl
from collections.abc import Sequence
from pathlib import Path

from exfilwatch.appliance.outputs import ecs
from exfilwatch.appliance.outputs.base import Outcome
from exfilwatch.appliance.outputs.destination import Destination, Kind
from exfilwatch.appliance.outputs.message import Message

FILE_NAME = "events.jsonl"
ROTATE_AT = 32 << 20  # bytes
OLD_FILES = 3
PRIVATE = 0o600  # the mode of the state folder's own file
_SHARED = 0o640  # that of any other, for a shipper in its group


class File:
    """The file is opened for each write, so logrotate may move or empty it at any time, with no signal."""

    at_once = 200
    takes_digests = False  # the file is the whole record
    outcome = Outcome.WRITTEN

    def __init__(self, path: Path, mode: int, rotate_at: int = ROTATE_AT) -> None:
        self._path = path
        self._mode = mode
        self._rotate_at = rotate_at

    def send(self, messages: Sequence[Message]) -> None:
        is_new = not self._path.exists()
        if not is_new and self._path.stat().st_size >= self._rotate_at:
            self._rotate()
            is_new = True
        with open(self._path, "a+b", opener=lambda path, flags: os.open(path, flags, self._mode)) as file:
            if is_new:
                os.fchmod(file.fileno(), self._mode)  # whatever the umask
            size = os.fstat(file.fileno()).st_size
            if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
                file.write(b"\n")  # a full disk or a crash cut the last line, which is sent again
            file.write(b"".join(ecs.to_json(message) + b"\n" for message in messages))
            file.flush()
            os.fsync(file.fileno())

    def _rotate(self) -> None:
        paths = [self._path, *(Path(f"{self._path}.{age + 1}") for age in range(OLD_FILES))]
        for age in reversed(range(OLD_FILES)):
            if paths[age].exists():
                paths[age].replace(paths[age + 1])


def _open(destination: Destination, tls: ssl.SSLContext) -> File:
    assert destination.path
    return File(destination.path, _SHARED)


KIND = Kind(["path"], [], _open)
