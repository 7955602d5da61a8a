"""The logs of Windows. Its events come as JSON from a shipper, or as XML."""

import binascii
import re

from exfilwatch.sensor.formats.logs.log_format import LogFormat, Responses, only
from exfilwatch.sensor.formats.logs.meanings import answers, escapes

_PACKET = rb" [0-9A-F]{3,8} ++PACKET ++(?:[0-9A-F]++ ++)?(?:UDP|TCP) ++(?P<direction>Snd|Rcv) "
_LENGTH = re.compile(rb"\((\d\d?)\)")


def _from_counted(text: bytes) -> bytes:
    """The name (3)www(7)example(0). Lengths decide, since a label may itself hold "(3)"."""
    labels = []
    at = 0
    while length := _LENGTH.match(text, at):
        size = int(length[1])
        if size == 0:
            break
        at = length.end() + size
        labels.append(text[length.end() : at])
    if text[at:] == b"(0)":
        return escapes.from_labels(labels)
    if not text.endswith(b"(0)"):
        return text + b".."  # cut off, so it must not pass for a name
    # Lengths are wrong in a log that was anonymised, or saved in another encoding.
    return escapes.from_labels([label for label in _LENGTH.split(text)[::2] if label])


DEBUG_LOG = LogFormat(
    "Windows DNS debug log",
    pattern=re.compile(
        rb"(?>(?P<ts>.{0,256}?)(?P<words>)" + _PACKET + rb")"
        rb"(?: *+(?P<client>\S++) ++(?P<id>[0-9a-fA-F]{4}) ++(?=(?P<kind>.))(?:R ++)?(?P<opcode>[QNU?]) ++"
        rb"\[[^]]{0,64}?(?P<rcode>\w{0,16}+)\] ++(?:(?P<qtype>\w++) ++)?(?P<qname>\(.*))?",
        re.DOTALL,
    ),
    mark=re.compile(_PACKET + rb"|^DNS Server log file creation"),
    filters=(only("direction", b"Rcv"), only("opcode", b"Q")),
    responses=Responses((b"R",), key=("client", "id", "qname"), count_alone=False),
    convert={"qname": _from_counted},
    spelling=None,
    hint="have it log incoming requests",
)


def _event_data(*names: str) -> str:
    """Where NXLog, Winlogbeat and evtx_dump put an event's own fields."""
    places = ("", "winlog.event_data.", "EventData.")
    return "|".join(place + name for name in names for place in places)


def _from_hexadecimal(cell: bytes) -> bytes:
    try:
        return binascii.a2b_hex(cell.removeprefix(b"0x"))
    except binascii.Error:
        return b""


SYSMON = LogFormat(
    "Sysmon log",
    {
        "ts": _event_data("UtcTime"),
        "client": "Computer|Hostname|winlog.computer_name|System.Computer",
        "qname": _event_data("QueryName"),
        "rcode": _event_data("QueryStatus"),
        "answers": _event_data("QueryResults"),
        "process": _event_data("Image"),
    },
    mark=re.compile(rb"Microsoft-Windows-Sysmon"),
    convert={"answers": answers.data_by(rb"(?:type: +\d+ |::ffff:)?+([^;]+)")},
    spelling=escapes.plain,
    is_utc=True,
    hint="have Sysmon log DnsQuery, which is event 22",
)

# Event 256 is a client's query. 257 and 258 are the server's responses, whose client is the destination.
ANALYTICAL = LogFormat(
    "Windows DNS analytical log",
    {
        "ts": "EventTime|@timestamp|TimeCreated",
        "client": _event_data("Source", "Destination"),
        "server": _event_data("InterfaceIP"),
        "qname": _event_data("QNAME"),
        "qtype": _event_data("QTYPE"),
        "kind": "EventID|event.code|winlog.event_id",
        "id": _event_data("XID"),
        "rcode": _event_data("RCODE"),
        "message": _event_data("PacketData"),
    },
    mark=re.compile(rb"Microsoft-Windows-DNSServer"),
    filters=(only("kind", b"256", b"257", b"258"),),
    responses=Responses((b"257", b"258"), key=("client", "id", "qname")),
    convert={"message": _from_hexadecimal},
    hint="turn on the analytical log, whose event 256 is a query",
)
