"""How soon exfilwatch answers. docs/performance.md has the method."""

import statistics
import tempfile

from measuring import EXFILWATCH, SMALL, Command, Report, generated, run

ROUNDS = 5
HELP_SECONDS, SMALL_SECONDS = 0.4, 2.0


def check(report: Report, title: str, command: Command, limit: float) -> None:
    run(command)  # fills the caches
    seconds = statistics.median(run(command).seconds for _ in range(ROUNDS))
    report.check(title, f"{seconds:.2f} s", f"under {limit:g} s", seconds < limit)


def main() -> None:
    capture, table = generated("network", SMALL), generated("network", SMALL, ".tsv")
    report = Report("Start-up")
    check(report, "`--help`", [EXFILWATCH, "--help"], HELP_SECONDS)
    check(report, f"Replay of a capture, {SMALL:,} queries", [EXFILWATCH, "replay", capture], SMALL_SECONDS)
    check(report, f"Replay of a table, {SMALL:,} queries", [EXFILWATCH, "replay", table], SMALL_SECONDS)
    with tempfile.TemporaryDirectory() as empty:
        first = run([EXFILWATCH, "replay", capture], environment={"EXFILWATCH_CACHE": empty})
    figure = f"{first.seconds:.1f} s, {first.megabytes:.0f} MB"
    report.check("First run", figure, "says that it is compiling", "compiling" in first.stderr.lower())
    report.finish()


if __name__ == "__main__":
    main()
