"""Memory and disk of the running service over 60 simulated days, read from a log that rotates daily.

Both are to level off by day 30. The checkpoint grows until the tables of fixed size are full, which
takes longer at this traffic, so the run goes on to show where that ends.

Retention is at its shortest, so that the run is long enough to show it. Nobody labels.
"""

import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import fmean

from measuring import Report
from serving import Served, served

from exfilwatch.appliance.store import cases, drift
from exfilwatch.datasets.network.days import Network
from exfilwatch.datasets.scenarios.mixed import attacked_days
from exfilwatch.datasets.writers.files import write_table

DAYS = 60
HOSTS = 1000
QUERIES_PER_DAY = 330_000
ATTACK_SHARE = 0.01
JUDGED_DAYS = (30, DAYS)
MOST_GROWTH = 0.05
_SECONDS_A_DAY = 5.0  # at least, so that retention and checkpoints keep up
_SETTINGS = 'follow = ["dns.csv"]\nretention_days = 8\ncheckpoint_seconds = 1.5\narchive.days = 8\n'
# A checkpoint that is being written has a name that starts with a dot.
_FILES = {
    "Disk": "**/[!.]*",
    "The archive": "archive/**/[!.]*",
    "The checkpoint": "checkpoint.zip",
    "The store": "*.db*",
    "Events": "events.*",
}


def megabytes(state: Path, pattern: str) -> float:
    while True:
        with suppress(FileNotFoundError):  # the service has just deleted a file or a folder
            return sum(path.stat().st_size for path in state.glob(pattern)) / 1e6


def live_through(service: Served) -> dict[str, list[float]]:
    """Each day's megabytes, of memory and of each of _FILES."""
    daily = defaultdict(list)
    queries = 0
    for day, _ in attacked_days(Network(HOSTS, 0, QUERIES_PER_DAY), DAYS, "mixed", ATTACK_SHARE):
        began = time.monotonic()
        queries += write_table(service.folder / "dns.csv", [day])
        service.wait(lambda queries=queries: service.scored() >= queries)
        readings = [service.megabytes("VmRSS")]
        while time.monotonic() - began < _SECONDS_A_DAY:
            time.sleep(0.25)
            readings.append(service.megabytes("VmRSS"))
        daily["Memory"].append(min(readings))  # between checkpoints; the peak is given apart
        for name, pattern in _FILES.items():
            daily[name].append(megabytes(service.folder / "state", pattern))
    return daily


def main() -> None:
    report = Report(f"{DAYS} days of {HOSTS:,} hosts")
    with served(_SETTINGS) as service:
        daily = live_through(service)
        with service.database.reading() as connection:
            counts = cases.count(connection, cases.Filter()), len(drift.diagnoses(connection, DAYS * 2))
        kept = "{} cases and {} diagnoses".format(*counts)
        report.note(
            "Scored", f"{service.scored():,} queries in {service.cpu_seconds():.0f} s of CPU; {kept} kept"
        )
        report.note("Peak memory", f"{service.megabytes():,.0f} MB")
    for name, sizes in daily.items():
        report.note(f"{name}, every tenth day", ", ".join(f"{size:,.0f}" for size in sizes[9::10]) + " MB")
    for name in ("Memory", "Disk"):
        for day in JUDGED_DAYS:
            growth = fmean(daily[name][day - 7 : day]) / fmean(daily[name][day - 14 : day - 7]) - 1
            title = f"{name}: the week to day {day} against the one before"
            report.check(title, f"{growth:+.1%}", f"{MOST_GROWTH:+.0%}", growth <= MOST_GROWTH)
    report.finish()


if __name__ == "__main__":
    main()
