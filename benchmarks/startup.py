"""How soon exfilwatch answers. docs/performance.md has the method."""

import statistics
import tempfile

from measuring import EXFILWATCH, SMALL, Command, Report, generated, require, run
from peers import suricata

ROUNDS = 5

# Targets, in seconds.
HELP_SECONDS = 0.4
SMALL_SECONDS = 1.0
FIRST_SECONDS = 20.0


def check(report: Report, title: str, command: Command, limit: float) -> None:
    run(command)  # fills the caches
    seconds = statistics.median(run(command).seconds for _ in range(ROUNDS))
    report.check(title, f"{seconds:.2f} s", f"under {limit:g} s", seconds < limit)


def measure(report: Report) -> None:
    capture = generated("network", SMALL)
    table = generated("network", SMALL, ".tsv")
    check(report, "`--help`", [EXFILWATCH, "--help"], HELP_SECONDS)
    check(report, f"Replay of a capture, {SMALL:,} queries", [EXFILWATCH, "replay", capture], SMALL_SECONDS)
    seconds = statistics.median(suricata(capture, SMALL) for _ in range(ROUNDS))
    report.note("Suricata on that capture", f"{seconds:.2f} s")
    check(report, f"Replay of a table, {SMALL:,} queries", [EXFILWATCH, "replay", table], SMALL_SECONDS)
    with tempfile.TemporaryDirectory() as empty:
        first = run([EXFILWATCH, "replay", capture], environment={"EXFILWATCH_CACHE": empty})
    figure = f"{first.seconds:.1f} s, {first.megabytes:.0f} MB"
    is_met = first.seconds < FIRST_SECONDS and "compiling" in first.stderr.lower()
    report.check("First run", figure, f"under {FIRST_SECONDS:g} s, and says that it is compiling", is_met)


def main() -> None:
    require("suricata")
    report = Report("Start-up")
    measure(report)
    report.finish()


if __name__ == "__main__":
    main()
