"""How slow a tunnel is caught, and how quiet a large network is, on simulated traffic.

docs/model-card.md has the method and the figures.
"""

import numpy as np
from measuring import Report

from exfilwatch.datasets.exfil import Campaign, Dialect
from exfilwatch.datasets.network.days import DAY, START, Network
from exfilwatch.detector.cases.case import Case, CaseEvent
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.detector.policy import Policy, Sensitivity
from exfilwatch.sensor.batch import Batch

HOSTS, DAYS = 1000, 3
SEEDS = range(100, 120)  # neither the model nor a threshold was chosen on these
MOST_BYTES = 1000  # that a tunnel may send before its case
RATES = (4000, 60)  # bytes a day that must be caught
SLOWER_RATES = (15, 4)
LENGTHS = ((10, 10), (20, 20), (35, 35), (60, 60), (10, 60))  # of names, in characters
BITS = {"hex": 4, "base32": 5}
REPEATS = 3


def cases_of(batches: list[Batch], model: Model, level: Sensitivity = Sensitivity.NORMAL) -> list[Case]:
    pipeline = Pipeline(model, Policy(sensitivity=level))
    notices = [notice for scored in pipeline.run(batches) for notice in scored.notices]
    return [notice.case for notice in notices if notice.kind == CaseEvent.OPENED]


def one_off_names(count: int, seconds: float) -> Batch:
    """Each of 16 random letters, under a domain of its own, from one of 1,000 clients."""
    pattern = Dialect("one-off", "{letter:16}.{brand:3}{letter:2}")
    clients = tuple(f"10.8.{number >> 8}.{number & 255}" for number in range(1000))
    return Campaign(pattern, ("com",), clients, START, count, seconds / count).traffic()


def two_name_channels(count: int, seconds: float) -> Batch:
    """The same, but that each client asks for a second name under each domain."""
    first = one_off_names(count // 2, seconds)
    second = first.take(np.arange(len(first)))
    second.ts[:] += 3
    second.names[second.offsets[:-1] + 1] = ord("0")
    return Batch.join([first, second]).in_time_order()


def bytes_before_case(rate: float, flood: Batch, model: Model, repeats: int = REPEATS) -> list[float]:
    """For a tunnel of each alphabet and length, each sending 1 kB. Infinite where no case opens."""
    kinds = [(alphabet, *span) for alphabet in BITS for span in LENGTHS] * repeats
    tunnels = {}
    for number, (alphabet, least, most) in enumerate(kinds):
        each, domain = (least + most) / 2 * BITS[alphabet] / 8, f"tunnel{number}.net"
        dialect, client = Dialect("slow", f"{{{alphabet}:{least}-{most}}}"), f"10.9.0.{number}"
        campaign = Campaign(
            dialect, (domain,), (client,), START, int(MOST_BYTES / each), DAY * each / rate, 0.5
        )
        tunnels[domain] = campaign.traffic(number), BITS[alphabet]
    stream = Batch.join([flood, *(sent for sent, _ in tunnels.values())]).in_time_order()
    opened = {domain: case.opened for case in cases_of([stream], model) for domain in case.domains}
    return [
        _sent_by(sent, opened[domain]) * bits / 8 if domain in opened else np.inf
        for domain, (sent, bits) in tunnels.items()
    ]


def _sent_by(sent: Batch, ts: float) -> int:
    """Characters in the first labels up to that time."""
    return int(sent.names[sent.offsets[:-1]][sent.ts <= ts].sum())


def false_cases(seed: int, model: Model, days: int = DAYS) -> dict[Sensitivity, list[float]]:
    """When each opened, in seconds from the start."""
    network = Network(HOSTS, seed)
    batches = [network.day(day) for day in range(days)]
    return {level: [case.opened - START for case in cases_of(batches, model, level)] for level in Sensitivity}


def report_slow_tunnels(report: Report, model: Model) -> None:
    trials = [(rate, one_off_names, "one-off names") for rate in (*RATES, *SLOWER_RATES)]
    trials.append((RATES[0], two_name_channels, "names in channels of two"))
    for rate, flood, among in trials:
        left = np.array(bytes_before_case(rate, flood(1_000_000, DAY * MOST_BYTES / rate), model))
        caught = left[left < MOST_BYTES]
        figure = f"{len(caught)} of {len(left)} caught"
        if len(caught):
            figure += f", after a median of {np.median(caught):.0f} and at most {caught.max():.0f} bytes"
        title = f"Tunnels of {rate:,} bytes a day among a million {among}"
        if rate in RATES:
            report.check(title, figure, "all, before 1 kB", len(caught) == len(left))
        else:
            report.note(title, figure)


def report_false_cases(report: Report, model: Model) -> None:
    networks = [false_cases(seed, model) for seed in SEEDS]
    for level in Sensitivity:
        opened = [ts for network in networks for ts in network[level]]
        daily = len(opened) / len(SEEDS) / DAYS
        first = sum(ts < DAY for ts in opened) / len(SEEDS)
        title = f"False cases a day, {HOSTS:,} hosts, sensitivity {level}"
        figure = f"{daily:.2f}, and {first:.2f} on the first day"
        if level is Sensitivity.NORMAL:
            report.check(title, figure, "at most 0.5, and 1", daily <= 0.5 and first <= 1)
        else:
            report.note(title, figure)
    counts = [len(network[Sensitivity.NORMAL]) for network in networks]
    report.note(f"False cases in {DAYS} days of each network", str(counts))


def main() -> None:
    model = Model.load()
    report = Report("Detection, simulated")
    report_slow_tunnels(report, model)
    report_false_cases(report, model)
    report.finish()


if __name__ == "__main__":
    main()
