"""Where the archive stood at a checkpoint."""

from typing import Any, NamedTuple

Span = tuple[int, int]  # serials: the first, and the one after the last


class Mark(NamedTuple):
    serial: int = 0  # of the next query
    spans: tuple[Span, ...] = ()  # earlier queries that a log may yet bring again

    @classmethod
    def from_json(cls, saved: Any) -> "Mark":
        """None is what a checkpoint from before the first archive has."""
        if saved is None:
            return cls()
        serial, spans = saved
        return cls(serial, tuple((start, end) for start, end in spans))
