"""The archive's bytes a query on real traffic, its writer's CPU, and the time that searches take.

    python benchmarks/archive.py TRAFFIC_FOLDER [--millions 100]

The large archive is a month of 2,000 clients, with names drawn from the real ones.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from exfilwatch.appliance.archive import compaction, files
from exfilwatch.appliance.archive.hunt import Hunt
from exfilwatch.appliance.archive.mark import Mark
from exfilwatch.appliance.archive.search import Search
from exfilwatch.appliance.archive.settings import ArchiveSettings
from exfilwatch.appliance.archive.writer import Writer
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor import hosts
from exfilwatch.sensor.batch import Batch, Query
from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.sources.merge import read_all
from exfilwatch.sensor.tally import Tally

CLIENTS = 2000
HOURS = 720
LIVE_BATCH = 100_000  # queries: two seconds at 50,000 a second
RARE = Query(0, "10.9.9.9", "secret.rare-tunnel.net")  # asked once, in the first hour


def writer_in(state: Path) -> closing[Writer]:
    state.mkdir()
    return closing(Writer(state / files.FOLDER, ArchiveSettings(), Mark()))


def compact(state: Path) -> None:
    for folder in files.hour_folders(state / files.FOLDER):
        compaction.compact(state / files.FOLDER, folder, float("inf"))


def size_of(state: Path) -> int:
    return sum(file.size for file in files.under(state / files.FOLDER))


def measure_sizes(traffic: Path, scratch: Path) -> Batch:
    """Returns all the queries that were read."""
    model = Model.load()
    batches = []
    total = 0
    for at, path in enumerate([*sorted(traffic.glob("*/benign/*")), *sorted(traffic.glob("raw/*"))]):
        batch = Batch.join(list(read_all([path], Tally(), TextOptions())))
        with writer_in(scratch / str(at)) as writer:
            for scored in Pipeline(model).run([batch]):
                writer.add(scored.batch, False, scored.scores, scored.facts["copy"])
        compact(scratch / str(at))
        size = size_of(scratch / str(at))
        print(f"{size / len(batch):7.1f} bytes a query in {len(batch):7,} of {path.name}")
        batches.append(batch)
        total += size
    real = Batch.join(batches)
    print(f"{total / len(real):7.1f} bytes a query in all {len(real):,}")
    return real


def add_drawn(writer: Writer, real: Batch, queries: int, start: float, seconds: float) -> None:
    rng = np.random.default_rng(int(start))
    client = np.zeros((queries, 2), np.uint64)
    client[:, 1] = hosts.from_text("10.0.0.0", {})[1] + rng.integers(0, CLIENTS, queries)
    ts = start + np.sort(rng.random(queries)) * seconds
    batch = replace(real.take(rng.integers(0, len(real), queries)), ts=ts, client=client)
    writer.add(batch, True, rng.random(queries, np.float32) ** 8, np.zeros(queries, np.uint8))
    writer.flush()


def measure_cpu(real: Batch, state: Path) -> None:
    rounds = 8
    began = time.process_time() - time.thread_time()  # of the other threads
    with writer_in(state) as writer:
        for at in range(rounds):
            add_drawn(writer, real, LIVE_BATCH, time.time() // 3600 * 3600 + 2 * at, 2)
    writing = time.process_time() - time.thread_time() - began
    began = time.process_time()
    compact(state)
    compacting = time.process_time() - began
    for name, seconds in (("writing", writing), ("compacting", compacting)):
        print(f"{name}: {1e6 * seconds / (rounds * LIVE_BATCH):.2f} microseconds of CPU a query")


def measure_searches(real: Batch, state: Path, queries: int) -> None:
    start = (time.time() // 3600 - HOURS) * 3600
    with writer_in(state) as writer:
        writer.add(Batch.from_queries([RARE._replace(ts=start)]), True)
        writer.flush()
        for hour in range(HOURS):
            add_drawn(writer, real, queries // HOURS, start + 3600 * hour, 3600)
    print(f"{queries:,} queries in {size_of(state) / 1e6:,.0f} MB")
    questions: list[Callable[[Hunt], object]] = [Hunt.queries, Hunt.hosts, Hunt.domains, Hunt.timeline]
    for search in (
        Search.of("rare-tunnel.net"),
        Search.of("google.com"),
        Search.of("www.google.com"),
        Search.of(client=RARE.client),
        Search.of(client="10.0.1.7"),
        Search.of(client="10.0.1.0/24"),
    ):
        times = []
        for question in questions:
            began = time.perf_counter()
            question(Hunt(state, search))
            times.append(f"{question.__name__} {time.perf_counter() - began:.2f} s")
        print(f"{search}: {', '.join(times)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traffic", type=Path)
    parser.add_argument("--millions", type=int, default=100)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        real = measure_sizes(arguments.traffic, Path(scratch))
        measure_cpu(real, Path(scratch) / "live")
        measure_searches(real, Path(scratch) / "month", arguments.millions * 1_000_000)


if __name__ == "__main__":
    main()
