"""The logs that `logs.py` replays, each made once.

They hold the simulated network's queries, with all the fields and further lines that the servers write.
EVE has a request, a response and a flow for each query, as Suricata 7 (version 2) and 8 (version 3) log them.
"""

import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from measuring import FOLDER, generated

SERVER = "10.0.0.53"
TYPES = {1: "A", 5: "CNAME", 12: "PTR", 15: "MX", 16: "TXT", 28: "AAAA", 33: "SRV", 65: "HTTPS"}
ZEEK_FIELDS = [
    "ts",
    "uid",
    "id.orig_h",
    "id.orig_p",
    "id.resp_h",
    "id.resp_p",
    "proto",
    "trans_id",
    "rtt",
    "query",
    "qclass",
    "qclass_name",
    "qtype",
    "qtype_name",
    "rcode",
    "rcode_name",
    "AA",
    "TC",
    "RD",
    "RA",
    "Z",
    "answers",
    "TTLs",
    "rejected",
]
EVE_ANSWERED = '"flags":"8180","qr":true,"rd":true,"ra":true,"opcode":0'

_ESCAPE = re.compile(r"\\(?:\d{3}|.)")  # of an odd byte in a name, which each log would spell its own way


class Query(NamedTuple):
    serial: int  # scrambled, so that no processor predicts what follows from it
    ts: float
    client: str
    name: str
    qtype: int

    @property
    def port(self) -> int:
        return 1024 + self.serial % 64_000

    @property
    def type_name(self) -> str:
        return TYPES.get(self.qtype, f"TYPE{self.qtype}")

    @property
    def answers(self) -> list[str]:
        """One to three addresses, and for half of the names an alias before them."""
        addresses = [f"192.0.2.{(self.serial >> shift) % 255}" for shift in range(1 + self.serial % 3)]
        return [f"{self.name}.edgekey.net", *addresses] if len(self.name) % 2 else addresses


def zeek_json(query: Query) -> str:
    answers = query.answers
    data = '","'.join(answers)
    return (
        f'{{"ts":{query.ts},"uid":"C{query.serial:017x}",'
        f'"id.orig_h":"{query.client}","id.orig_p":{query.port},'
        f'"id.resp_h":"{SERVER}","id.resp_p":53,"proto":"udp","trans_id":{query.serial % 65_536},'
        f'"rtt":{query.serial % 9973 / 2**20},"query":"{query.name}","qclass":1,"qclass_name":"C_INTERNET",'
        f'"qtype":{query.qtype},"qtype_name":"{query.type_name}","rcode":0,"rcode_name":"NOERROR",'
        f'"AA":false,"TC":false,"RD":true,"RA":true,"Z":0,"answers":["{data}"],'
        f'"TTLs":[{",".join(["300.0"] * len(answers))}],"rejected":false}}'
    )


def zeek_tsv(query: Query) -> str:
    answers = query.answers
    data = ",".join(answers)
    lifetimes = ",".join(["300.000000"] * len(answers))
    return (
        f"{query.ts:.6f}\tC{query.serial:017x}\t{query.client}\t{query.port}\t{SERVER}\t53\tudp\t"
        f"{query.serial % 65_536}\t{query.serial % 9973 / 2**20:.6f}\t{query.name}\t1\tC_INTERNET\t"
        f"{query.qtype}\t{query.type_name}\t0\tNOERROR\tF\tF\tT\tT\t0\t{data}\t{lifetimes}\tF"
    )


def eve_2(query: Query) -> str:
    serial = f'"id":{query.serial % 65_536}'
    question = f'"rrname":"{query.name}","rrtype":"{query.type_name}"'
    request = f'"version":2,"type":"query",{serial},{question},"tx_id":0,"opcode":0'
    response = f'"version":2,"type":"answer",{serial},{EVE_ANSWERED},{question},"rcode":"NOERROR"'
    return _eve_events(query, request, response)


def eve_3(query: Query) -> str:
    serial = f'"id":{query.serial % 65_536}'
    rest = f'"rcode":"NOERROR","queries":[{{"rrname":"{query.name}","rrtype":"{query.type_name}"}}]'
    request = f'"version":3,"type":"request","tx_id":0,{serial},"flags":"100","rd":true,"opcode":0,{rest}'
    response = f'"version":3,"type":"response","tx_id":1,{serial},{EVE_ANSWERED},{rest}'
    return _eve_events(query, request, response)


