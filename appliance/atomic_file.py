"""Writing a file so that a failure leaves what was there."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from exfilwatch.sensor.errors import InputError


@contextmanager
def replacing(path: Path, inputs: Sequence[Path] = (), mode: int = 0o600) -> Iterator[BinaryIO]:
    """A file that takes the path's place, whole, if the block ends well. Refuses to replace an input.

    What is computed from traffic is private to its user unless `mode` says otherwise.
    """
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path}: is also an input, and would be overwritten")
    try:
        if path.exists() and not path.is_file():  # a pipe or /dev/stdout
            with path.open("wb") as file:
                yield file
        else:
            yield from _beside(path.resolve(), mode)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _beside(path: Path, mode: int) -> Iterator[BinaryIO]:
    handle, temporary = tempfile.mkstemp(prefix=f".{path.name}.", suffix=".part", dir=path.parent)
    try:
        with os.fdopen(handle, "wb") as file:
            yield file
            file.flush()
            os.fsync(handle)
        Path(temporary).chmod(mode)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)
