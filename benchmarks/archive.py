"""The archive's bytes a query on real traffic, its writer's CPU, and the time that searches take.

    python benchmarks/archive.py TRAFFIC_FOLDER [--millions 100] [--state FOLDER]

The large archive is a month of 2,000 clients, with names drawn from the real ones. Those include lists of
domains that were each looked up once, so an hour has several times the domains of a real network's.
With `--state` it stays in that folder, and a later run searches it without building it again.
"""

import argparse
import math
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
from measuring import EXFILWATCH, Report, run

from exfilwatch.appliance.archive import files
from exfilwatch.appliance.archive.files import HOUR
from exfilwatch.appliance.archive.keeping import compaction
from exfilwatch.appliance.archive.mark import Mark
from exfilwatch.appliance.archive.searching.hunt import Hunt
from exfilwatch.appliance.archive.searching.search import Search
from exfilwatch.appliance.archive.settings import ArchiveSettings
from exfilwatch.appliance.archive.writer import Writer
from exfilwatch.appliance.store.database import Database
from exfilwatch.appliance.web.console import lookups
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor import hosts
from exfilwatch.sensor.batch import Batch, Query
from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.sources.merge import read_all
from exfilwatch.sensor.tally import Tally

MOST_BYTES = 25  # a query
MOST_SECONDS = 2  # of a search
LARGE = 5000  # queries in a capture
CLIENTS = 2000
HOURS = 720
LIVE_QUERIES = 800_000  # on which CPU is measured
BUSY_BATCH = 100_000  # queries: two seconds at 50,000 a second. Compaction leaves such files alone.
STEADY_BATCH = 10_000  # queries: two seconds at 5,000 a second
RARE = Query(0, "10.9.9.9", "secret.rare-tunnel.net")  # asked once, in the first hour
OPEN_SECONDS = 600  # of the hour that is still being written
WRITE_SECONDS = 2
UPKEEP_SECONDS = 10
SEARCHES = (
    ("domain", "rare-tunnel.net"),
    ("domain", "google.com"),  # one query in twenty
    ("domain", "www.google.com"),
    ("client", RARE.client),
    ("client", "10.0.1.7"),
)


def writer_in(state: Path) -> closing[Writer]:
    state.mkdir()
    return closing(Writer(state / files.FOLDER, ArchiveSettings(), Mark()))


def compact(state: Path) -> None:
    for folder in files.hour_folders(state / files.FOLDER):
        compaction.compact(state / files.FOLDER, folder, float("inf"))


def size_of(state: Path) -> int:
    return sum(file.size for file in files.under(state / files.FOLDER))


def read_real(traffic: Path) -> list[Batch]:
    paths = [*sorted(traffic.glob("*/benign/*")), *sorted(traffic.glob("raw/*"))]
    return [Batch.join(list(read_all([path], Tally(), TextOptions()))) for path in paths]


def measure_size(report: Report, captures: list[Batch], scratch: Path) -> None:
    model = Model.load()
    sizes = []
    for at, batch in enumerate(captures):
        with writer_in(scratch / str(at)) as writer:
            for scored in Pipeline(model).run([batch]):
                writer.add(scored.batch, False, scored.scores, scored.facts["copy"])
        compact(scratch / str(at))
        sizes.append(size_of(scratch / str(at)))
    queries = sum(map(len, captures))
    each = sum(sizes) / queries
    name = f"Bytes a query, in {queries:,} real ones"
    report.check(name, f"{each:.1f}", str(MOST_BYTES), each <= MOST_BYTES)
    large = [size / len(batch) for size, batch in zip(sizes, captures, strict=True) if len(batch) >= LARGE]
    report.note(f"In each capture of {LARGE:,} or more", f"{min(large):.1f} to {max(large):.1f}")


def add_drawn(writer: Writer, real: Batch, queries: int, start: float, seconds: float) -> None:
    rng = np.random.default_rng(int(start))
    client = np.zeros((queries, 2), np.uint64)
    client[:, 1] = hosts.from_text("10.0.0.0", {})[1] + rng.integers(0, CLIENTS, queries)
    ts = start + np.sort(rng.random(queries)) * seconds
    batch = replace(real.take(rng.integers(0, len(real), queries)), ts=ts, client=client)
    writer.add(batch, True, rng.random(queries, np.float32) ** 8, np.zeros(queries, np.uint8))
    writer.flush()


