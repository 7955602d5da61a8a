"""Bytes in, whole lines of bounded length out."""

MAX_LINE = 1 << 20
# Stands in for a line past the limit, so that line numbers stay true.
OVERLONG = b"\0overlong\0"
TOO_LONG = "line longer than 1 MiB"


class LineCutter:
    def __init__(self) -> None:
        self.held = 0  # bytes of the unfinished line
        self._parts: list[bytes] = []

    def cut(self, chunk: bytes) -> bytes:
        """The lines that `chunk`, of at most MAX_LINE bytes, completes. Each ends in a line feed."""
        first, last = chunk.find(b"\n"), chunk.rfind(b"\n")
        if first < 0:
            self._hold(chunk)
            return b""
        self._hold(chunk[:first])
        block = b"".join([*self._parts, memoryview(chunk)[first : last + 1]])
        self.held, self._parts = 0, []
        self._hold(chunk[last + 1 :])
        return block

    def finish(self) -> bytes:
        """The last line, if it has no line feed."""
        return self.cut(b"\n") if self.held else b""

    def _hold(self, part: bytes) -> None:
        self.held += len(part)
        if self.held > MAX_LINE:
            self._parts = [OVERLONG]
        elif part:
            self._parts.append(part)
