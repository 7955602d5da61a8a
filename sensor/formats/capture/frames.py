"""Where packets lie in a buffer, and the buffer that moves along a capture."""

from io import BufferedIOBase

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.formats.dns_message import Bytes
from exfilwatch.sensor.kernels.compile import checked_kernel

Table = NDArray[np.void]

FRAME = np.dtype([("ts", "f8"), ("start", "i8"), ("end", "i8"), ("link", "i8")])
MAX_FRAMES = 1 << 15  # in one table

CHUNK = 4 << 20  # bytes read at once
MAX_RECORD = 16 << 20  # a packet or a pcapng block; a longer one is taken for damage

# Why a walk over the records of a buffer stopped.
FULL, NEEDS_MORE, CORRUPT, HEADER_BLOCK = range(4)


class Damaged(Exception):
    """The capture cannot be followed any further."""


class Window:
    """The bytes of a stream that have arrived and are not yet used."""

    def __init__(self, stream: BufferedIOBase) -> None:
        self._stream = stream
        self._buffer = np.empty(MAX_RECORD + CHUNK, np.uint8)  # pages never touched cost nothing
        self._start = 0
        self._end = 0
        self.position = 0  # of `data` in the stream

    @property
    def data(self) -> Bytes:
        """Valid until the next read."""
        return self._buffer[self._start : self._end]

    def advance(self, count: int) -> None:
        self._start += count
        self.position += count

    def fill(self, count: int) -> None:
        while len(self.data) < count and self._read():
            pass

    def resume(self, stop: int) -> bool:
        """Deal with what stopped a walk. False at a clean end of the capture."""
        if stop == CORRUPT:
            raise Damaged(f"the capture is corrupt at byte {self.position:,}")
        if stop != NEEDS_MORE or self._read():
            return True
        if len(self.data):
            raise Damaged(f"the capture is cut off in the middle of a packet, at byte {self.position:,}")
        return False

    def _read(self) -> bool:
        if self._start:
            left = len(self.data)
            self._buffer[:left] = self.data
            self._start = 0
            self._end = left
        count = self._stream.readinto1(self._buffer[self._end : self._end + CHUNK].data)
        self._end += count
        return count > 0


@checked_kernel
def u32(data: Bytes, at: int, big_endian: bool) -> int:
    word = data[at:]  # constant indexes let the compiler check once, and load once
    first = int(word[0])
    second = int(word[1])
    third = int(word[2])
    fourth = int(word[3])
    if big_endian:
        return ((first * 256 + second) * 256 + third) * 256 + fourth
    return ((fourth * 256 + third) * 256 + second) * 256 + first
