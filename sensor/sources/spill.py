"""Batches set aside on disk, so that any number of files can be merged with few of them open."""

import pickle  # safe here: the file has no name, and only this process ever writes to it
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.errors import InputError


class Spill:
    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._size = 0

    def through(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """Write all the batches now, and read each back when it is asked for."""
        start = self._size
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 - see close
            self._file.seek(start)
            for batch in batches:
                pickle.dump(batch, self._file)
            self._file.flush()
        except OSError as error:
            raise InputError(f"cannot write a temporary file to merge files in: {error.strerror}") from None
        self._size = self._file.tell()
        return _read_back(self._file, start, self._size)

    def close(self) -> None:
        if self._file:
            with suppress(OSError):  # a full disk, which `through` has reported
                self._file.close()


def _read_back(file: IO[bytes], at: int, end: int) -> Iterator[Batch]:
    while at < end:
        file.seek(at)
        batch = pickle.load(file)
        at = file.tell()
        yield batch
