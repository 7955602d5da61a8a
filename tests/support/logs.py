"""The same made-up queries in every format that `sensor.formats.logs` reads, and ways to read them back."""

import functools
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


def _json(**paths):
    """Each keyword is a path, with __ for nesting. {ts}, {client} and {name} are filled in."""

    def line(ts, client, name, indent=None):
        record = {}
        for path, value in paths.items():
            *keys, last = path.replace("AT_", "@").split("__")
            inner = functools.reduce(lambda outer, key: outer.setdefault(key, {}), keys, record)
            fills = {"ts": _at(ts, "%Y-%m-%dT%H:%M:%SZ"), "local": _at(ts, "%Y-%m-%d %H:%M:%S.000")}
            inner[last] = value.format(client=client, name=name, **fills) if isinstance(value, str) else value
        return json.dumps(record, indent=indent)

    return line


def _event(provider, number, ts, computer, **data):
    fields = "".join(f"<Data Name='{key}'>{value}</Data>" for key, value in data.items())
    return (
        "<Event xmlns='http://schemas.microsoft.com/win/2004/08/events/event'><System>"
        f"<Provider Name='{provider}'/><EventID>{number}</EventID><TimeCreated SystemTime='{_at(ts)}'/>"
        f"<Computer>{computer}</Computer></System>\n<EventData>{fields}</EventData></Event>"
    )


def _coredns(ts, client, name):
    return f'[INFO] [{client}]:4000 - 7 "TXT IN {name}. udp 40 false 512" NOERROR qr,rd,ra 90 0.01s'


_ROUTE_53 = _json(query_timestamp="{ts}", srcaddr="{client}", query_name="{name}.", query_type="TXT")
_AZURE = _json(
    time="{ts}", properties__SourceIp="{client}", properties__QueryName="{name}.", properties__QueryType="TXT"
)

# The same for the formats of clouds, endpoints and SIEMs, and for the ways in which they are wrapped.
VENDOR_FORMATS = {
    "route53": ("", _ROUTE_53),
    "pretty": ("", functools.partial(_ROUTE_53, indent=2)),
    "array": ("[\n", lambda *row: _ROUTE_53(*row) + ","),
    "google": (
        "",
        _json(
            timestamp="{ts}",
            jsonPayload__sourceIP="{client}",
            jsonPayload__queryName="{name}.",
            jsonPayload__queryType="TXT",
        ),
    ),
    "azure": ("", _AZURE),
    "azure-records": ('{"records": [', lambda *row: _AZURE(*row) + ","),
    "azure-legacy": (
        "",
        _json(
            time="{ts}",
            properties__msg="DNS Request: [{client}]:4000 - 7 TXT IN {name}. "
            "udp 40 false 512 NOERROR qr 90 0.01s",
        ),
    ),
    "cloudflare": ("", _json(Datetime="{ts}", SrcIP="{client}", QueryName="{name}", QueryType=16)),
    "umbrella": (
        "",
        lambda ts, client, name: (
            f'"{_at(ts, "%Y-%m-%d %H:%M:%S")}","a","a,b","{client}","192.0.2.9",'
            f'"Allowed","16 (TXT)","NOERROR","{name}.","","Networks"'
        ),
    ),
    "asim": (
        '"TimeGenerated [UTC]",EventType,EventSubType,SrcIpAddr,DnsQuery,DnsQueryType\n',
        lambda ts, client, name: (
            f'"{_at(ts, "%m/%d/%Y, %I:%M:%S.000 %p")}",Query,request,"{client}","{name}",16'
        ),
    ),
    "sysmon": (
        "",
        _json(EventID=22, UtcTime="{local}", Hostname="{client}", QueryName="{name}", Image="C:\\a.exe"),
    ),
    "sysmon-xml": (
        "<?xml version='1.0'?>\n<Events>",
        lambda ts, client, name: _event(
            "Microsoft-Windows-Sysmon", 22, ts, client, UtcTime=_at(ts), QueryName=name
        ),
    ),
    "analytical": (
        "",
        _json(EventID=256, EventTime="{ts}", Source="{client}", QNAME="{name}.", QTYPE="16", XID="7"),
    ),
    "analytical-xml": (
        "",
        lambda ts, client, name: _event(
            "Microsoft-Windows-DNSServer", 257, ts, "dc", Destination=client, QNAME=name, QTYPE=16
        ),
    ),
    "ecs": (
        "",
        _json(
            AT_timestamp="{ts}",
            source__ip="{client}",
            dns__question__name="{name}",
            dns__question__type="TXT",
        ),
    ),
    "ocsf": (
        "",
        _json(
            time="{ts}",
            activity_id=6,
            src_endpoint__ip="{client}",
            query__hostname="{name}",
            query__type="TXT",
        ),
    ),
    "splunk": (
        "",
        _json(
            preview=False,
            result___time="{ts}",
            result__src="{client}",
            result__query="{name}",
            result__record_type="TXT",
        ),
    ),
    "splunk-csv": (
        '"_time","DNS.src","DNS.query","DNS.record_type"\n',
        lambda ts, client, name: f'"{_at(ts)}","{client}","{name}",TXT',
    ),
    "splunk-raw": (
        "",
        lambda *row: json.dumps({"result": {"_raw": TEXT_FORMATS["dnsmasq"][1](*row), "_time": _at(row[0])}}),
    ),
    "wrapped-zeek": ("", lambda *row: f'{{"dns": {_zeek_json(*row)}}}'),
    "json-lines": ("", _json(ts="{ts}", client="{client}", qname="{name}", qtype=16)),
    "coredns-cri": ("", lambda *row: f"{_at(row[0])} stdout F {_coredns(*row)}"),
    "coredns-docker": ("", lambda *row: json.dumps({"log": _coredns(*row) + "\n", "time": _at(row[0])})),
    "adguard": ("", _json(T="{ts}", IP="{client}", QH="{name}", QT="TXT")),
    "infoblox": (
        "",
        lambda ts, client, name: (
            f"{_at(ts, '%d-%b-%Y %H:%M:%S.000')} client {client}#4000: UDP: "
            f"query: {name} IN TXT response: NOERROR +"
        ),
    ),
}
FORMATS = [*TEXT_FORMATS, "dnstap"]


def made_up(numbers):
    """(ts, client, name) for each number."""
    return [(START + n, ("10.0.0.1", "2001:db8::1")[n % 2], f"n{n}.Example.com") for n in numbers]


def written(form, rows, header=True):
    if form == "dnstap":
        return BEGIN + b"".join(frame(name, ts, client) for ts, client, name in rows) + STOP
    head, line = (TEXT_FORMATS | VENDOR_FORMATS)[form]
    return (head * header + "".join(line(*row) + "\n" for row in rows)).encode()
