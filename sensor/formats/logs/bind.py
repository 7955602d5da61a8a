"""BIND's query log."""

import re

from exfilwatch.sensor.formats.logs.record import MAX_PREFIX, LogFormat, Record, time_in
from exfilwatch.sensor.formats.logs.skips import NOT_A_QUERY, Ignored

_CLIENT = re.compile(rb"\bclient (?:@\w+ )?([0-9a-fA-F:.]+)(?:%\w+)?#\d+")
# BIND escapes spaces in names, so no name can pass for the words around it.
_QUERY = re.compile(
    rb"(?:/key \S+)?(?: \(\S+\))?: (?:view [^:]+: )?query: (\S+) \S+ (\S+)"
    rb"(?: [+-]\S*)?(?: \(([0-9a-fA-F:.]+))?"
)


def _read(line: bytes) -> Record:
    client = _CLIENT.search(line, 0, MAX_PREFIX)
    if not client:
        raise Ignored(NOT_A_QUERY)
    query = _QUERY.match(line, client.end())
    if not query:
        raise Ignored(NOT_A_QUERY)
    time = time_in(line[: client.start()], "set print-time yes in BIND's channel")
    name, qtype, server = query.groups(b"")
    return Record(time, client[1], name, qtype, server)


FORMAT = LogFormat(
    "BIND log",
    re.compile(_CLIENT.pattern + rb"|\bnamed\[\d+\]: "),
    _read,
    "turn on the category queries, or run rndc querylog on",
)
