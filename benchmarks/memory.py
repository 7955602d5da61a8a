"""Peak memory of `exfilwatch replay` on long input and in floods. docs/performance.md has the method."""

import subprocess
from pathlib import Path

from measuring import EXFILWATCH, QUERIES, Report, Run, generated, replay, replay_piped, run, warm_up

MOST_MEGABYTES = 600
TUNNEL_QUERIES = 400_000  # which open over ten times as many cases as the pipeline holds
TABLES, TABLE_QUERIES = 3, 1_000_000  # each twice what the reader sorts at once

PIPED = (
    ("Office network", "network", QUERIES),
    ("Office network, ten times as long", "network", 10 * QUERIES),
    ("Flood of names", "names", QUERIES),
    ("Flood of domains", "domains", QUERIES),
    ("Flood of clients", "clients", QUERIES),
    ("Flood of all three, with tunnel-like names", "everything", QUERIES),
    ("Tunnels, each with its own client and domain", "tunnels", TUNNEL_QUERIES),
    ("Tunnels from one client", "tunnel-domains", TUNNEL_QUERIES),
    ("Tunnels to one domain", "tunnel-clients", TUNNEL_QUERIES),
)


def check(report: Report, title: str, done: Run, queries: int) -> None:
    figure = f"{done.megabytes:.0f} MB; {done.cpu_seconds:.1f} s of CPU; cases: {done.cases(queries):,}"
    is_met = done.megabytes < MOST_MEGABYTES
    report.check(f"{title}, {queries:,} queries", figure, f"under {MOST_MEGABYTES} MB", is_met)


def shuffled(table: Path) -> Path:
    path = table.with_stem(f"{table.stem}-shuffled")
    if not path.exists():
        with table.open("rb", buffering=0) as rows, path.open("wb", buffering=0) as out:
            out.write(rows.readline())
            subprocess.run(["shuf", f"--random-source={table}"], stdin=rows, stdout=out, check=True)
    return path


def main() -> None:
    warm_up()
    warm_up(".tsv")
    report = Report("Peak memory")
    for title, kind, queries in PIPED:
        check(report, title, replay_piped(kind, queries), queries)
    check(report, "Real packets", replay(generated("real", QUERIES)), QUERIES)
    check(report, "Office network as a table", replay(generated("network", QUERIES, ".tsv")), QUERIES)
    tables = [shuffled(generated("everything", TABLE_QUERIES, ".tsv"))] * TABLES
    done = run([EXFILWATCH, "replay", *tables])
    check(report, f"Flood of all three, in {TABLES} unsorted tables", done, TABLES * TABLE_QUERIES)
    report.finish()


if __name__ == "__main__":
    main()
