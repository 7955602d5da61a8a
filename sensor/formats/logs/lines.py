"""Bytes in, whole lines of bounded length out."""

from collections.abc import Iterator

MAX_LINE = 1 << 20  # bytes
# Stands in for a line past the limit, so that line numbers stay true.
OVERLONG = b"\0overlong\0"
TOO_LONG = "line longer than 1 MiB"


class LineCutter:
    def __init__(self) -> None:
        self.pending = 0  # bytes of the unfinished line
        self._parts: list[bytes] = []

    def cut(self, chunk: bytes) -> bytes:
        """The lines that `chunk` completes. Each ends in a line feed."""
        first = chunk.find(b"\n")
        last = chunk.rfind(b"\n")
        if first < 0:
            self._hold(chunk)
            return b""
        self._hold(chunk[:first])
        block = b"".join([*self._parts, *_bounded(chunk, first, last)])
        self.pending = 0
        self._parts = []
        self._hold(chunk[last + 1 :])
        return block

    def finish(self) -> bytes:
        """The last line, if it has no line feed."""
        return self.cut(b"\n") if self.pending else b""

    def held(self) -> bytes:
        """The unfinished line."""
        return b"".join(self._parts)

    def _hold(self, part: bytes) -> None:
        self.pending += len(part)
        if self.pending > MAX_LINE:
            self._parts = [OVERLONG]
        elif part:
            self._parts.append(part)


def _bounded(chunk: bytes, first: int, last: int) -> Iterator[bytes | memoryview]:
    """The bytes from one line feed to another, both included, with OVERLONG for each line past the limit."""
    view = memoryview(chunk)
    at = first
    while at < last:
        end = chunk.rfind(b"\n", at + 1, at + MAX_LINE + 2)
        if end < 0:
            yield b"\n" + OVERLONG
            end = chunk.index(b"\n", at + 1)
        else:
            yield view[at:end]
        at = end
    yield b"\n"
