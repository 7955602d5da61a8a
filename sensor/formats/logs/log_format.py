"""A format as data: which of a log's fields plays which role, and which records are a client's queries."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from exfilwatch.sensor.formats.logs.cells.columns import UNSET
from exfilwatch.sensor.formats.logs.meanings import escapes
from exfilwatch.sensor.formats.logs.skips import NOT_A_QUERY, OTHER_PORT

REQUIRED = ("ts", "client", "qname")


class Filter(NamedTuple):
    """Skips the records whose cell is among the values, or those whose cell is not."""

    role: str
    values: frozenset[bytes]
    skips_matches: bool
    reason: str


def only(role: str, *values: bytes, reason: str = NOT_A_QUERY) -> Filter:
    """A record that lacks the field passes too."""
    return Filter(role, frozenset([*values, UNSET, b""]), False, reason)


def needs(role: str, reason: str) -> Filter:
    return Filter(role, frozenset([UNSET]), True, reason)


PORT_53 = only("server_port", b"53", b"53.0", reason=OTHER_PORT)  # not NetBIOS, mDNS or LLMNR


class Responses(NamedTuple):
    """How a log with separate records for queries and responses pairs them."""

    kinds: tuple[bytes, ...]  # the cells of the role `kind` that mark a response
    key: tuple[str, ...]  # the roles in which a response equals its query
    count_alone: bool = True  # whether a response with no query record stands for the query


@dataclass(frozen=True)
class LogFormat:
    """Give `fields` for JSON and tables, or `pattern` for lines of text.

    The roles that reach a batch are ts, client, qname, qtype, server, rcode, answers (their data, between
    commas), message (a whole response), process and label. Filters and `Responses` may use any others.
    """

    title: str
    # By role, the names of its field, best first and between bars. A dot may stand for nesting.
    fields: Mapping[str, str] = field(default_factory=dict)
    # Its groups are named by role. The empty group `words` is where the program's own words begin.
    pattern: re.Pattern[bytes] | None = None
    mark: re.Pattern[bytes] | None = None  # found in this format's lines, with a query or without
    word: bytes = b""  # a line without it is skipped unread, as `other`
    aside: bytes = b""  # in JSON, the word doesn't count straight after this
    other: str = NOT_A_QUERY
    filters: tuple[Filter, ...] = ()
    responses: Responses | None = None
    convert: Mapping[str, Callable[[bytes], bytes]] = field(default_factory=dict)  # a cell, by role
    # For a name that has a backslash or is invalid as it stands. None if names follow RFC 1035 strictly.
    spelling: Callable[[bytes], bytes] | None = escapes.lenient
    withheld: bytes = b""  # stands in the log for a name that it doesn't show
    is_utc: bool = False  # whether times that name no zone are UTC, whatever the user's setting
    hint: str = "it has no record of a client's query"
    time_hint: str = "export each record with its time"

    def names(self, role: str) -> list[str]:
        return self.fields[role].split("|") if role in self.fields else []
