"""Is each kind of drift named, is ordinary traffic left alone, and how long does a diagnosis take?

python benchmarks/diagnosis.py [REAL_BENIGN_FILE...]
"""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from measuring import Report

from exfilwatch.datasets.network.days import Network
from exfilwatch.datasets.scenarios.shifts import SCENARIOS, random_names, two_days
from exfilwatch.detector.drift.diagnosis.compare import diagnose
from exfilwatch.detector.drift.diagnosis.window import Window
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.batch import UNLABELLED, Batch
from exfilwatch.sensor.features.extractor import read_names
from exfilwatch.sensor.sources.merge import MAX_BATCH, read_all
from exfilwatch.sensor.tally import Tally

SEEDS = range(100, 110)  # no threshold was chosen on these
HOSTS = 100
MODEL = Model.load()


def window(batch: Batch, tally: Tally | None = None, pipeline: Pipeline | None = None) -> Window:
    return Window.of(pipeline or Pipeline(MODEL), [batch], tally)


def unlabelled(batch: Batch) -> Batch:
    return replace(batch, label=np.full(len(batch), UNLABELLED, np.int8))


def pieces(batch: Batch, size: int) -> Iterator[Batch]:
    return (batch.slice(at, min(at + size, len(batch))) for at in range(0, len(batch), size))


def listed(kinds: Counter[str | None]) -> str:
    return ", ".join(f"{kind or 'no drift'} in {count}" for kind, count in kinds.most_common())


def scenarios(report: Report) -> None:
    for kind in SCENARIOS:
        with_labels: Counter[str | None] = Counter()
        without: Counter[str | None] = Counter()
        for seed in SEEDS:
            days = two_days(kind, Network(HOSTS, seed))
            with_labels[diagnose(*(window(*day) for day in days)).kind] += 1
            without[diagnose(*(window(unlabelled(day.batch), day.tally) for day in days)).kind] += 1
        title = f"Scenario of {kind or 'no'} drift"
        report.check(title, listed(with_labels), f"{kind or 'no drift'} in all", set(with_labels) == {kind})
        report.note(f"{title}, without labels", listed(without))


def running_sensor(report: Report) -> None:
    """One pipeline for a week, as in the service, with no labels and no attack."""
    pairs = {
        "first day, second": (0, 1),
        "first day, Sunday": (0, 6),
        "Wednesday, Thursday": (2, 3),
        "Friday, Saturday": (4, 5),
    }
    named: dict[str, Counter[str | None]] = {title: Counter() for title in pairs}
    for seed in SEEDS:
        network, pipeline = Network(HOSTS, seed), Pipeline(MODEL)
        week = [window(unlabelled(network.day(day)), pipeline=pipeline) for day in range(7)]
        for title, (first, second) in pairs.items():
            named[title][diagnose(week[first], week[second]).kind] += 1
    for title, kinds in named.items():
        report.check(f"Ordinary days: {title}", listed(kinds), "no drift in all", set(kinds) == {None})


def random_splits(report: Report, path: Path) -> None:
    batch = Batch.join(list(read_all([path], Tally())))
    keys, channel = np.unique(read_names(batch, MODEL.trigrams).facts["channel"], return_inverse=True)
    found = []
    for seed in SEEDS[:3]:
        side = (np.random.default_rng(seed).random(len(keys)) < 0.5)[channel]
        found.append(diagnose(window(batch.take(side)), window(batch.take(~side))))
    kinds = Counter(one.kind for one in found)
    title = f"{path.name}, {len(keys):,} channels split at random"
    report.check(title, listed(kinds), "no drift in all", set(kinds) == {None})


def only_length(report: Report) -> None:
    pairs = ((random_names(seed, (5, 15)), random_names(seed + len(SEEDS), (20, 40))) for seed in SEEDS)
    found = [diagnose(*map(window, pair)) for pair in pairs]
    first: Counter[str | None] = Counter(one.features[0].name for one in found)
    title = "Only length changes: the feature named first"
    report.check(title, listed(first), "length in all", set(first) == {"length"})


def speed(report: Report) -> None:
    network, windows = Network(3000, SEEDS[0]), []
    for day, size in ((1, MAX_BATCH), (2, 1000)):
        filled, spent = Window(0), 0.0
        for scored in Pipeline(MODEL).run(pieces(network.day(day), size)):
            start = time.process_time()
            filled.add(scored)
            spent += time.process_time() - start
        windows.append(filled)
        rate = filled.queries / spent
        saved = sum(array.nbytes for array in filled.save().values())
        report.note(f"{filled.queries:,} queries in batches of {size:,}", f"{rate:,.0f}/s, {saved:,} bytes")
    start, began = time.process_time(), time.perf_counter()
    diagnose(*windows)
    spent, waited = time.process_time() - start, time.perf_counter() - began
    report.note("Their diagnosis", f"{spent:.1f} s of processor time, {waited:.1f} s by the clock")


def main() -> None:
    report = Report(f"Diagnosis, {len(SEEDS)} seeds")
    speed(report)
    for name in sys.argv[1:]:
        random_splits(report, Path(name))
    only_length(report)
    scenarios(report)
    running_sensor(report)
    report.finish()


if __name__ == "__main__":
    main()
