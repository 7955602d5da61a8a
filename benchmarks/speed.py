"""Wall time of `exfilwatch replay` beside Suricata and tshark. docs/performance.md has the method."""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from measuring import QUERIES, Report, generated, replay, require, run, warm_up

CAPTURES = {"network": "Office network", "domains": "Every domain new"}
MOST_OF_SURICATA = 0.5
AIM = 1_000_000  # queries a second
TSHARK_QUERIES = 100_000

_SURICATA = Path(__file__).parent / "suricata"


def suricata(capture: Path) -> float:
    """Checksums are not verified, since replay doesn't verify them."""
    with tempfile.TemporaryDirectory() as logs:
        setup: list[str | Path] = [
            "-c",
            _SURICATA / "suricata.yaml",
            "-S",
            _SURICATA / "dns.rules",
            "-l",
            logs,
        ]
        done = run(["suricata", *setup, "--runmode", "single", "-k", "none", "-r", capture])
        stats = json.loads(Path(logs, "stats.json").read_text().splitlines()[-1])["stats"]
    # It makes a transaction of each query and of each response.
    parsed, rules = stats["app_layer"]["tx"]["dns_udp"], stats["detect"]["engines"][0]["rules_loaded"]
    if (parsed, rules) != (2 * QUERIES, 1):
        sys.exit(f"Suricata parsed {parsed:,} of {2 * QUERIES:,} DNS messages, with {rules} rules")
    return done.seconds


def tshark_rate(capture: Path) -> float:
    """Queries a second over the first part of the capture, without the time that it takes to start."""
    command: list[str | Path] = ["tshark", "-n", "-r", capture, "-T", "fields", "-e", "dns.flags.response"]
    start = run([*command, "-c", "1"]).seconds
    with tempfile.TemporaryFile() as out:
        seconds = run([*command, "-c", str(2 * TSHARK_QUERIES)], stdout=out).seconds
        out.seek(0)
        decoded = out.read().split()
    if len(decoded) != 2 * TSHARK_QUERIES:
        sys.exit(f"tshark decoded {len(decoded):,} of {2 * TSHARK_QUERIES:,} DNS messages")
    return TSHARK_QUERIES / (seconds - start)


def summary(times: list[float]) -> str:
    middle = statistics.median(times)
    return f"{middle:.2f} s ({min(times):.2f} to {max(times):.2f}), {QUERIES / middle:,.0f} queries/s"


def compare(report: Report, title: str, capture: Path, rounds: int) -> None:
    ours, theirs = [], []
    for _ in range(rounds):
        done = replay(capture)
        cases = done.cases(QUERIES)
        ours.append(done.seconds)
        theirs.append(suricata(capture))
    share, rate = statistics.median(ours) / statistics.median(theirs), tshark_rate(capture)
    report.note(f"{title}: replay, {cases:,} cases", summary(ours), f"aim: {AIM:,} queries/s")
    report.note(f"{title}: Suricata", summary(theirs))
    report.note(f"{title}: tshark, first {TSHARK_QUERIES:,} queries", f"{rate:,.0f} queries/s")
    report.note(f"{title}: replay's rate over tshark's", f"{QUERIES / statistics.median(ours) / rate:.0f}")
    is_met = share <= MOST_OF_SURICATA
    report.check(
        f"{title}: replay's time over Suricata's", f"{share:.3f}", f"at most {MOST_OF_SURICATA}", is_met
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, choices=range(1, 10), default=3)
    rounds = parser.parse_args().rounds
    require("suricata", "tshark")
    warm_up()
    report = Report(f"Speed, {QUERIES:,} simulated queries")
    for kind, title in CAPTURES.items():
        compare(report, title, generated(kind, QUERIES), rounds)
    report.finish()


if __name__ == "__main__":
    main()
