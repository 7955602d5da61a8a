"""Recovered data, and all that may be said about it."""

from dataclasses import dataclass, field
from enum import StrEnum

SHOWN_CHARACTERS = 4000  # of escaped text, unless the caller asks for another length
_CUT = "[...]"
_ESCAPES = {byte: f"\\x{byte:02x}" for byte in range(256) if not 0x20 <= byte < 0x7F} | {
    ord("\\"): "\\\\",
    ord("\n"): "\n",
    ord("\r"): "\\r",
    ord("\t"): "\\t",
}


class Kind(StrEnum):
    """What a payload is, the most urgent first."""

    PRIVATE_KEY = "private key"
    CREDENTIALS = "credentials"
    DOCUMENT = "document"
    ARCHIVE = "archive"
    IMAGE = "image"
    PROGRAM = "program"
    TEXT = "text"
    COMPRESSED = "compressed packets"
    ENCRYPTED = "encrypted"
    UNKNOWN = "unknown"


class Tool(StrEnum):
    DNSCAT2 = "dnscat2"
    IODINE = "iodine"
    DNS2TCP = "dns2tcp"


class Doubt(StrEnum):
    """Why a payload is partial or a guess. The words are fixed, so they hold no content."""

    GAPS = "some sequence numbers are missing"
    UNFINISHED = "the end is missing"
    LIMIT = "the case has more names than are read"
    UNNUMBERED = "the names have no sequence numbers, so they are in order of arrival, without repeats"
    UNRECOGNISED = "the bytes are of no known format, so the decoding may be wrong"
    MIXED = "only a part is text"
    DAMAGED = "the file's own checksums fail"
    RESENT = "encryption hides which packets were sent twice, so the size may be too large"


_PARTIAL = {Doubt.GAPS, Doubt.UNFINISHED, Doubt.LIMIT}


@dataclass(frozen=True)
class Payload:
    data: bytes = field(repr=False)  # kept out of logs and tracebacks
    kind: Kind
    extension: str  # from a fixed list, without a dot
    encoding: str  # outermost first: "hex, then Base64"
    tool: Tool | None = None
    doubts: tuple[Doubt, ...] = ()
    client: str = ""
    first: float = 0.0  # the time of its first query

    @property
    def partial(self) -> bool:
        return any(doubt in _PARTIAL for doubt in self.doubts)

    @property
    def guess(self) -> bool:
        return any(doubt not in _PARTIAL for doubt in self.doubts)

    @property
    def description(self) -> str:
        """Kind and size only, for events, logs and reports: "private key, 399 bytes"."""
        if not self.data:
            return "no data"
        unit = "byte" if len(self.data) == 1 else "bytes"
        return f"{self.kind}, {len(self.data):,} {unit}"

    def escaped(self, length: int = SHOWN_CHARACTERS) -> str:
        """At most `length` characters of printable ASCII and line feeds. HTML must still escape them."""
        text = self.data[: length + 1].decode("latin-1").translate(_ESCAPES)
        if len(text) <= length:
            return text
        kept = text[: max(0, length - len(_CUT))]
        return (kept + _CUT)[:length]
