"""How slow a tunnel is caught, how quiet a large network is, and what a forwarder costs.

    python benchmarks/detection.py ../shared/traffic

docs/model-card.md has the method and the figures.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from measuring import EXFILWATCH, Report

from exfilwatch.datasets.exfil.campaigns import Campaign, Dialect
from exfilwatch.datasets.network.days import DAY, START, Network
from exfilwatch.detector.cases.case import Case, CaseEvent
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.batch import Batch

HOSTS, DAYS = 1000, 3
SEEDS = range(100, 120)  # neither the model nor a threshold was chosen on these
FORWARDER = "10.255.0.53"
RATE, MOST_BYTES = 4000, 1000  # bytes a day, and those that may leave
SLOWER_RATES = (1000, 250, 60, 30, 15, 8, 4)
LENGTHS = ((10, 10), (20, 20), (35, 35), (60, 60), (10, 60))  # of names, in characters
BITS = {"hex": 4, "base32": 5}
REPEATS = 3


def cases_of(batches: list[Batch], model: Model) -> list[Case]:
    pipeline = Pipeline(model)
    notices = [notice for scored in pipeline.run(batches) for notice in scored.notices]
    return [notice.case for notice in notices if notice.kind == CaseEvent.OPENED]


def one_off_names(count: int, seconds: float) -> Batch:
    """Each of 16 random letters, under a domain of its own, from one of 1,000 clients."""
    pattern = Dialect("one-off", "{letter:16}.{brand:3}{letter:2}")
    clients = tuple(f"10.8.{number >> 8}.{number & 255}" for number in range(1000))
    return Campaign(pattern, ("com",), clients, START, count, seconds / count).traffic()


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


def false_cases(seed: int, model: Model, days: int = DAYS) -> list[float]:
    """When each opened, in seconds from the start."""
    network = Network(HOSTS, seed)
    return [case.opened - START for case in cases_of([network.day(day) for day in range(days)], model)]


def score(traffic: Path, forwarded: bool, listed: bool = False) -> tuple[dict[str, Any], str]:
    """The summary of the folder's own scorer, and its line for each family."""
    command = [sys.executable, __file__, "--as-forwarder"] if forwarded else [str(EXFILWATCH)]
    settings = {"EXFILWATCH_FORWARDERS": json.dumps([FORWARDER])} if listed else {}
    scorer = [traffic / "score", traffic / "check", *command]
    lines = subprocess.check_output(scorer, text=True, env=os.environ | settings).splitlines()
    families = [" ".join(line.split()) for line in lines if re.fullmatch(r"\S+ +\d+ of \d+", line)]
    return json.loads(lines[-1]), ", ".join(families)


def replay_as_forwarder(table: Path) -> None:
    """Stands in for `replay --json`.

    The scorer finds a capture's cases by its clients, so each case gets back the clients that asked
    for its domains, or for its sample names if it has none.
    """
    header, *rows = (line.split("\t") for line in table.read_text().splitlines())
    text = "\n".join(map("\t".join, [header, *([ts, FORWARDER, *rest] for ts, _, *rest in rows)]))
    for line in subprocess.check_output(
        [EXFILWATCH, "replay", "--json", "-"], input=text, text=True
    ).splitlines():
        case = json.loads(line)
        zones = tuple(f".{name.lower()}" for name in case["domains"] or case["samples"])
        clients = {client for _, client, name, _ in rows if f".{name.lower()}".endswith(zones)}
        print(json.dumps(case | {"clients": sorted(clients)}))


def report_slow_tunnels(report: Report, model: Model) -> None:
    for rate in (RATE, *SLOWER_RATES):
        left = np.array(bytes_before_case(rate, one_off_names(1_000_000, DAY * MOST_BYTES / rate), model))
        caught = left[left < MOST_BYTES]
        figure = f"{len(caught)} of {len(left)} caught"
        figure += (
            f", after a median of {np.median(caught):.0f} and at most {caught.max():.0f} bytes"
            if len(caught)
            else ""
        )
        title = f"Tunnels of {rate:,} bytes a day among a million one-off names"
        if rate == RATE:
            report.check(title, figure, "all, before 1 kB", len(caught) == len(left))
        else:
            report.note(title, figure)


def report_false_cases(report: Report, model: Model) -> None:
    found = [false_cases(seed, model) for seed in SEEDS]
    counts, early = list(map(len, found)), sum(ts < 3600 for times in found for ts in times)
    daily = sum(counts) / len(SEEDS) / DAYS
    report.check(f"False cases a day, {HOSTS:,} hosts", f"{daily:.2f}", "at most 1", daily <= 1)
    first = sum(ts < DAY for times in found for ts in times) / len(SEEDS)
    report.check("The same, on the first day alone", f"{first:.2f}", "at most 1", first <= 1)
    report.note(f"The same, in {DAYS} days of each network", f"{counts}; {early} in a first hour")


def report_check(report: Report, traffic: Path) -> None:
    found, families = score(traffic, forwarded=False)
    limits = {"false_domains": 2, "hard_flagged": 1, "median_names_before_case": 5}
    is_met = found["caught"] >= 32 and not found["families_missed"]
    report.check("check/: captures caught", f"{found['caught']}: {families}", "32, and every family", is_met)
    for name, most in limits.items():
        report.check(f"check/: {name}", str(found[name]), f"at most {most}", found[name] <= most)
    for title, listed in (("a listed", True), ("an unknown", False)):
        found, families = score(traffic, forwarded=True, listed=listed)
        report.check(
            f"check/ behind {title} forwarder", families, "every family", not found["families_missed"]
        )
        report.note("The same, in all", json.dumps(found))


def main() -> None:
    if sys.argv[1:2] == ["--as-forwarder"]:
        return replay_as_forwarder(Path(sys.argv[-1]))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traffic", type=Path)
    traffic, model, report = parser.parse_args().traffic.resolve(), Model.load(), Report("Detection")
    report_slow_tunnels(report, model)
    report_false_cases(report, model)
    report_check(report, traffic)
    report.finish()


if __name__ == "__main__":
    main()
