"""Speed, start-up and memory of `exfilwatch replay` on each kind of log, with every program held to one core.

Time is processor time, user and system together, which other work on the machine changes least.
Start-up is included. `log_files.py` makes the logs.
"""

import argparse
import os
import statistics
from pathlib import Path
from threading import Thread

from log_files import LOGS
from measuring import EXFILWATCH, SMALL, Report, replay, require, run
from memory import MOST_MEGABYTES
from startup import SMALL_SECONDS

RATE = 250_000  # queries a second: the target
QUERIES = 1_000_000
SAMPLE = 20 * SMALL  # queries, which are enough to open a case
ROUNDS = 3  # on a small log
REPEATS = 10  # of the input, for peak memory

JQ_EVE = 'select(.event_type == "dns") | .dns.queries[0].rrname'
_FIRST_YEAR = 2025  # of the simulated network
_PIECE = 1 << 20  # bytes


def our_rate(title: str, queries: int) -> float:
    done = replay(LOGS[title](queries))
    done.cases(queries)
    return queries / done.cpu_seconds


def jq_rate(program: str, title: str, queries: int) -> float:
    return queries / run(["jq", "-r", program, LOGS[title](queries)]).cpu_seconds


def measure_speed(report: Report, queries: int) -> None:
    for title in LOGS:
        ours = our_rate(title, queries)
        if title == "Zeek JSON":
            theirs = jq_rate(".query", title, queries)
            report.check(title, f"{ours:,.0f} queries/s", f"above jq's {theirs:,.0f}", ours > theirs)
        else:
            report.check(title, f"{ours:,.0f} queries/s", f"at least {RATE:,}", ours >= RATE)
    theirs = jq_rate(JQ_EVE, "EVE version 3", SAMPLE)
    report.note(f"jq on EVE version 3, {SAMPLE:,} queries", f"{theirs:,.0f} queries/s")


def measure_start(report: Report) -> None:
    for title in ("EVE version 3", "BIND"):
        seconds = statistics.median(replay(LOGS[title](SMALL)).cpu_seconds for _ in range(ROUNDS))
        target = f"under {SMALL_SECONDS:g} s"
        report.check(f"{title}, {SMALL:,} queries", f"{seconds:.2f} s", target, seconds < SMALL_SECONDS)


def measure_memory(report: Report, queries: int) -> None:
    """On EVE, which has the longest lines and holds queries back for their responses."""
    log = LOGS["EVE version 3"](queries)
    reading, writing = os.pipe()
    Thread(target=write_repeats, args=(log, writing), daemon=True).start()
    with os.fdopen(reading, "rb") as pipe:
        done = run([EXFILWATCH, "replay", "-"], stdin=pipe)
    done.cases(REPEATS * queries)
    title = f"Peak memory on EVE version 3, {REPEATS * queries:,} queries"
    is_met = done.megabytes < MOST_MEGABYTES
    report.check(title, f"{done.megabytes:.0f} MB", f"under {MOST_MEGABYTES} MB", is_met)


def write_repeats(log: Path, descriptor: int) -> None:
    """Each repeat is a year later."""
    with os.fdopen(descriptor, "wb") as pipe:
        for year in range(_FIRST_YEAR, _FIRST_YEAR + REPEATS):
            with log.open("rb") as lines:
                while piece := lines.read(_PIECE) + lines.readline():
                    pipe.write(piece.replace(b'"timestamp":"%d' % _FIRST_YEAR, b'"timestamp":"%d' % year))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=QUERIES)
    queries = parser.parse_args().queries
    require("jq")
    for title in ("EVE version 3", "BIND"):  # between them, they compile every kernel
        replay(LOGS[title](SAMPLE))
    report = Report(f"Logs, {queries:,} simulated queries, one core for each program")
    measure_speed(report, queries)
    measure_start(report)
    measure_memory(report, queries)
    report.finish()


if __name__ == "__main__":
    main()
