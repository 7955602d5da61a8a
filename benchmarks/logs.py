"""Queries a second that `exfilwatch replay` reads and scores from each kind of log, on one core.

Time is the user's CPU time, which other work on the machine changes least. Start-up is included.
Each log has the fields and the other lines of a real one: EVE has an answer for each request, and
dnsmasq two more lines for each query.
"""

import argparse
import json
import re
import resource
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from measuring import EXFILWATCH, FOLDER, SMALL, Command, Report, generated, require, run

TARGET = 250_000  # queries a second
QUERIES = 2_000_000
SERVER = "10.0.0.53"
ANSWER = "192.0.2.1"

_ESCAPE = re.compile(r"\\(?:\d{3}|.)")  # of an odd byte in a name, which each log would spell its own way


def zeek_row(number: int, ts: float, client: str, name: str) -> dict[str, object]:
    return {
        "ts": ts,
        "uid": f"C{number:017x}",
        "id.orig_h": client,
        "id.orig_p": port_of(number),
        "id.resp_h": SERVER,
        "id.resp_p": 53,
        "proto": "udp",
        "trans_id": number % 65_536,
        "rtt": 0.00087,
        "query": name,
        "qclass": 1,
        "qclass_name": "C_INTERNET",
        "qtype": 1,
        "qtype_name": "A",
        "rcode": 0,
        "rcode_name": "NOERROR",
        "AA": False,
        "TC": False,
        "RD": True,
        "RA": True,
        "Z": 0,
        "answers": [ANSWER],
        "TTLs": [300.0],
        "rejected": False,
    }


def zeek_json(number: int, ts: float, client: str, name: str) -> str:
    return compact(zeek_row(number, ts, client, name))


def zeek_tsv(number: int, ts: float, client: str, name: str) -> str:
    row = zeek_row(number, ts, client, name) | {"answers": ANSWER, "TTLs": "300.000000"}
    line = "\t".join(str(value)[0] if isinstance(value, bool) else str(value) for value in row.values())
    return line if number else "\t".join(["#fields", *row]) + "\n" + line


def eve(number: int, ts: float, client: str, name: str) -> str:
    event = {
        "timestamp": time.strftime(f"%Y-%m-%dT%H:%M:%S.{int(ts % 1 * 1e6):06}+0000", time.gmtime(ts)),
        "flow_id": 10**15 + number,
        "event_type": "dns",
        "src_ip": client,
        "src_port": port_of(number),
        "dest_ip": SERVER,
        "dest_port": 53,
        "proto": "UDP",
    }
    question = {"rrname": name, "rrtype": "A"}
    request = {"type": "query", "id": number % 65_536, **question, "tx_id": 0, "opcode": 0}
    answers = [question | {"ttl": 300, "rdata": ANSWER}]
    answer = request | {"type": "answer", "flags": "8180", "rcode": "NOERROR", "answers": answers}
    return compact(event | {"dns": request}) + "\n" + compact(event | {"dns": answer})


def bind(number: int, ts: float, client: str, name: str) -> str:
    when = time.strftime(f"%d-%b-%Y %H:%M:%S.{int(ts % 1 * 1e3):03}", time.gmtime(ts))
    asker = f"client @0x7f8e198e5098 {client}#{port_of(number)} ({name})"
    return f"{when} queries: info: {asker}: query: {name} IN A +E(0) ({SERVER})"


def dnsmasq(number: int, ts: float, client: str, name: str) -> str:
    prefix = time.strftime("%b %e %H:%M:%S dnsmasq[812]:", time.gmtime(ts))
    messages = f"query[A] {name} from {client}", f"forwarded {name} to {SERVER}", f"reply {name} is {ANSWER}"
    return "\n".join(f"{prefix} {message}" for message in messages)


LOGS: dict[str, Callable[[int, float, str, str], str]] = {
    "Zeek JSON": zeek_json,
    "Zeek TSV": zeek_tsv,
    "EVE": eve,
    "BIND": bind,
    "dnsmasq": dnsmasq,
}


def port_of(number: int) -> int:
    return 1024 + number * 7919 % 64_000


def compact(record: object) -> str:
    return json.dumps(record, separators=(",", ":"))


def queries_in(table: Path) -> Iterator[tuple[int, float, str, str]]:
    with table.open() as lines:
        headings = next(lines).rstrip().split("\t")
        for number, line in enumerate(lines):
            row = dict(zip(headings, line.rstrip("\n").split("\t"), strict=True))
            yield number, float(row["ts"]), row["client"], _ESCAPE.sub("x", row["qname"])


def log_of(title: str, queries: int) -> Path:
    """The simulated network's queries as this kind of log, made once."""
    path = FOLDER / f"{title.lower().replace(' ', '-')}-{queries}.log"
    if not path.exists():
        table = generated("network", queries, ".tsv")
        with path.with_suffix(".part").open("w") as log:
            log.writelines(LOGS[title](*query) + "\n" for query in queries_in(table))
        path.with_suffix(".part").rename(path)
    return path


def rate(command: Command, queries: int) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    done = run(command)
    if command[0] == EXFILWATCH:
        done.cases(queries)
    return queries / (resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=QUERIES)
    queries = parser.parse_args().queries
    require("jq")
    for title in ("Zeek JSON", "BIND"):  # between them, they compile every kernel
        run([EXFILWATCH, "replay", log_of(title, 20 * SMALL)])
    report = Report(f"Logs, {queries:,} simulated queries, one core")
    table = generated("network", queries, ".tsv")
    report.note("The plain table", f"{rate([EXFILWATCH, 'replay', table], queries):,.0f} queries/s")
    for title in LOGS:
        path = log_of(title, queries)
        ours = rate([EXFILWATCH, "replay", path], queries)
        if title == "Zeek JSON":
            theirs = rate(["jq", "-r", ".query", path], queries)
            report.check(title, f"{ours:,.0f} queries/s", f"above jq's {theirs:,.0f}", ours > theirs)
        else:
            report.check(title, f"{ours:,.0f} queries/s", f"at least {TARGET:,}", ours >= TARGET)
    report.finish()


if __name__ == "__main__":
    main()
