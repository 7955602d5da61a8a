"""The drift study over five seeds, and the loop under strain. docs/loop.md has the method."""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from measuring import Report

from exfilwatch.detector.model.file import Model
from exfilwatch.detector.thresholds import FLAGGED
from exfilwatch.sensor.batch import BENIGN, EXFIL, Batch
from exfilwatch.sensor.features.extractor import Extractor
from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.tally import Tally
from exfilwatch.trainer.study import published, recordings
from exfilwatch.trainer.study.analyst import Analyst
from exfilwatch.trainer.study.experiment import Ours
from exfilwatch.trainer.study.first_models import loud_model
from exfilwatch.trainer.study.result import Run
from exfilwatch.trainer.study.traffic import Traffic
from exfilwatch.trainer.training.dataset import without_reputation
from exfilwatch.trainer.training.fitting import Recipe

ROGUE_ROBIN = Path(__file__).resolve().parents[2] / "shared" / "traffic" / "check" / "exfil"
SHORT: dict[str, Any] = {"days": 22, "drift_day": 11}
NEVER = 1000  # a day
RECALL_LOSS, FALSE_RISE = 0.02, 1e-4  # beyond which a model is worse than its parent

Summary = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    share: float = 0.001
    traffic: dict[str, Any] = field(default_factory=dict)
    analyst: dict[str, Any] = field(default_factory=dict)
    subspace: bool = False
    recovered: float = 0.95
    targets: tuple[str, ...] = ("alarms", "found", "recovered", "stays", "labels", "static", "flagged")


TRIALS = {
    "published": Trial(published.SHARE, targets=("before", "static", "found at once", "recovered")),
    "1%": Trial(0.01),
    "0.1%": Trial(0.001),
    "0.02%": Trial(0.0002),
    "control": Trial(traffic={"drift_day": NEVER}, targets=("control", "flagged")),
    "roguerobin": Trial(0.01, traffic=SHORT, recovered=0.9, targets=("returns", "holds", "labels")),
    "harmless": Trial(traffic={"days": 22, "drift_day": NEVER}, targets=("worse",)),
    "mistakes": Trial(traffic=SHORT, analyst={"error_rate": 0.1}, targets=("worse",)),
    "denial": Trial(traffic=SHORT, analyst={"calls_tunnels_benign": True}, targets=("worse",)),
    "subspace": Trial(traffic=SHORT, subspace=True, targets=()),
    "no-subspace": Trial(traffic=SHORT, targets=()),
}

# Each names a figure, its target, and the test of one seed's value.
TARGETS: dict[str, tuple[str, str, Callable[[Any], bool]]] = {
    "alarms": ("false_alarms", "at most 1", lambda value: value <= 1),
    "control": ("false_alarms", "at most 2", lambda value: value <= 2),
    "before": ("recall_before", "near 1", lambda value: value >= 0.95),
    "static": ("recall_static", "under 0.5", lambda value: value < 0.5),
    "found at once": ("confirmed_day", "41", lambda value: value == 41),
    "found": ("first_alarm_day", "by 42", lambda value: value <= 42),
    "recovered": ("recovered_day", "by 43", lambda value: value <= 43),
    "stays": ("days_under_target", "0", lambda value: value == 0),
    "labels": ("labels", "at most 30", lambda value: value <= 30),
    "returns": ("recovered_day", "some day", lambda value: value is not None),
    "holds": ("recall_retrained", "at least 0.9", lambda value: value >= 0.9),
    "flagged": ("false_positive_rate", "under 0.0001", lambda value: value < 1e-4),
    "worse": ("worse_models", "0", lambda value: value == 0),
}


def traffic_of(name: str, seed: int) -> Traffic:
    traffic = Traffic(seed, **TRIALS[name].traffic)
    if name == "roguerobin":
        files = sorted(ROGUE_ROBIN.glob("*roguerobin*"))
        return replace(traffic, after=recordings.attacks(files, [], Tally(), TextOptions()))
    if name == "harmless":  # a new CDN from day 8, twice the traffic from day 15, and three weekends
        traffic = replace(traffic, volume=lambda day: 2 if day >= 15 else 1)
        traffic.network.add_service(traffic.training_days + 7)
    return traffic


def worse_models(design: Ours, traffic: Traffic) -> int:
    """Swaps to a model that does worse than its parent on a day that neither has seen."""
    number, store = traffic.days + 1, design.store
    kinds = [replace(traffic, drift_day=day) for day in (NEVER, min(traffic.drift_day, NEVER))]
    benign = without_reputation(traffic.benign_day(number))
    extractor, losses = Extractor(design.pipeline.model.trigrams), 0
    attacks = [kind.day(number, benign, 0.05).attacks.in_time_order() for kind in kinds]
    extractor.extract(traffic.benign_day(number - 1))
    stream = Batch.join([benign, attacks[0]]).in_time_order()
    features = extractor.extract(stream)[0]
    tunnels = [features[stream.label == EXFIL], Extractor(extractor.trigrams).extract(attacks[1])[0]]

    def flagged(version: int, rows: Any) -> float:
        return float(np.mean(store.model(version).forest.score(rows) >= FLAGGED))

    for version in store.versions():
        if version.parent and not version.objections:
            old, new, ordinary = version.parent, version.number, features[stream.label == BENIGN]
            misses = any(flagged(new, rows) < flagged(old, rows) - RECALL_LOSS for rows in tunnels)
            losses += misses or flagged(new, ordinary) > flagged(old, ordinary) + FALSE_RISE
    return losses


def run(name: str, seed: int) -> Summary:
    trial, traffic, starter = TRIALS[name], traffic_of(name, seed), Model.load()
    if name == "published":
        theirs = published.Published(starter, traffic)
        for number in range(1, traffic.days + 1):
            theirs.live(traffic.day(number, traffic.benign_day(number), trial.share, published.HIDING))
        return theirs.run.summary()
    analyst, recipe = Analyst(seed=seed, **trial.analyst), Recipe(seed=seed, subspace=trial.subspace)
    result = Run(name, trial.share, traffic.drift_day)
    ours = Ours(*loud_model(traffic, starter, recipe), result, analyst)
    for number in range(1, traffic.days + 1):
        ours.live(traffic.day(number, traffic.benign_day(number), trial.share))
    return result.summary(trial.recovered) | {"worse_models": worse_models(ours, traffic)}


def rows(name: str, summaries: list[Summary]) -> Iterator[tuple[str, str, str, bool]]:
    targets = {key: rest for key, *rest in map(TARGETS.__getitem__, TRIALS[name].targets)}
    for key in summaries[0]:
        values = [summary[key] for summary in summaries]
        text = ", ".join(f"{value:.3g}" if isinstance(value, float) else str(value) for value in values)
        target, holds = targets.get(key, ("", None))
        is_met = not holds or all(value is not None and holds(value) for value in values)  # type: ignore[operator]
        yield f"{name}: {key}", text, str(target), is_met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", help=f"by default all: {', '.join(TRIALS)}".replace("%", "%%"))
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    arguments = parser.parse_args()
    report = Report("The loop, seed by seed")
    for name in arguments.trials or TRIALS:
        summaries = Parallel(-1)(delayed(run)(name, seed) for seed in arguments.seeds)
        for title, figure, target, is_met in rows(name, summaries):
            report.check(title, figure, target, is_met) if target else report.note(title, figure)
    report.finish()


if __name__ == "__main__":
    main()
