"""The same made-up queries in every format that `sensor.formats.logs` reads, and ways to read them back."""

import io
import json
import struct
import time
from ipaddress import ip_address

import dns.message

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.formats import logs
from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.tally import Tally

START = 1_700_000_000  # 2023-11-14T22:13:20Z
SERVER = "10.0.0.53"
ZEEK_HEADER = "#separator \\x09\n#fields\tts\tid.orig_h\tid.resp_h\tid.resp_p\tquery\tqtype\n"


def read(data, **options):
    """The queries in bytes or text as one batch, and the tally."""
    tally, stream = Tally(), io.BytesIO(data.encode() if isinstance(data, str) else data)
    return Batch.join(list(logs.read(stream, "in.log", tally, TextOptions(**options)))), tally


def queries(data, **options):
    return list(read(data, **options)[0].to_queries())


def qnames(data, **options):
    return [query.qname for query in queries(data, **options)]


def drain(source, count, seconds=10):
    """Poll a live source until it has given `count` queries, or the time is up."""
    found, deadline = [], time.monotonic() + seconds
    while len(found) < count and time.monotonic() < deadline:
        if batch := source.poll(0.05):
            found += batch.to_queries()
    return found


def control(kind, content_type=b"protobuf:dnstap.Dnstap"):
    body = struct.pack(">I", kind) + (
        struct.pack(">II", 1, len(content_type)) + content_type if content_type else b""
    )
    return struct.pack(">II", 0, len(body)) + body


ACCEPT, BEGIN, STOP, READY, FINISH = control(1), control(2), control(3, None), control(4), control(5, None)


def frame(qname, ts=START, client="10.0.0.1", kind=5, padding=0):
    """A dnstap data frame; kind 5 is CLIENT_QUERY, and 6 its response. `qname` may be a whole DNS message."""
    wire = qname if isinstance(qname, bytes) else dns.message.make_query(qname, "TXT", id=1).to_wire()
    message = b"\x08" + _varint(kind) + (_field(4, ip_address(client).packed) if client else b"")
    message += _field(5, ip_address(SERVER).packed) + b"\x40" + _varint(int(ts))
    message += b"\x4d" + struct.pack("<I", round(ts % 1 * 1e9)) + _field(10 if kind % 2 else 14, wire)
    body = _field(3, bytes(padding)) + _field(14, message) + b"\x78\x01"
    return struct.pack(">I", len(body)) + body


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, data):
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _at(ts, form="%Y-%m-%dT%H:%M:%S+0000"):
    return time.strftime(form, time.gmtime(ts))


def _zeek_json(ts, client, name):
    row = {"ts": ts, "id.orig_h": client, "id.resp_h": SERVER, "id.resp_p": 53, "query": name, "qtype": 16}
    return json.dumps(row)


def _eve(ts, client, name):
    event = {"timestamp": _at(ts), "event_type": "dns", "src_ip": client, "dest_ip": SERVER, "dest_port": 53}
    return json.dumps(event | {"dns": {"type": "request", "queries": [{"rrname": name, "rrtype": "TXT"}]}})


def _windows(ts, client, name):
    labels = "".join(f"({len(label)}){label}" for label in name.split("."))
    fields = f"0294 PACKET  000002DAEC36D650 UDP Rcv {client}   d07e   Q [0001   D   NOERROR] TXT    "
    return f"{_at(ts, '%m/%d/%Y %I:%M:%S %p')} {fields}{labels}(0)\r"


# By format: its header, and the line for a TXT query.
TEXT_FORMATS = {
    "csv": (
        "Export\nts,note,client,qname,qtype\n",
        lambda ts, client, name: f'{ts},"a\nb",{client},{name},TXT',
    ),
    "tsv": ("qname\tqtype\tclient\tts\n", lambda ts, client, name: f"{name}\t16\t{client}\t{_at(ts)}"),
    "zeek": (ZEEK_HEADER, lambda ts, client, name: f"{ts}.000000\t{client}\t{SERVER}\t53\t{name}\t16"),
    "zeek-json": ("", _zeek_json),
    "eve": ("", _eve),
    "bind": (
        "",
        lambda ts, client, name: (
            f"{_at(ts, '%d-%b-%Y %H:%M:%S.000')} client @0x7f {client}#4000 ({name}): "
            f"query: {name} IN TXT +E(0) ({SERVER})"
        ),
    ),
    "unbound": ("", lambda ts, client, name: f"[{ts}] unbound[7:0] info: {client} {name}. TXT IN"),
    "dnsmasq": ("", lambda ts, client, name: f"{_at(ts)} gw dnsmasq[7]: query[TXT] {name} from {client}"),
    "windows": ("DNS Server log file creation at 11/14/2023 1:00:00 PM\r\n\r\n", _windows),
}
FORMATS = [*TEXT_FORMATS, "dnstap"]


def made_up(numbers):
    """(ts, client, name) for each number."""
    return [(START + n, ("10.0.0.1", "2001:db8::1")[n % 2], f"n{n}.Example.com") for n in numbers]


def written(form, rows, header=True):
    if form == "dnstap":
        return BEGIN + b"".join(frame(name, ts, client) for ts, client, name in rows) + STOP
    head, line = TEXT_FORMATS[form]
    return (head * header + "".join(line(*row) + "\n" for row in rows)).encode()
