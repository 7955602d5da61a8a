"""The query logs of cloud resolvers."""

import re

from exfilwatch.sensor.formats.logs.catalog.resolvers import COREDNS_QUERY
from exfilwatch.sensor.formats.logs.log_format import LogFormat
from exfilwatch.sensor.formats.logs.meanings import answers
from exfilwatch.sensor.formats.logs.text_reader import line_pattern

ROUTE_53 = LogFormat(
    "Route 53 Resolver log",
    {
        "ts": "query_timestamp",
        "client": "srcaddr",
        "qname": "query_name",
        "qtype": "query_type",
        "rcode": "rcode",
        "answers": "answers.Rdata",
    },
)

# A query to a public zone may have no address. Its client is then the kind of source, such as `internet`.
GOOGLE = LogFormat(
    "Google Cloud DNS log",
    {
        "ts": "timestamp",
        "client": "jsonPayload.sourceIP|resource.labels.source_type",
        "qname": "jsonPayload.queryName",
        "qtype": "jsonPayload.queryType",
        "rcode": "jsonPayload.responseCode",
        "answers": "jsonPayload.structuredRdata.rvalue|jsonPayload.rdata",
    },
    # Each record of rdata is a line of name, TTL, class, type and data, with tabs between them.
    convert={"answers": answers.data_by(rb"(?:(?:[^\\]*+\\t){4})?+((?:[^\\]|\\[^n])++)(?:\\n)?")},
)

AZURE = LogFormat(
    "Azure Firewall log",
    {
        "ts": "time|TimeGenerated|TimeGenerated [UTC]",
        "client": "properties.SourceIp|SourceIp",
        "qname": "properties.QueryName|QueryName",
        "qtype": "properties.QueryType|QueryType",
        "rcode": "properties.ResponseCode|ResponseCode",
    },
    mark=re.compile(rb'"category": ?"(?:AZFW|AzureFirewall)'),
    is_utc=True,
    hint="turn on the DNS proxy, and its category of logs",
)

AZURE_LEGACY = LogFormat(
    "Azure Firewall DNS proxy log",
    pattern=line_pattern(b"D", rb"DNS Request: ", COREDNS_QUERY),
    mark=re.compile(rb"DNS Request: "),
    is_utc=True,
)

CLOUDFLARE = LogFormat(
    "Cloudflare Gateway log",
    {
        "ts": "Datetime",
        "client": "SrcIP",
        "qname": "QueryName",
        "qtype": "QueryType|QueryTypeName",
        "rcode": "RCode",
        "answers": "ResolvedIPs",
    },
)

# Umbrella writes no header, and each version of its log adds columns at the end.
UMBRELLA_HEADER = b"time,identity,identities,internal,external,action,type,rcode,domain,..."
UMBRELLA_ROW = re.compile(
    rb' ?"\d{4}-\d\d-\d\d [\d:]{8}"(?:,"(?:[^"]|"")*+"){4},"[A-Za-z]+","(?:\d+ \(\w+\)|Other)",'
)
UMBRELLA = LogFormat(
    "Cisco Umbrella log",
    {"ts": "time", "client": "internal|external", "qname": "domain", "qtype": "type", "rcode": "rcode"},
    is_utc=True,
)
