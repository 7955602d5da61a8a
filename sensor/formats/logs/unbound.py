"""Unbound's log. It writes `?` for each odd byte of a name, and the `?` stays."""

import re

from exfilwatch.sensor.formats.logs import escapes
from exfilwatch.sensor.formats.logs.record import MAX_PREFIX, LogFormat, Record, time_in
from exfilwatch.sensor.formats.logs.skips import NOT_A_QUERY, Ignored

_MESSAGE = re.compile(rb"\[\d+:[0-9a-f]+\] (info|query|reply|notice|warning|error|debug): ")
# A reply starts alike, and goes on after the class.
_QUERY = re.compile(rb"([0-9a-f]*[:.][0-9a-f:.]++) (\S+) (\S+) \S+")


def _read(line: bytes) -> Record:
    message = _MESSAGE.search(line, 0, MAX_PREFIX)
    if not message or message[1] not in (b"info", b"query"):
        raise Ignored(NOT_A_QUERY)
    query = _QUERY.fullmatch(line, message.end())
    if not query:
        raise Ignored(NOT_A_QUERY)
    time = time_in(line[: message.start()], "keep the time that Unbound or syslog puts first")
    client, name, qtype = query.groups()
    return Record(time, client, escapes.plain(name), qtype)


FORMAT = LogFormat("Unbound log", _MESSAGE, _read, "set log-queries: yes")
