"""A fleet's sensor, worker and hub, each alone on one core, beside `replay`. docs/fleet.md has the method."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from measuring import EXFILWATCH, QUERIES, Report, Run, generated, replay, run, warm_up
from nats.aio.client import Client
from nats.js.api import StreamState

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from exfilwatch.appliance.fleet.transport import heartbeats, streams
from exfilwatch.appliance.fleet.transport.link import Link, jetstream
from support.fleet import Fleet, fleet_in, link_settings
from support.fleet_servers import postgres_server
from support.service import PATIENCE

LEAST_OF_REPLAY = 0.5
PARTITIONS = 8
SMALL = 100_000  # queries, to fill the compile cache

_CORES = sorted(os.sched_getaffinity(0))


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float


class Measured(NamedTuple):
    sensor: Run
    worker: Cost
    hub: Cost
    nats_seconds: float  # of CPU, on all three nodes
    sent: int  # bytes, as are the next two
    reported: int
    checkpoints: int
    worker_megabytes: float
    saving_seconds: float  # that the worker takes to stop, which is to save every partition


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


@contextmanager
def last_core() -> Iterator[None]:
    """For the processes started here. All else keeps to the other cores."""
    os.sched_setaffinity(0, _CORES[-1:])
    yield
    os.sched_setaffinity(0, _CORES[:-1] or _CORES)


def moment_of(condition: Callable[[], Any]) -> float:
    deadline = time.time() + PATIENCE
    while not condition():
        if time.time() > deadline:
            sys.exit("the fleet stalled")
        time.sleep(0.02)
    return time.time()


def states(link: Link, name: Callable[[int], str]) -> list[StreamState]:
    return [streams.info(link, name(at)).state for at in range(PARTITIONS)]


def last_report_time(link: Link) -> float:
    async def stored_at(partition: int, client: Client) -> float:
        subject = streams.reports_subject(partition, PARTITIONS)
        message = await jetstream(client).get_last_msg(streams.reports(partition), subject)
        return message.time.timestamp() if message.time else 0.0

    return max(link.each(partial(stored_at, at) for at in range(PARTITIONS)))


def measure_worker(
    fleet: Fleet, link: Link, workers: heartbeats.Roster[heartbeats.WorkerHeartbeat], queries: int
) -> Cost:
    """From its first partition to its last report. The hub is stopped once it has handed out the model."""
    with last_core():
        fleet.start_workers("worker")
    moment_of(lambda: "scoring with" in fleet.log("worker"))
    fleet.processes["hub"].terminate()
    start = moment_of(lambda: "took partition" in fleet.log("worker"))
    moment_of(lambda: [heartbeat.scored for heartbeat in workers.present()] == [queries])
    cpu = cpu_seconds(fleet.processes["worker"].pid)
    fleet.processes["hub"].wait()
    end = last_report_time(link)
    return Cost(end - start, cpu)


def measure_hub(fleet: Fleet, queries: int) -> Cost:
    """From when it is ready, to the status that counts every query."""
    with last_core():
        hub = fleet.start_hub(leads=False)
    fleet.await_lead(hub)
    pid = fleet.processes["hub"].pid
    start = time.time()
    cpu = cpu_seconds(pid)
    return Cost(moment_of(lambda: fleet.scored() == queries) - start, cpu_seconds(pid) - cpu)


def measure(database: str, queries: int, lean: bool) -> Measured:
    shared = {"partitions": PARTITIONS, "stream_megabytes": 256, "lean": lean}
    with tempfile.TemporaryDirectory() as name, fleet_in(Path(name), database, **shared) as fleet:
        fleet.start_hub()
        nodes = [process.pid for process in fleet.nats.processes.values()]
        nats_before = sum(map(cpu_seconds, nodes))
        config = fleet.config("paris", "paris", site="paris")
        state = fleet.folder / "paris"
        sensor = run(
            [EXFILWATCH, "sensor", "--state", state, "--config", config, generated("network", queries)]
        )
        with closing(Link(link_settings(fleet.nats, "fleet"))) as link:
            workers = heartbeats.Roster(link, heartbeats.WORKERS, heartbeats.WorkerHeartbeat)
            sent = sum(one.bytes for one in states(link, streams.queries))
            worker = measure_worker(fleet, link, workers, queries)
            nats_seconds = sum(map(cpu_seconds, nodes)) - nats_before
            reported = sum(one.bytes for one in states(link, streams.reports))
            before = streams.info(link, streams.SAVED).state.bytes
            memory = megabytes(fleet.processes["worker"].pid)
            stopping = time.time()
            fleet.stop("worker")
            saving = time.time() - stopping
            checkpoints = streams.info(link, streams.SAVED).state.bytes - before
        if fleet.scored():
            sys.exit("the hub was still running when the worker began")
        hub = measure_hub(fleet, queries)
    return Measured(sensor, worker, hub, nats_seconds, sent, reported, checkpoints, memory, saving)


def rates(cost: Cost | Run) -> str:
    return f"{QUERIES / cost.seconds:,.0f} queries/s; {QUERIES / cost.cpu_seconds:,.0f} a CPU second"


def main() -> None:
    warm_up()
    alone = min((replay(generated("network", QUERIES)) for _ in range(3)), key=lambda done: done.seconds)
    alone.cases(QUERIES)
    os.sched_setaffinity(0, _CORES[:-1] or _CORES)
    with postgres_server() as postgres:
        measure(postgres.new_database(), SMALL, False)
        full, lean = (measure(postgres.new_database(), QUERIES, lean) for lean in (False, True))
    report = Report(f"Fleet, {QUERIES:,} simulated queries")
    report.note("Replay, best of three", rates(alone))
    report.note("Sensor", rates(full.sensor))
    for title, one in (("", full), (", lean", lean)):
        report.note(f"Worker{title}", rates(one.worker))
        report.note(f"Hub{title}", rates(one.hub))
        report.note(f"Reports{title}", f"{one.reported / QUERIES:.0f} bytes a query")
    report.note("Sensors' messages", f"{full.sent / QUERIES:.0f} bytes a query")
    report.note("NATS, three nodes together", f"{QUERIES / full.nats_seconds:,.0f} queries a CPU second")
    report.note("Worker's memory", f"{full.worker_megabytes / PARTITIONS:.0f} MB a partition")
    each = f"{full.checkpoints / PARTITIONS / 1e6:.0f} MB and {full.saving_seconds / PARTITIONS:.1f} s"
    report.note("A partition's checkpoint", each)
    for clock, share in (
        ("wall clock", alone.seconds / full.worker.seconds),
        ("CPU time", alone.cpu_seconds / full.worker.cpu_seconds),
    ):
        target = f"at least {LEAST_OF_REPLAY}"
        report.check(
            f"Worker's rate over replay's, by {clock}", f"{share:.2f}", target, share >= LEAST_OF_REPLAY
        )
    report.finish()


if __name__ == "__main__":
    main()
