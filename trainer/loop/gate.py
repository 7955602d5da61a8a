"""The test that a retrained model must pass to replace the current one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from exfilwatch.detector.model.forest import Forest
from exfilwatch.detector.thresholds import FLAGGED
from exfilwatch.sensor.batch import BENIGN, EXFIL
from exfilwatch.trainer.training.dataset import TrainingSet

_GAIN = 0.02  # of recall or of the false-positive rate, on the site's labels
# Two forests fitted on the same rows differ by about this much, so it is no loss.
_RECALL_SLACK, _FAMILY_SLACK = 0.01, 0.04
_FEWEST_OF_FAMILY = 50  # rows; a smaller family counts only in the overall recall
_FALSE_FACTOR, _FALSE_SLACK = 1.15, 0.001
_FLOOD, _FLOOD_SHARE = 8, 0.01  # newly flagged channels, beyond which they can't all be real


class Trial(NamedTuple):
    """What the gate looks at. Neither model was fitted on `labelled`, `base` or `recent`."""

    labelled: TrainingSet
    base: TrainingSet
    known: TrainingSet  # the site's other labels: no proof of a gain, but a loss on them is still a loss
    recent: int  # unlabelled channels
    newly_flagged: int  # of those, but for the ones that look like a labelled tunnel


@dataclass(frozen=True)
class Ruling:
    objections: list[str]
    figures: dict[str, tuple[float, float]]  # of the current model, and of the new one
    gains: bool  # on held-out labels, whatever else it does

    @property
    def passed(self) -> bool:
        return not self.objections


def flagged_share(forest: Forest, rows: TrainingSet) -> float:
    return (
        float(np.average(forest.score(rows.features) >= FLAGGED, weights=rows.weight)) if len(rows) else 0.0
    )


def leaves_room(forest: Forest, labelled: TrainingSet) -> bool:
    """Whether even a perfect model would gain on this one."""
    exfil, benign = labelled[labelled.label == EXFIL], labelled[labelled.label == BENIGN]
    missed = 1 - flagged_share(forest, exfil) if len(exfil) else 0
    return max(missed, flagged_share(forest, benign)) >= _GAIN


def judge(old: Forest, new: Forest, trial: Trial) -> Ruling:
    figures: dict[str, tuple[float, float]] = {}
    objections: list[str] = []

    def measure(name: str, rows: TrainingSet) -> tuple[float, float]:
        shares = flagged_share(old, rows), flagged_share(new, rows)
        figures.update({name: shares} if len(rows) else {})
        return shares

    def keep_recall(name: str, rows: TrainingSet, slack: float) -> tuple[float, float]:
        before, after = measure(name, rows)
        if after < before - slack:
            objections.append(f"{name} falls from {before:.1%} to {after:.1%}")
        return before, after

    def keep_quiet(name: str, rows: TrainingSet, factor: float, slack: float) -> tuple[float, float]:
        before, after = measure(name, rows)
        if after > before * factor + slack:
            objections.append(f"{name} rise from {before:.2%} to {after:.2%}")
        return before, after

    labelled, base, known = trial.labelled, trial.base, trial.known
    recall = keep_recall("recall on held-out labels", labelled[labelled.label == EXFIL], _FAMILY_SLACK)
    false = keep_quiet("false positives on held-out labels", labelled[labelled.label == BENIGN], 1, 1e-6)
    gains = max(recall[1] - recall[0], false[0] - false[1]) >= _GAIN
    if not gains:
        objections.insert(0, "it gains nothing on held-out labels: no more recall, no fewer false positives")
    keep_recall("recall on earlier labels", known[known.label == EXFIL], _FAMILY_SLACK)
    keep_quiet("false positives on earlier labels", known[known.label == BENIGN], 1, _FALSE_SLACK)
    keep_recall("recall on the base set", base[base.label == EXFIL], _RECALL_SLACK)
    for family, size in zip(*np.unique(base.family[base.label == EXFIL], return_counts=True), strict=True):
        if size >= _FEWEST_OF_FAMILY:
            keep_recall(f"recall on {family}", base[base.family == family], _FAMILY_SLACK + 3 / size)
    keep_quiet("false positives on the base set", base[base.label == BENIGN], _FALSE_FACTOR, _FALSE_SLACK)
    if trial.newly_flagged > max(_FLOOD, _FLOOD_SHARE * trial.recent):
        objections.append(
            f"it newly flags {trial.newly_flagged} of {trial.recent} recent channels, which is a flood"
        )
    return Ruling(objections, figures, gains)
