"""Wall time of `exfilwatch replay` beside Suricata and tshark. docs/performance.md has the method."""

import argparse
import statistics

import startup
from measuring import QUERIES, Report, generated, replay, require, warm_up
from peers import TSHARK_QUERIES, suricata, tshark_rate

CAPTURES = {"real": "Real packets", "network": "Office network", "domains": "Every domain new"}
TIMES_SURICATA = {1: 5, 2: 4}  # the target, by the number of cores that each program may use
TRANSPORTS = {
    "tcp": "TCP, a connection for each client",
    "tcp-anew": "TCP, a connection for each query",
    "fragments": "Each query in two fragments",
}
TRANSPORT_RATE = 200_000  # queries a second


def summary(times: list[float], queries: int) -> str:
    middle = statistics.median(times)
    return f"{middle:.2f} s ({min(times):.2f} to {max(times):.2f}), {queries / middle:,.0f} queries/s"


def race(kind: str, queries: int, cores: int, rounds: int) -> tuple[list[float], list[float]]:
    """The seconds of replay and of Suricata, which take turns so that a slow spell hits both."""
    capture = generated(kind, queries)
    ours = []
    theirs = []
    for _ in range(rounds):
        done = replay(capture, cores)
        done.cases(queries)
        ours.append(done.seconds)
        theirs.append(suricata(capture, queries, cores))
    return ours, theirs


def measure_udp(report: Report, queries: int, cores: int, rounds: int) -> None:
    setting = "one core each" if cores == 1 else f"{cores} cores each"
    ratios = {}
    for kind, title in CAPTURES.items():
        ours, theirs = race(kind, queries, cores, rounds)
        ratios[title] = statistics.median(theirs) / statistics.median(ours)
        report.note(f"{title}, {setting}: replay", summary(ours, queries))
        report.note(f"{title}, {setting}: Suricata", summary(theirs, queries))
        report.note(f"{title}, {setting}: times Suricata's speed", f"{ratios[title]:.1f}")
    title = min(ratios, key=ratios.__getitem__)
    target = TIMES_SURICATA[cores]
    figure = f"{ratios[title]:.1f} ({title.lower()})"
    report.check(f"Lowest of those ratios, {setting}", figure, f"{target}", ratios[title] >= target)


def measure_transports(report: Report, queries: int, rounds: int) -> None:
    for kind, title in TRANSPORTS.items():
        ours, theirs = race(kind, queries, 1, rounds)
        is_met = queries / statistics.median(ours) >= TRANSPORT_RATE
        report.check(f"{title}, one core: replay", summary(ours, queries), f"{TRANSPORT_RATE:,}", is_met)
        report.note(f"{title}, one core: Suricata", summary(theirs, queries))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, choices=range(1, 10), default=3)
    parser.add_argument("--queries", type=int, default=QUERIES, help="a third as many go over TCP")
    arguments = parser.parse_args()
    queries = arguments.queries
    require("suricata", "tshark")
    warm_up()
    replay(generated("tcp", 1000))  # compiles the joining of segments and fragments
    report = Report(f"Speed, {queries:,} queries")
    for cores in TIMES_SURICATA:
        measure_udp(report, queries, cores, arguments.rounds)
    rate = tshark_rate(generated("real", queries))
    report.note(f"Real packets, one core: tshark, first {TSHARK_QUERIES:,} queries", f"{rate:,.0f} queries/s")
    measure_transports(report, queries // 3, arguments.rounds)
    startup.measure(report)
    report.finish()


if __name__ == "__main__":
    main()
