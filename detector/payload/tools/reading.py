"""What a tool's reader returns."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from exfilwatch.detector.payload.payload import Kind, Payload, Tool
from exfilwatch.detector.payload.transfers import Name


class Reading(NamedTuple):
    payloads: list[Payload]
    others: Sequence[Name]

    @classmethod
    def of(
        cls, tool: Tool, encoding: str, payloads: list[Payload], names: Sequence[Name], own: Collection[bytes]
    ) -> "Reading":
        """`own` holds the text of each name that is the tool's."""
        if not own:
            return cls([], names)
        first = next(name.ts for name in names if name.text in own)
        empty = Payload(b"", Kind.UNKNOWN, "bin", encoding, tool, first=first)
        sent = [payload for payload in payloads if payload.data]
        return cls(sent or [empty], [name for name in names if name.text not in own])
