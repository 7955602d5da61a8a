"""The schemas into which SIEMs put any DNS log, and exfilwatch's own table."""

import re

from exfilwatch.sensor.formats.logs.log_format import PORT_53, LogFormat, Responses, only

PLAIN = LogFormat(
    "table",
    {
        "ts": "ts|timestamp|datetime|time|_time",
        "client": "client|client_ip|src_ip|source_ip|src",
        "qname": "qname|query_name|query|DNS.query|domain",
        "qtype": "qtype|query_type",
        "label": "label",
        "server": "server|server_ip",
        "rcode": "rcode",
        "process": "process",
    },
    spelling=None,
    hint="it has a header and no rows",
)

ECS = LogFormat(
    "ECS log",
    {
        "ts": "@timestamp",
        "client": "source.ip|client.ip|host.name",
        "server": "destination.ip|server.ip",
        "server_port": "destination.port",
        "qname": "dns.question.name",
        "qtype": "dns.question.type",
        "kind": "dns.type",
        "id": "dns.id",
        "rcode": "dns.response_code|sysmon.dns.status",
        "answers": "dns.answers.data",
        "process": "process.executable|process.name",
    },
    mark=re.compile(rb'"ecs(?:": *\{ *"|\.)version"'),
    filters=(PORT_53,),
    responses=Responses((b"answer",), key=("client", "id", "qname")),
)

# Activity 1 is a query, 2 a response, and 6 both in one record.
OCSF = LogFormat(
    "OCSF log",
    {
        "ts": "time",
        "client": "src_endpoint.ip|src_endpoint.hostname|device.hostname",
        "server": "dst_endpoint.ip",
        "server_port": "dst_endpoint.port",
        "qname": "query.hostname",
        "qtype": "query.type",
        "kind": "activity_id",
        "id": "query.packet_uid",
        "rcode": "rcode_id|rcode",
        "answers": "answers.rdata",
        "process": "actor.process.file.path|actor.process.name",
    },
    mark=re.compile(rb'"class_uid":'),
    filters=(PORT_53,),
    responses=Responses((b"2", b"6"), key=("client", "id", "qname")),
)

ASIM = LogFormat(
    "Sentinel ASIM log",
    {
        "ts": "TimeGenerated|TimeGenerated [UTC]",
        "client": "SrcIpAddr|SrcHostname",
        "server": "DstIpAddr",
        "qname": "DnsQuery",
        "qtype": "DnsQueryType|DnsQueryTypeName",
        "event": "EventType",
        "kind": "EventSubType",
        "rcode": "DnsResponseCode|EventResultDetails",
        "process": "SrcProcessName",
    },
    filters=(only("event", b"Query", b"lookup"),),
    responses=Responses((b"response",), key=("client", "qname", "qtype")),
    is_utc=True,
)

# The Network Resolution data model, with or without its prefix.
SPLUNK = LogFormat(
    "Splunk export",
    {
        "ts": "_time",
        "client": "src|src_ip|DNS.src",
        "server": "dest|dest_ip|DNS.dest",
        "qname": "query|DNS.query",
        "qtype": "record_type|DNS.record_type|query_type",
        "kind": "message_type|DNS.message_type",
        "rcode": "reply_code_id|reply_code|DNS.reply_code",
        "answers": "answer|DNS.answer",
    },
    responses=Responses((b"Response", b"RESPONSE", b"response"), key=("client", "qname")),
)
