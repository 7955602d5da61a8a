"""The query logs of resolvers."""

import binascii
import re

from exfilwatch.sensor.formats.logs.log_format import LogFormat, Responses
from exfilwatch.sensor.formats.logs.meanings import answers, escapes
from exfilwatch.sensor.formats.logs.text_reader import line_pattern

_BIND_CLIENT = rb"\bclient (?:@\w++ )?+(?P<client>[0-9a-fA-F:.]++)(?:%\w++)?+#(?P<port>\d++)"

# BIND escapes spaces in names, so no name can pass for the words around it. Infoblox adds response lines.
BIND = LogFormat(
    "BIND log",
    pattern=line_pattern(
        b"c",
        _BIND_CLIENT,
        rb"(?:/key [^ ]+)?(?: \([^ ]+\))?:? (?:view [^:]++: )?+(?:(?:UDP|TCP): )?+"
        rb"query: (?P<qname>[^ ]++) [^ ]++ (?P<qtype>[^ ]++)"
        rb"(?: (?P<kind>response): (?P<rcode>[^ ]++)(?: [+-][^ ]*+)?(?P<answers>.*)"
        rb"|(?: [+-][^ ]*+)?(?: \((?P<server>[0-9a-fA-F:.]++))?)",
    ),
    mark=re.compile(_BIND_CLIENT + rb"|\bnamed\[\d+\]: "),
    responses=Responses((b"response",), key=("client", "port", "qname")),
    convert={"answers": answers.data_by(rb" IN [^ ]+ ([^;]*)")},
    spelling=None,
    hint="turn on the category queries, or run rndc querylog on",
    time_hint="set print-time yes in BIND's channel",
)

_UNBOUND_MESSAGE = rb"\[\d++:[0-9a-f]++\] (?=(?:info|query|reply|notice|warning|error|debug): )"

# Unbound writes `?` for each odd byte of a name, and the `?` stays. A reply goes on after the class.
UNBOUND = LogFormat(
    "Unbound log",
    pattern=line_pattern(
        rb"\[",
        _UNBOUND_MESSAGE,
        rb"(?:info|query|reply): (?P<client>[0-9a-f]*+[:.][0-9a-f:.]++) (?P<qname>[^ ]++) (?P<qtype>[^ ]++) "
        rb"[^ ]++(?:\Z|(?P<kind> )(?P<rcode>[A-Z]++) )",
    ),
    mark=re.compile(_UNBOUND_MESSAGE),
    responses=Responses((b" ",), key=("client", "qname", "qtype"), count_alone=False),
    spelling=escapes.unbound,
    hint="set log-queries: yes",
    time_hint="keep the time that Unbound or syslog puts first",
)

_DNSMASQ_PROGRAM = rb"\b(?:dnsmasq|pihole-FTL)(?:\[\d++\]: |: | (?:\d++|-) - (?:-|(?:\[[^]]*+\])++) )"

# Names and answers are logged with their spaces, so they can imitate any of these words. Hence a
# query must come straight after the program's name, and its client is the last on the line.
DNSMASQ = LogFormat(
    "dnsmasq log",
    pattern=line_pattern(
        b"dp",
        _DNSMASQ_PROGRAM,
        rb"(?:(?:UDP|TCP) )?+(?:\d++ [^ ]++ )?+(?:query|auth)\[(?P<qtype>[^]]*+)\] "
        rb"(?P<qname>.*) from (?P<client>[0-9a-fA-F:.#]++)(?: \([\w ]++\))?\Z",
    ),
    mark=re.compile(_DNSMASQ_PROGRAM),
    word=b" from ",
    spelling=escapes.plain,
    withheld=b"<name unprintable>",
    hint="set log-queries",
    time_hint="have dnsmasq log to a file or to syslog",
)

# The line of CoreDNS's log plugin, which Azure Firewall writes too, but without the quotes.
COREDNS_QUERY = (
    rb'(?P<client>[^ ]++) [^ ]++ \d++ "?(?P<qtype>[^ ]++) [^ ]++ (?P<qname>(?:[^ \\]++|\\.)++) '
    rb"(?:udp|tcp) \d++ \w++ [^ ]++ (?P<rcode>[^ ]++)"
)

COREDNS = LogFormat(
    "CoreDNS log",
    pattern=line_pattern(rb"\[I", rb"\[?INFO\] ", COREDNS_QUERY),
    mark=re.compile(rb'\[INFO\] (?:\S+ - \d+ "|plugin/)|\bCoreDNS-\d'),
    hint="add the plugin log to the Corefile",
    time_hint="CoreDNS writes none, so use kubectl logs --timestamps, or follow the log as it is written",
)


def _from_base64(cell: bytes) -> bytes:
    try:
        return binascii.a2b_base64(cell)
    except binascii.Error:
        return b""


ADGUARD = LogFormat(
    "AdGuard Home log",
    {"ts": "T", "client": "IP", "qname": "QH", "qtype": "QT", "message": "Answer"},
    convert={"message": _from_base64},
)
