"""How long the console's pages take, with 100,000 cases stored and the sensor under load.

The traffic is simulated, and is appended to a followed log. The stored cases are copies of one that
the pipeline opened, with other domains, clients, sizes and times. Each page is fetched in turn.
"""

import random
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import httpx
import traffic
from measuring import Report, generated, warm_up
from serving import Served, served

from exfilwatch.appliance.store import blobs, cases, labels, schema, users
from exfilwatch.detector.cases.case import SEVERITIES, Case
from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.batch import Batch, Query

CASES = 100_000
LABELS = 500
RATE = 50_000
SECONDS = 40
TARGET = 0.2  # seconds, for 95% of each page's fetches
_AT_ONCE = 2000  # cases in a transaction
_CHUNK = 1000  # lines in a write
_IDLE_FETCHES = 5
_BUSY_CLIENT = "10.0.0.53"  # in every second case, as a forwarder would be
_LARGEST = f"{0:012x}"  # the one case with as much evidence as a case can have

PAGES = {
    "Queue": "/",
    "Queue, page 20": "/?offset=950",
    "Queue, all": "/?view=all",
    "Queue, labelled exfil": "/?view=exfil",
    "Queue, closed": "/?view=closed",
    "Search that few match": "/?view=all&q=leak4321",
    "Search that all match": "/?q=leak",
    "Search that 1% match": "/?q=leak43",
    "Search with no match on this tab": "/?view=benign&q=leak",
    "Filter by domain": "/?view=all&domain=leak4321.com",
    "Filter by a client in half of the cases": f"/?client={_BUSY_CLIENT}",
    "Filter by time": f"/?until={time.strftime('%Y-%m-%d', time.gmtime(traffic.START - 6 * 86_400))}",
    "Case, with 512 kept queries": f"/cases/{_LARGEST}",
    "Its preview": f"/parts/preview/{_LARGEST}",
    "What an allow-list entry covers": "/parts/allow?entry=leak4321.com",
    "Drift": "/drift",
    "Models": "/models",
    "Health": "/health",
    "Allow-list": "/allow-list",
    "Blocks": "/blocks",
    "Users": "/users",
    "Audit log": "/audit",
}


def _real_case() -> tuple[Case, list[Evidence]]:
    rng = random.Random(0)
    pipeline = Pipeline(Model.load())
    queries = (
        Query(traffic.START + at, f"10.9.0.{at % 32}", f"{rng.randbytes(28).hex()}.leak.com")
        for at in range(1000)
    )
    list(pipeline.run([Batch.from_queries(queries)]))
    (case,) = pipeline.cases.all()
    return case, pipeline.cases.evidence_of(case.id)


def _copies(case: Case) -> Iterator[Case]:
    rng = random.Random(1)
    for number in range(CASES):
        last = traffic.START - rng.uniform(0, 7 * 86_400)
        clients = [f"10.1.{rng.randrange(20)}.{rng.randrange(250)}", *[_BUSY_CLIENT] * (number % 2)]
        yield replace(
            case,
            id=f"{number:012x}",
            state="closed" if number % 10 == 9 else "open",
            severity=rng.choice(SEVERITIES),
            domains=[f"leak{number}.com"],
            clients=clients,
            bytes=rng.randrange(10**6),
            first=last - 1000,
            opened=last - 990,
            last=last,
        )


def fill(service: Served) -> None:
    """In bulk, since `cases.save` would take minutes."""
    case, evidence = _real_case()
    copies = _copies(case)
    record = {"timeline": [], "evidence": blobs.pack_evidence(evidence[:1])}
    largest = replace(next(copies), clients=case.clients)
    while some := list(islice(copies, _AT_ONCE)):
        rows = [
            vars(one) | {"severity": SEVERITIES.index(one.severity), "details": vars(one)} for one in some
        ]
        parties = [
            {"case_id": one.id, "role": role, "name": name}
            for one in some
            for role, names in (("domain", one.domains), ("client", one.clients))
            for name in names
        ]
        with service.database.writing() as connection:
            connection.execute(schema.cases.insert(), rows)
            connection.execute(schema.case_parties.insert(), parties)
            connection.execute(schema.case_records.insert(), [record | {"case_id": one.id} for one in some])
    with service.database.writing() as connection:
        cases.save(connection, largest, evidence)
        for number in range(1, LABELS + 1):
            labels.add(connection, f"{number * 100:012x}", "exfil", "analyst")


def _append(source: Path, log: Path) -> None:
    began = time.monotonic()
    with source.open("rb") as lines, log.open("ab", buffering=0) as file:
        for number, chunk in enumerate(iter(lambda: b"".join(islice(lines, _CHUNK)), b"")):
            time.sleep(max(began + number * _CHUNK / RATE - time.monotonic(), 0))
            file.write(chunk)


def _signed_in(service: Served) -> httpx.Client:
    with service.database.writing() as connection:
        users.add(connection, "admin", "admin", "admin")
        path = users.link_path(users.new_pass(connection, "admin"))
    client = httpx.Client(base_url=service.status().url, trust_env=False, timeout=60)
    client.get(path)
    return client


def _round(client: httpx.Client, times: dict[str, list[float]]) -> None:
    for name, path in PAGES.items():
        began = time.perf_counter()
        client.get(path).raise_for_status()
        times.setdefault(name, []).append(time.perf_counter() - began)


def _cpu_seconds(client: httpx.Client, service: Served, path: str) -> float:
    """Of one fetch, before the load begins. Other work on the machine changes this least."""
    began = service.cpu_seconds()
    for _ in range(_IDLE_FETCHES):
        client.get(path).raise_for_status()
    return (service.cpu_seconds() - began) / _IDLE_FETCHES


def main() -> None:
    warm_up(".csv")
    source = generated("network", RATE * SECONDS, ".csv")
    times = dict[str, list[float]]()
    with tempfile.NamedTemporaryFile(suffix=".csv") as log, served(f'follow = ["{log.name}"]') as service:
        fill(service)
        client = _signed_in(service)
        writer = threading.Thread(target=_append, args=(source, Path(log.name)))
        costs = {name: _cpu_seconds(client, service, path) for name, path in PAGES.items()}
        writer.start()
        service.wait(lambda: service.scored() > RATE)
        before = service.status()
        cpu = service.cpu_seconds()
        while writer.is_alive():
            _round(client, times)
        after = service.status()
        cpu = service.cpu_seconds() - cpu
    report = Report(f"Console, {CASES:,} cases: median, 95th percentile")
    seconds = after.written - before.written
    for name, taken in times.items():
        slow = statistics.quantiles(taken, n=20, method="inclusive")[-1]
        figure = f"{statistics.median(taken) * 1000:.0f} ms, {slow * 1000:.0f} ms"
        figure += f"; {costs[name] * 1000:.0f} ms of CPU"
        report.check(name, figure, f"{TARGET * 1000:.0f} ms", slow < TARGET)
    rate = (after.counts["scored"] - before.counts["scored"]) / seconds
    report.check(
        "Scored meanwhile", f"{rate:,.0f} queries a second", f"{RATE:,} offered", rate >= 0.95 * RATE
    )
    report.note("Cost of both", f"{cpu / seconds:.2f} cores; {len(times['Queue'])} fetches of each page")
    report.finish()


if __name__ == "__main__":
    main()
