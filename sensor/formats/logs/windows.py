"""The debug log of Windows DNS Server."""

import re

from exfilwatch.sensor.formats.logs.record import MAX_PREFIX, LogFormat, Record
from exfilwatch.sensor.formats.logs.skips import BAD_NAME, NOT_A_QUERY, RESPONSE, Damaged, Ignored

_PACKET = re.compile(rb" [0-9A-F]{3,8} +PACKET +(?:[0-9A-F]+ +)?(?:UDP|TCP) +(Snd|Rcv) ")
_FIELDS = re.compile(rb" *+(\S+) +[0-9a-fA-F]{4} +(R +)?([QNU?]) +\[[^]]*\] ++(?:(\w+) +)?(\(.*)")
_LENGTH = re.compile(rb"\((\d\d?)\)")
_SPECIAL = re.compile(rb"[.\\]")


def _read(line: bytes) -> Record:
    packet = _PACKET.search(line, 0, MAX_PREFIX)
    if not packet:
        raise Ignored(NOT_A_QUERY)
    fields = _FIELDS.match(line, packet.end())
    if not fields:
        raise Damaged("unreadable PACKET line", line[packet.end() :])
    client, response_flag, opcode, qtype, counted_name = fields.groups(b"")
    if response_flag:
        raise Ignored(RESPONSE)
    if packet[1] != b"Rcv" or opcode != b"Q":
        raise Ignored(NOT_A_QUERY)
    labels = [_SPECIAL.sub(rb"\\\g<0>", label) for label in _labels(counted_name)]
    name = b".".join(labels) or b"."
    return Record(line[: packet.start()], client, name, qtype)


def _labels(text: bytes) -> list[bytes]:
    """The labels of (3)www(7)example(0). Lengths decide, since a label may itself hold "(3)"."""
    labels = []
    at = 0
    while length := _LENGTH.match(text, at):
        size = int(length[1])
        if size == 0:
            break
        at = length.end() + size
        labels.append(text[length.end() : at])
    if text[at:] == b"(0)":
        return labels
    if not text.endswith(b"(0)"):
        raise Damaged(BAD_NAME, text)
    # Lengths are wrong in a log that was anonymised, or saved in another encoding.
    return [label for label in _LENGTH.split(text)[::2] if label]


FORMAT = LogFormat(
    "Windows DNS debug log",
    re.compile(_PACKET.pattern + rb"|^DNS Server log file creation"),
    _read,
    "have it log incoming requests",
)
