"""JSON Lines in a file, for a log shipper to follow."""

import os
import ssl
from collections.abc import Sequence
from pathlib import Path

from exfilwatch.appliance.outputs import ecs
from exfilwatch.appliance.outputs.base import Output, SharedSettings
from exfilwatch.appliance.outputs.message import Message

FILE_NAME = "events.jsonl"
ROTATE_AT = 32 << 20  # bytes
OLD_FILES = 3


class FileSettings(SharedSettings):
    file: Path | None = None  # by default, FILE_NAME in the state folder

    def outputs(self, state_folder: Path, tls: ssl.SSLContext) -> dict[str, Output]:
        found = super().outputs(state_folder, tls)
        found["file"] = File(self.file, 0o640) if self.file else File(state_folder / FILE_NAME, 0o600)
        return found


class File:
    """The file is opened for each write, so logrotate may move or empty it at any time, with no signal."""

    at_once = 200
    takes_digests = False  # the file is the whole record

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
