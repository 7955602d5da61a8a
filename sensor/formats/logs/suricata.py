"""Suricata's EVE log. Each record's shape says which version it is."""

import re

from exfilwatch.sensor.formats.logs import escapes
from exfilwatch.sensor.formats.logs.record import (
    DNS_PORT,
    LogFormat,
    Record,
    json_object,
    json_text,
)
from exfilwatch.sensor.formats.logs.skips import NO_NAME, NOT_A_QUERY, OTHER_PORT, RESPONSE, Damaged, Ignored

OTHER_EVENT = "not a DNS event"


def _read(line: bytes) -> Record:
    if b'"dns"' not in line:  # most of an EVE log, and not worth parsing
        raise Ignored(OTHER_EVENT)
    event = json_object(line)
    dns = event.get("dns")
    if event.get("event_type") != "dns" or not isinstance(dns, dict):
        raise Ignored(OTHER_EVENT)
    if dns.get("type") not in ("query", "request"):
        raise Ignored(RESPONSE)
    if json_text(event.get("dest_port")) not in (DNS_PORT, None):
        raise Ignored(OTHER_PORT)
    if dns.get("opcode", "0") != "0":
        raise Ignored(NOT_A_QUERY)
    queries = dns.get("queries")  # version 3
    question = queries[0] if isinstance(queries, list) and queries else dns
    name = json_text(question.get("rrname")) if isinstance(question, dict) else None
    if name is None:
        raise Damaged(NO_NAME)
    time, client, server = (json_text(event.get(key)) or b"" for key in ("timestamp", "src_ip", "dest_ip"))
    return Record(time, client, escapes.hexadecimal(name), json_text(question.get("rrtype")) or b"", server)


FORMAT = LogFormat(
    "Suricata EVE log",
    re.compile(rb'[{,] ?"event_type" ?:'),
    _read,
    "enable the dns type of eve-log, with requests",
)
