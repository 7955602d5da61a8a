"""Memory and disk of the running service over 30 simulated days, read from a log that rotates daily.

Retention is at its shortest, so that the run is long enough to show it. Nobody labels.
"""

import time
from pathlib import Path
from statistics import fmean

from measuring import Report
from serving import Served, served

from exfilwatch.appliance.store import cases, drift
from exfilwatch.datasets.network import Network
from exfilwatch.datasets.scenario import attacked_days
from exfilwatch.datasets.write import write_table

DAYS, HOSTS, QUERIES_PER_DAY, ATTACK_SHARE = 30, 1000, 330_000, 0.01
MOST_GROWTH = 0.05
_SECONDS_A_DAY = 6.0  # at least, so that retention and checkpoints keep up
_SETTINGS = 'follow = ["dns.csv"]\nretention_days = 8\ncheckpoint_seconds = 12\n'


def disk_megabytes(state: Path) -> float:
    """Without a checkpoint that is being written, whose name starts with a dot."""
    return sum(path.stat().st_size for path in state.glob("[!.]*")) / 1e6


def live_through(service: Served) -> tuple[list[float], list[float]]:
    """Each day's memory and disk."""
    memory, disk, queries = [], [], 0
    for day, _ in attacked_days(Network(HOSTS, 0, QUERIES_PER_DAY), DAYS, "mixed", ATTACK_SHARE):
        began = time.monotonic()
        queries += write_table(service.folder / "dns.csv", [day])
        service.wait(lambda queries=queries: service.scored() >= queries)
        readings = [service.megabytes("VmRSS")]
        while time.monotonic() - began < _SECONDS_A_DAY:
            time.sleep(0.25)
            readings.append(service.megabytes("VmRSS"))
        memory.append(min(readings))  # between checkpoints; the peak is given apart
        disk.append(disk_megabytes(service.folder / "state"))
    return memory, disk


def main() -> None:
    report = Report(f"{DAYS} days of {HOSTS:,} hosts")
    with served(_SETTINGS) as service:
        memory, disk = live_through(service)
        with service.database.reading() as connection:
            counts = cases.count(connection, cases.Filter()), len(drift.diagnoses(connection, DAYS * 2))
        kept = "{} cases and {} diagnoses".format(*counts)
        report.note(
            "Scored", f"{service.scored():,} queries in {service.cpu_seconds():.0f} s of CPU; {kept} kept"
        )
        sizes = {path.name: path.stat().st_size / 1e6 for path in (service.folder / "state").glob("[!.]*")}
        large = [f"{name} {size:,.0f} MB" for name, size in sorted(sizes.items()) if size >= 1]
        report.note("Files at the end", ", ".join(large))
        report.note("Peak memory", f"{service.megabytes():,.0f} MB")
    for name, daily in (("Memory", memory), ("Disk", disk)):
        days = ", ".join(f"{daily[day - 1]:,.0f}" for day in (1, 5, 10, 15, 20, 25, 30))
        report.note(f"{name} on days 1, 5, 10, 15, 20, 25 and 30", f"{days} MB")
        growth = fmean(daily[-7:]) / fmean(daily[-14:-7]) - 1
        report.check(
            f"{name}: last week against the one before",
            f"{growth:+.1%}",
            f"{MOST_GROWTH:+.0%}",
            growth <= MOST_GROWTH,
        )
    report.finish()


if __name__ == "__main__":
    main()