def _eve_events(query: Query, request: str, response: str) -> str:
    when = time.strftime(f"%Y-%m-%dT%H:%M:%S.{int(query.ts % 1 * 1e6):06}+0000", time.gmtime(query.ts))
    start = f'"timestamp":"{when}","flow_id":{query.serial * 524_287},"in_iface":"eth0"'
    ends = f'"src_ip":"{query.client}","src_port":{query.port},"dest_ip":"{SERVER}","dest_port":53'
    dns = f'{start},"event_type":"dns",{ends},"proto":"UDP","pkt_src":"wire/pcap"'
    flow = (
        f'"pkts_toserver":1,"pkts_toclient":1,"bytes_toserver":{60 + len(query.name)},'
        f'"bytes_toclient":{90 + query.serial % 99},"start":"{when}","end":"{when}",'
        '"age":0,"state":"established","reason":"timeout","alerted":false'
    )
    return (
        f'{{{dns},"dns":{{{request}}}}}\n'
        f'{{{dns},"dns":{{{response},{_eve_answers(query)}}}}}\n'
        f'{{{start},"event_type":"flow",{ends},"proto":"UDP","app_proto":"dns","flow":{{{flow}}}}}'
    )


def _eve_answers(query: Query) -> str:
    """Suricata writes them twice: one by one, and grouped by type."""
    records = []
    by_type: dict[str, list[str]] = {}
    for data in query.answers:
        kind = "A" if data[-1].isdigit() else "CNAME"
        records.append(f'{{"rrname":"{query.name}","rrtype":"{kind}","ttl":300,"rdata":"{data}"}}')
        by_type.setdefault(kind, []).append(f'"{data}"')
    groups = ",".join(f'"{kind}":[{",".join(data)}]' for kind, data in by_type.items())
    return f'"answers":[{",".join(records)}],"grouped":{{{groups}}}'


def bind(query: Query) -> str:
    when = time.strftime(f"%d-%b-%Y %H:%M:%S.{int(query.ts % 1 * 1e3):03}", time.gmtime(query.ts))
    asker = f"client @0x7f8e198e5098 {query.client}#{query.port} ({query.name})"
    return f"{when} queries: info: {asker}: query: {query.name} IN {query.type_name} +E(0) ({SERVER})"


def dnsmasq(query: Query) -> str:
    prefix = time.strftime("%b %e %H:%M:%S dnsmasq[812]:", time.gmtime(query.ts))
    messages = [
        f"query[{query.type_name}] {query.name} from {query.client}",
        f"forwarded {query.name} to {SERVER}",
        *(f"reply {query.name} is {answer}" for answer in query.answers),
    ]
    return "\n".join(f"{prefix} {message}" for message in messages)


def simulated(line: Callable[[Query], str], queries: int, header: str = "") -> Path:
    """Made once, and read through so that it is in the page cache."""
    path = FOLDER / f"{line.__name__}-{queries}.log"
    if not path.exists():
        table = generated("network", queries, ".tsv")
        with path.with_suffix(".part").open("w") as log:
            log.write(header)
            log.writelines(line(query) + "\n" for query in _queries_in(table))
        path.with_suffix(".part").rename(path)
    with path.open("rb") as file:
        while file.read(1 << 20):
            pass
    return path


def _queries_in(table: Path) -> Iterator[Query]:
    with table.open() as lines:
        next(lines)
        for number, line in enumerate(lines):
            ts, client, name, qtype, _ = line.split("\t")
            yield Query(hash((number, 0)) % 2**32, float(ts), client, _ESCAPE.sub("x", name), int(qtype))


LOGS: dict[str, Callable[[int], Path]] = {
    "Zeek JSON": lambda queries: simulated(zeek_json, queries),
    "Zeek TSV": lambda queries: simulated(zeek_tsv, queries, "\t".join(["#fields", *ZEEK_FIELDS]) + "\n"),
    "EVE version 2": lambda queries: simulated(eve_2, queries),
    "EVE version 3": lambda queries: simulated(eve_3, queries),
    "BIND": lambda queries: simulated(bind, queries),
    "dnsmasq": lambda queries: simulated(dnsmasq, queries),
}