def write_live(real: Batch, state: Path, batch: int) -> float:
    """Returns the seconds of CPU that the writer's own threads took."""
    began = time.process_time() - time.thread_time()
    start = time.time() // HOUR * HOUR
    with writer_in(state) as writer:
        for at in range(LIVE_QUERIES // batch):
            add_drawn(writer, real, batch, start + WRITE_SECONDS * at, WRITE_SECONDS)
    return time.process_time() - time.thread_time() - began


def measure_cpu(report: Report, real: Batch, scratch: Path) -> None:
    writing = write_live(real, scratch / "busy", BUSY_BATCH)
    state = scratch / "steady"
    write_live(real, state, STEADY_BATCH)
    before = len(files.under(state / files.FOLDER))
    began = time.process_time()
    compact(state)
    compacting = time.process_time() - began
    after = len(files.under(state / files.FOLDER))
    for name, seconds in (("writing", writing), (f"compacting {before} files into {after}", compacting)):
        report.note(f"CPU a query, {name}", f"{1e6 * seconds / LIVE_QUERIES:.2f} microseconds")


def build(real: Batch, state: Path, queries: int) -> None:
    """A past hour is written at once, which gives the file that compaction would leave of it. The latest
    minutes are written and compacted at the service's own pace."""
    start = (time.time() // HOUR - HOURS) * HOUR
    with writer_in(state) as writer:
        writer.add(Batch.from_queries([RARE._replace(ts=start)]), True)
        writer.flush()
        for hour in range(HOURS):
            add_drawn(writer, real, math.ceil(queries / HOURS), start + HOUR * hour, HOUR)
        compact(state)
        latest = state / files.FOLDER / files.folder_name(int(start // HOUR) + HOURS)
        for second in range(0, OPEN_SECONDS, WRITE_SECONDS):
            count = math.ceil(queries * WRITE_SECONDS / (HOURS * HOUR))
            add_drawn(writer, real, count, start + HOURS * HOUR + second, WRITE_SECONDS)
            if second % UPKEEP_SECONDS == 0:
                compaction.compact(state / files.FOLDER, latest, time.time())
    Database.create(state, None).close()  # last, so that it shows the archive to be whole


def measure_searches(report: Report, state: Path) -> None:
    queries = files.next_serial(state / files.FOLDER)
    count = len(files.under(state / files.FOLDER))
    report.note("Searched", f"{queries:,} queries in {count:,} files of {size_of(state) / 1e6:,.0f} MB")
    target = f"{MOST_SECONDS} s"
    for kind, sought in SEARCHES:
        done = run([EXFILWATCH, "hunt", "--state", state, f"--{kind}", sought], cores=2)
        figure = f"{done.seconds:.2f} s ({done.cpu_seconds:.1f} s of CPU)"
        report.check(f"`hunt --{kind} {sought}`", figure, target, done.seconds < MOST_SECONDS)
        began = time.perf_counter()
        cpu = time.process_time()
        found = lookups.gather(Hunt(state, Search((sought,)) if kind == "domain" else Search((), (sought,))))
        seconds = time.perf_counter() - began
        figure = f"{seconds:.2f} s ({time.process_time() - cpu:.1f} s of CPU)"
        name = f"Its page, of {sum(host.queries for host in found.hosts):,} queries"
        report.check(name, figure, target, seconds < MOST_SECONDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traffic", type=Path)
    parser.add_argument("--millions", type=int, default=100)
    parser.add_argument("--state", type=Path)
    arguments = parser.parse_args()
    report = Report("Archive")
    with tempfile.TemporaryDirectory() as scratch:
        state = (arguments.state or Path(scratch) / "month").resolve()
        captures = read_real(arguments.traffic)
        measure_size(report, captures, Path(scratch))
        measure_cpu(report, Batch.join(captures), Path(scratch))
        if not state.exists():
            build(Batch.join(captures), state, arguments.millions * 1_000_000)
        measure_searches(report, state)
    report.finish()


if __name__ == "__main__":
    main()
