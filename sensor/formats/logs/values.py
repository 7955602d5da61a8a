"""Hosts, query types and labels as text."""

import re
import socket
from functools import lru_cache

import dns.exception
import dns.rdatatype

from exfilwatch.sensor import hosts
from exfilwatch.sensor.batch import BENIGN, EXFIL, UNLABELLED

MISSING = (b"", b"-")
MAX_TYPE = 0xFFFF
MAX_TYPE_TEXT = 16

_WITH_PORT = re.compile(r"\[([0-9a-fA-F:.]+)\](?::\d+)?|(\d+\.\d+\.\d+\.\d+):\d+|([0-9a-fA-F:.]+)#\d+")
_LABELS = {
    **dict.fromkeys(b"exfil exfiltration tunnel attack malicious 1 1.0 true t yes y".split(), EXFIL),
    **dict.fromkeys(b"benign normal legitimate 0 0.0 false f no n".split(), BENIGN),
    **dict.fromkeys(MISSING, UNLABELLED),
}
# Spellings of Zeek, dnsmasq and Windows that dnspython doesn't share.
_TYPES = {b"*": 255, b"ALL": 255, b"ZERO": 0, b"": 0, b"-": 0}
_TYPE_NUMBER = re.compile(rb"(?:TYPE=?)?(\d+)(?:\.0)?")


def host(raw: bytes, aliases: dict[int, str]) -> hosts.Host:
    """A port is dropped, or each query would seem to come from a client of its own."""
    if raw in MISSING:
        return hosts.UNKNOWN
    text = raw.decode(errors="backslashreplace")
    try:  # ten times as fast as the general way
        return 0, hosts.IPV4_MAPPED | int.from_bytes(socket.inet_pton(socket.AF_INET, text))
    except (OSError, ValueError):
        found = _WITH_PORT.fullmatch(text)
        if found:
            text = found[1] or found[2] or found[3]
        return hosts.from_text(text, aliases)


def qtype(raw: bytes) -> int | None:
    """0 if the text is empty, None if it is no type."""
    return _qtype(raw.upper()) if len(raw) <= MAX_TYPE_TEXT else None


def label(raw: bytes) -> int | None:
    return _LABELS.get(raw.lower())


@lru_cache(maxsize=1024)
def _qtype(text: bytes) -> int | None:
    if text in _TYPES:
        return _TYPES[text]
    if number := _TYPE_NUMBER.fullmatch(text):
        return int(number[1]) if int(number[1]) <= MAX_TYPE else None
    try:
        return int(dns.rdatatype.from_text(text.decode("ascii")))
    except (dns.exception.DNSException, ValueError):
        return None
