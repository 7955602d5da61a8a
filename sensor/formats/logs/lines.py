"""Bytes in, whole lines of bounded length out."""

MAX_LINE = 1 << 20  # bytes
# Stands in for a line past the limit, so that line numbers stay true.
OVERLONG = b"\0overlong\0"
TOO_LONG = "line longer than 1 MiB"


class LineCutter:
    def __init__(self) -> None:
        self.pending = 0  # bytes of the unfinished line
        self._parts: list[bytes] = []

    def cut(self, chunk: bytes) -> bytes:
        """The lines that `chunk`, of at most MAX_LINE bytes, completes. Each ends in a line feed."""
        first = chunk.find(b"\n")
        last = chunk.rfind(b"\n")
        if first < 0:
            self._hold(chunk)
            return b""
        self._hold(chunk[:first])
        block = b"".join([*self._parts, memoryview(chunk)[first : last + 1]])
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
