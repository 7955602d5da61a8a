"""The log of dnsmasq, and of Pi-hole, which contains it."""

import re

from exfilwatch.sensor.formats.logs import escapes
from exfilwatch.sensor.formats.logs.record import MAX_PREFIX, LogFormat, Record, time_in
from exfilwatch.sensor.formats.logs.skips import NOT_A_QUERY, Ignored

UNPRINTABLE = b"<name unprintable>"

_PROGRAM = re.compile(rb"\b(?:dnsmasq|pihole-FTL)(?:\[\d+\]: |: | \d+ - (?:-|\[[^]]*\]) )")
# Names and answers are logged with their spaces, so they can imitate any of these words. Hence a
# query must come straight after the program's name, and its client is the last on the line.
_QUERY = re.compile(
    rb"(?:(?:UDP|TCP) )?(?:\d+ \S+/\d+ )?"
    rb"(?:query|auth)\[([^]]*)\] (.*) from ([0-9a-fA-F:.#]+)(?: \([\w ]+\))?"
)


def _read(line: bytes) -> Record:
    program = _PROGRAM.search(line, 0, MAX_PREFIX)
    if not program:
        raise Ignored(NOT_A_QUERY)
    query = _QUERY.fullmatch(line, program.end())
    if not query:
        raise Ignored(NOT_A_QUERY)
    time = time_in(line[: program.start()], "have dnsmasq log to a file or to syslog")
    qtype, name, client = query.groups()
    if name == UNPRINTABLE:
        return Record(time, client, None, qtype)
    return Record(time, client, escapes.plain(name), qtype)


FORMAT = LogFormat("dnsmasq log", _PROGRAM, _read, "set log-queries")
