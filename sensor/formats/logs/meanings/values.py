"""Hosts, processes, query types, response codes and labels as text."""

import re
import socket
from functools import lru_cache

import dns.exception
import dns.rcode
import dns.rdatatype

from exfilwatch.sensor import hosts
from exfilwatch.sensor.batch import BENIGN, EXFIL, NOT_SHOWN, UNANSWERED, UNLABELLED

MISSING = (b"", b"-")
MAX_TYPE = 0xFFFF
MAX_TYPE_TEXT = 16

_WITH_PORT = re.compile(r"\[([0-9a-fA-F:.]+)\](?::\d+)?|(\d+\.\d+\.\d+\.\d+):\d+|([0-9a-fA-F:.]+)#\d+")
_LABELS = {
    **dict.fromkeys(b"exfil exfiltration tunnel attack malicious 1 1.0 true t yes y".split(), EXFIL),
    **dict.fromkeys(b"benign normal legitimate 0 0.0 false f no n".split(), BENIGN),
    **dict.fromkeys(MISSING, UNLABELLED),
}
# Spellings of Zeek, dnsmasq, Windows and Umbrella that dnspython doesn't share.
_TYPES = {b"*": 255, b"ALL": 255, b"ZERO": 0, b"OTHER": 0, b"": 0, b"-": 0}
_TYPE_NUMBER = re.compile(rb"(?:TYPE=?)?(\d+)(?:\.0| \(\w+\))?")
_MAX_RCODE = 23  # the highest that is assigned
_WINDOWS_RCODES = 9000  # which Windows adds to a response code
# What Sysmon writes where there was no error or no response, and ECS's words for Sysmon's numbers.
_RCODES = {
    **dict.fromkeys([b"9501", b"SUCCESS", b"DNS_INFO_NO_RECORDS", b"NO ERROR"], dns.rcode.NOERROR),
    **dict.fromkeys([b"1460", b"ERROR_TIMEOUT"], UNANSWERED),
    b"DNS_ERROR_RCODE_NAME_ERROR": dns.rcode.NXDOMAIN,
    b"DNS_ERROR_RCODE_SERVER_FAILURE": dns.rcode.SERVFAIL,
    **{name.encode(): code for name, code in dns.rcode.Rcode.__members__.items()},
    **{b"%d" % code: code for code in range(_MAX_RCODE + 1)},
    **{b"%d" % (_WINDOWS_RCODES + code): code for code in range(1, _MAX_RCODE + 1)},
}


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


def rcode(raw: bytes) -> int:
    return int(_RCODES.get(raw.upper().removesuffix(b".0"), NOT_SHOWN))


def process(raw: bytes, aliases: dict[int, str]) -> int:
    """The alias of a program's path, or 0. Of a long path the end is kept, which names the program."""
    if raw in MISSING:
        return 0
    text = raw[-4 * hosts.MAX_ALIAS :].decode(errors="backslashreplace")
    alias = "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)[-hosts.MAX_ALIAS :]
    number = hosts.alias_number(alias)
    aliases[number] = alias
    return number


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
