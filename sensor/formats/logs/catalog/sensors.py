"""The logs of network sensors."""

import re
from dataclasses import replace

from exfilwatch.sensor.formats.logs.log_format import PORT_53, LogFormat, Responses, needs, only
from exfilwatch.sensor.formats.logs.meanings import escapes
from exfilwatch.sensor.formats.logs.skips import NO_NAME, RESPONSE

OTHER_EVENT = "not a DNS event"

_QUERY_OPCODE = only("opcode", b"0", b"0.0")  # pandas writes whole numbers with a point

ZEEK_JSON = LogFormat(
    "Zeek JSON log",
    {
        "ts": "ts",
        "client": "id.orig_h|id_orig_h|orig_h",
        "server": "id.resp_h|id_resp_h",
        "server_port": "id.resp_p|id_resp_p",
        "qname": "query",
        "qtype": "qtype|qtype_name",
        "opcode": "opcode",
        "rcode": "rcode",
        "answers": "answers",
        "awaited": "rejected",
    },
    mark=re.compile(rb'[{,] *"(?:id[._])?orig_h" ?:'),
    other=NO_NAME,
    # Zeek takes the name from a response too, but the type only from a query.
    filters=(PORT_53, needs("qname", NO_NAME), needs("qtype", RESPONSE), _QUERY_OPCODE),
    spelling=escapes.hexadecimal,
    hint="give Zeek's dns.log, from a sensor that sees queries to port 53",
)

ZEEK_TSV = replace(ZEEK_JSON, title="Zeek log", mark=re.compile(rb"^#separator "))

# Version 3 moved the question into the list `queries`.
EVE = LogFormat(
    "Suricata EVE log",
    {
        "ts": "timestamp",
        "client": "src_ip",
        "server": "dest_ip",
        "server_port": "dest_port",
        "qname": "dns.queries.rrname|dns.rrname",
        "qtype": "dns.queries.rrtype|dns.rrtype",
        "event": "event_type",
        "kind": "dns.type",
        "opcode": "dns.opcode",
        "flow": "flow_id",
        "id": "dns.id",
        "rcode": "dns.rcode",
        "answers": "dns.answers.rdata|dns.rdata",
    },
    mark=re.compile(rb'[{,] *"event_type" ?:'),
    word=b'"dns"',
    aside=b'"app_proto":',  # as in the flow event that follows nearly every query
    other=OTHER_EVENT,
    filters=(only("event", b"dns", reason=OTHER_EVENT), PORT_53, _QUERY_OPCODE),
    # Versions differ in which side a response calls its source, so a response alone names no client.
    responses=Responses((b"answer", b"response"), key=("flow", "id"), count_alone=False),
    spelling=escapes.hexadecimal,
    hint="enable the dns type of eve-log, with requests",
)
