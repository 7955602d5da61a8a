"""One attempt at a better model. It touches nothing, so it can run in another process."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from exfilwatch.detector.drift.likeness import looks
from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.model.forest import Forest
from exfilwatch.detector.thresholds import FLAGGED, THRESHOLDS
from exfilwatch.sensor.batch import EXFIL
from exfilwatch.trainer.loop.gate import Ruling, Trial, flagged_share, judge, leaves_room
from exfilwatch.trainer.loop.labels import Label, rows_from
from exfilwatch.trainer.training.augmentation import augment
from exfilwatch.trainer.training.dataset import TrainingSet
from exfilwatch.trainer.training.grafting import graft

_NO_ROOM = "it gains nothing, since the current model agrees with the held-out labels that can be learned"
_CERTAIN = 0.9  # a benign label on what scores this high is kept quiet by rule, and not learned
_HELD_OUT = 1 / 3
_BOLDNESS = 1.0, 0.4  # a model that gains, but at a cost, is fitted once more and closer to the labels
_CHANNEL_WEIGHT, _MOST_WEIGHT = 0.01, 0.2  # as shares of the base set's weight
# A benign label is kept quiet by rule anyway, and at full weight it hides the tunnels that look like it.
_BENIGN_SHARE = 0.08
_LEAST_SURPRISE, _FULL_SURPRISE = 0.01, 0.3  # a share of that weight, and the error that earns it all


@dataclass(frozen=True)
class Job:
    model: Model
    first: Model  # its oldest ancestor, which is taught every label afresh, so that a wrong one can be undone
    labels: list[Label]  # exfil and benign ones in force
    fitted: frozenset[int]  # those of them that `model` was fitted on, in whole or part
    recent: list[Evidence]  # channels with no label and no case
    seed: int


class Outcome(NamedTuple):
    model: Model
    ruling: Ruling
    fitted: list[int]  # labels
    newly_flagged: list[Evidence]


def retrain(job: Job, base: TrainingSet | None = None) -> Outcome:
    """By default, on the base set that ships."""
    rng, old = np.random.default_rng(job.seed), job.model.forest
    base_to_fit, base_to_test = (base or TrainingSet.load()).split()
    nothing = base_to_fit[np.arange(0)]
    usable = [pair for pair in rows_from(job.labels, job.model.trigrams) if _can_be_learned(pair[0])]
    fresh = TrainingSet.join([nothing, *(rows for label, rows in usable if label.id not in job.fitted)])
    earlier = TrainingSet.join([nothing, *(rows for label, rows in usable if label.id in job.fitted)])
    held = _hold_out(old, fresh, earlier, rng)
    if not leaves_room(old, fresh[held]):
        return Outcome(job.model, Ruling([_NO_ROOM], {}, gains=False), [], [])
    own = TrainingSet.join([earlier, fresh[~held]])
    lessons = _by_surprise(own, usable)
    weight = base_to_fit.weight.sum() * min(lessons.weight.sum() * _CHANNEL_WEIGHT, _MOST_WEIGHT)
    tunnels = [looks(rows.features) for label, rows in usable if label.verdict == "exfil"]
    for boldness in _BOLDNESS:
        copies = augment(lessons, boldness, rng).scaled_to(weight * boldness)
        new = graft(job.first.forest, base_to_fit, copies, rng)
        flagged = [e for e in job.recent if _flagged(new, e) >= THRESHOLDS.fewest_names > _flagged(old, e)]
        unlike = [e for e in flagged if all(np.abs(looks(e.features) - one).max() >= 1 for one in tunnels)]
        # Only so many that look like a labelled tunnel are let off, in case that label is wrong.
        counted = max(len(unlike), len(flagged) // 10)
        ruling = judge(old, new, Trial(fresh[held], base_to_test, own, len(job.recent), counted))
        if ruling.passed or not ruling.gains:
            break
    groups = set(own.group.tolist())
    fitted = sorted(label.id for label, rows in usable if groups & set(rows.group.tolist()))
    return Outcome(job.model.refitted(new, name="retrained", labels=len(fitted)), ruling, fitted, flagged)


def _is_mistaken(forest: Forest, rows: TrainingSet) -> bool:
    """Whether the forest gets a good part of a label's or a channel's rows wrong."""
    share = flagged_share(forest, rows)
    return share < 0.75 if rows.label[0] == EXFIL else share > 0.2


def _can_be_learned(label: Label) -> bool:
    """A forest that had to call a plain tunnel benign, rightly or not, would miss real ones."""
    return bool(label.verdict == "exfil" or np.median(_scores_then(label)) < _CERTAIN)


def _scores_then(label: Label) -> NDArray[np.float32]:
    """As the analyst saw them."""
    return np.concatenate([evidence.samples["score"] for evidence in label.covered()])


def _hold_out(old: Forest, fresh: TrainingSet, earlier: TrainingSet, rng: Generator) -> NDArray[np.bool_]:
    """A third of the channels of each kind: by label, and by whether the old model gets them wrong.
    A kind with one channel gives its latest queries instead."""
    kinds: dict[tuple[int, bool], list[int]] = {}
    for group in rng.permutation(np.setdiff1d(fresh.group, earlier.group)).tolist():
        rows = fresh[fresh.group == group]
        kinds.setdefault((int(rows.label[0]), _is_mistaken(old, rows)), []).append(group)
    held = np.zeros(len(fresh), bool)
    for groups in kinds.values():
        if len(groups) > 1:
            held |= np.isin(fresh.group, groups[: max(round(len(groups) * _HELD_OUT), 1)])
        else:
            places = np.flatnonzero(fresh.group == groups[0])
            held[places[len(places) - int(len(places) * _HELD_OUT) :]] = True
    return held


def _by_surprise(rows: TrainingSet, labelled: list[tuple[Label, TrainingSet]]) -> TrainingSet:
    """A label weighs as much as the model was wrong when it was given, or a year of labels that only
    agreed with the model would drown the few that corrected it."""
    surprise: dict[int, float] = {}
    for label, own in labelled:
        error = abs((label.verdict == "exfil") - float(_scores_then(label).mean()))
        earned = min(error / _FULL_SURPRISE, 1) * (1 if label.verdict == "exfil" else _BENIGN_SHARE)
        for group in set(own.group.tolist()):
            surprise[group] = max(surprise.get(group, _LEAST_SURPRISE), earned)
    return replace(
        rows, weight=rows.weight * np.array([surprise[g] for g in rows.group.tolist()], np.float32)
    )


def _flagged(forest: Forest, evidence: Evidence) -> int:
    return int(np.count_nonzero(forest.score(evidence.features) >= FLAGGED))
