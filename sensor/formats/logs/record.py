"""What the log formats have in common: a line gives a record, or a reason why not."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from exfilwatch.sensor.formats.logs.skips import NO_TIME, Damaged

DNS_PORT = b"53"
SAVED_ENCODING = "latin-1"  # carries any bytes through the JSON of a saved position
BAD_JSON = "not a JSON object"
MAX_PREFIX = 256  # bytes of a line that may come before the program's own words

_TIME = re.compile(
    rb"^\[?(\d{9,10}(?:\.\d+)?)\]? "  # Unbound; journalctl -o short-unix
    rb"|(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
    rb"|\d\d-[A-Za-z]{3}-\d{4} \d\d:\d\d:\d\d(?:\.\d+)?"  # BIND
    rb"|[A-Z][a-z]{2} +\d\d?(?: \d{4})? \d\d:\d\d:\d\d(?:\.\d+)?(?: \d{4}(?= ))?)"  # syslog
)
_DECODER = json.JSONDecoder(parse_float=lambda text: text.removesuffix(".0"), parse_int=str, strict=False)


class Record(NamedTuple):
    """One query, in the log's own words."""

    time: bytes
    client: bytes
    name: bytes | None  # in the text form of RFC 1035; None where the log withheld it
    qtype: bytes
    server: bytes = b""


class FormatState(Protocol):
    """What a format has learnt from earlier lines. It is saved with a followed file's position."""

    key: str  # in the saved position

    def save(self) -> bytes:
        """Empty if nothing has been learnt."""

    def restore(self, saved: bytes) -> None:
        """Take back what `save` gave, unless that was empty."""


class LogFormat(NamedTuple):
    title: str
    mark: re.Pattern[bytes]  # found in lines of this format, with a query or without
    read: Callable[[bytes], Record]  # raises Ignored or Damaged
    hint: str  # for a log with no queries
    state: FormatState | None = None


def time_in(prefix: bytes, remedy: str) -> bytes:
    """The first time in what syslog or the program wrote before the message."""
    if found := _TIME.search(prefix, 0, MAX_PREFIX):
        return found[1] or found[2]
    raise Damaged(f"{NO_TIME}: {remedy}")


def json_object(line: bytes) -> dict[str, Any]:
    """The object that a line holds, perhaps behind a syslog prefix. Numbers stay text."""
    try:
        found: dict[str, Any] = _DECODER.decode(line[line.index(b"{") :].decode(errors="surrogateescape"))
    except (ValueError, RecursionError):
        raise Damaged(BAD_JSON, line) from None
    return found


def json_text(value: object) -> bytes | None:
    """A string or number as bytes; None for anything else."""
    if not isinstance(value, str):
        return None
    try:
        return value.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # half of a surrogate pair, written as \ud800
        return value.encode(errors="surrogatepass")
