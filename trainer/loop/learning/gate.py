"""The test that a model must pass to replace the current one, in queries and in cases.

`gain` asks whether what labels taught carries over to channels that a model was not fitted on. `losses`
asks whether a model is worse anywhere: on the site's labels, on the base set, or on recent traffic.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.drift.likeness import distances
from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.model.suspicion import Sum
from exfilwatch.detector.thresholds import FLAGGED, THRESHOLDS
from exfilwatch.sensor.batch import BENIGN, EXFIL
from exfilwatch.trainer.loop.learning.lessons import Lesson, kinds_of, sampled
from exfilwatch.trainer.loop.learning.thresholds import LEARNING
from exfilwatch.trainer.training.bags import Bags
from exfilwatch.trainer.training.dataset import TrainingSet
from exfilwatch.trainer.training.sampled import Sampled

Pair = tuple[float, float]  # of the current model, and of the new one

NO_GAIN = "it gains nothing on held-out labels: no more recall, no fewer false positives"


@dataclass(frozen=True)
class Ruling:
    objections: list[str] = field(default_factory=list)
    figures: dict[str, Pair] = field(default_factory=dict)

    @property
    def passed(self) -> bool:
        return not self.objections

    def __add__(self, other: "Ruling") -> "Ruling":
        return Ruling(self.objections + other.objections, self.figures | other.figures)

    def keep_recall(self, name: str, shares: Pair, slack: float) -> None:
        before, after = self.figures[name] = shares
        if after < before - slack:
            self.objections.append(f"{name} falls from {before:.1%} to {after:.1%}")

    def keep_quiet(self, name: str, shares: Pair, slack: float, factor: float = 1) -> None:
        before, after = self.figures[name] = shares
        if after > before * factor + slack:
            self.objections.append(f"{name} rise from {before:.2%} to {after:.2%}")


class Recent:
    """The site's latest channels that have no label and no case."""

    def __init__(self, channels: Sequence[Evidence]) -> None:
        self.channels = channels
        self.sampled = Sampled.of(channels, LEARNING.most_of_sample)
        self.points = self.sampled.looks()

    def newly_flagged(self, old: Model, new: Model) -> NDArray[np.intp]:
        """The places of those that only the new model opens a case on, or flags several queries of."""
        return np.flatnonzero(self._is_flagged(new) & ~self._is_flagged(old))

    def added_flags(self, old: Model, new: Model) -> NDArray[np.float64]:
        """About how many more of each channel's queries the new model flags."""
        return (self.sampled.flagged(new.forest) - self.sampled.flagged(old.forest)) * self.sampled.queries

    def distance_to(self, tunnels: Sequence[Lesson]) -> NDArray[np.float64]:
        """From each channel to the nearest of these."""
        nearest = np.full(len(self.channels), np.inf)
        for tunnel in tunnels:
            nearest = np.minimum(nearest, distances(self.points, tunnel.point))
        return nearest

    def _is_flagged(self, model: Model) -> NDArray[np.bool_]:
        flagged = np.round(self.sampled.flagged(model.forest) * self.sampled.sizes)
        return self.sampled.opens_case(model) | (flagged >= THRESHOLDS.fewest_names)


class Trial(NamedTuple):
    """What a model may lose nothing on. No forest was fitted on `base` or `recent`."""

    lessons: Sequence[Lesson]  # no proof of a gain, but a loss on them is still a loss
    base: TrainingSet
    bags: Bags  # of the base set, for the second stage
    recent: Recent


def gain(old: Model, new: Model, kinds: Sequence[Sequence[Lesson]]) -> Ruling:
    """`new` was not fitted on these, which are some of each kind of mistake that `old` makes. It must do
    better on one kind and worse on none, so that a kind that is hard to learn holds no other back."""
    ruling = _on_labels(old, new, [lesson for kind in kinds for lesson in kind], "held-out labels")
    gains = [_gain_on(old, new, kind) for kind in kinds]
    if max(gains, default=0) < LEARNING.gain:
        ruling.objections.insert(0, NO_GAIN)
    elif ruling.passed and min(gains) < -LEARNING.label_slack:
        worst = kinds[int(np.argmin(gains))][0].evidence
        ruling.objections.append(f"it does worse on held-out labels like that of {worst.subject}")
    return ruling


def losses(old: Model, new: Model, trial: Trial) -> Ruling:
    return (
        _on_kinds(old, new, trial.lessons)
        + _on_base(old, new, trial.base)
        + _on_bags(old, new, trial.bags)
        + _on_recent(old, new, trial)
    )


def _shares(old: Model, new: Model, lessons: Sequence[Lesson]) -> tuple[Pair, Pair]:
    """Of queries that are flagged, with each channel counting alike; and of channels that open a case."""
    channels = sampled(lessons)
    queries = float(channels.flagged(old.forest).mean()), float(channels.flagged(new.forest).mean())
    cases = float(channels.opens_case(old).mean()), float(channels.opens_case(new).mean())
    return queries, cases


def _gain_on(old: Model, new: Model, kind: Sequence[Lesson]) -> float:
    """A case gained or lost decides. Failing that, queries do."""
    queries, cases = _shares(old, new, kind)
    before, after = queries if cases[0] == cases[1] else cases
    return after - before if kind[0].is_exfil else before - after


def _on_labels(old: Model, new: Model, lessons: Sequence[Lesson], where: str) -> Ruling:
    ruling = Ruling()
    tunnels = [lesson for lesson in lessons if lesson.is_exfil]
    if tunnels:
        queries, cases = _shares(old, new, tunnels)
        ruling.keep_recall(f"recall on {where}", queries, LEARNING.label_slack)
        ruling.keep_recall(f"recall of cases on {where}", cases, LEARNING.label_slack)
    benign = [lesson for lesson in lessons if not lesson.is_exfil]
    if benign:
        queries, cases = _shares(old, new, benign)
        ruling.keep_quiet(f"false positives on {where}", queries, LEARNING.label_false_slack)
        ruling.keep_quiet(f"false cases on {where}", cases, slack=0)
    return ruling


def _on_kinds(old: Model, new: Model, lessons: Sequence[Lesson]) -> Ruling:
    """On all labels, and then on each kind of tunnel: among many of another, its loss would not show."""
    ruling = _on_labels(old, new, lessons, "all labels")
    if not ruling.passed:
        return ruling
    for kind in kinds_of([lesson for lesson in lessons if lesson.is_exfil]):
        if any(after < before - LEARNING.kind_slack for before, after in _shares(old, new, kind)):
            ruling.objections.append(f"it loses labelled tunnels like that of {kind[0].evidence.subject}")
    return ruling


def _on_base(old: Model, new: Model, base: TrainingSet) -> Ruling:
    before = old.forest.score(base.features) >= FLAGGED
    after = new.forest.score(base.features) >= FLAGGED

    def shares(chosen: NDArray[np.bool_]) -> Pair:
        return _weighted(before[chosen], after[chosen], base.weight[chosen])

    ruling = Ruling()
    is_exfil = base.label == EXFIL
    ruling.keep_recall("recall on the base set", shares(is_exfil), LEARNING.recall_slack)
    for family, size in zip(*np.unique(base.family[is_exfil], return_counts=True), strict=True):
        if size >= LEARNING.fewest_of_family:
            slack = LEARNING.family_slack + LEARNING.family_rows / size
            ruling.keep_recall(f"recall on {family}", shares(base.family == family), slack)
    false = shares(base.label == BENIGN)
    ruling.keep_quiet("false positives on the base set", false, LEARNING.false_slack, LEARNING.false_factor)
    return ruling


def _on_bags(old: Model, new: Model, bags: Bags) -> Ruling:
    """Bags keep the scores that they were made with, so this tests the second stage alone."""
    before = bags.sums(old.suspicion[Sum.CHANNEL]) >= 1
    after = bags.sums(new.suspicion[Sum.CHANNEL]) >= 1

    def shares(chosen: NDArray[np.bool_]) -> Pair:
        return _weighted(before[chosen], after[chosen], bags.weight[chosen])

    ruling = Ruling()
    ruling.keep_recall("recall of cases on the base set", shares(bags.is_exfil), LEARNING.recall_slack)
    false = shares(~bags.is_exfil)
    ruling.keep_quiet("false cases on the base set", false, LEARNING.false_slack, LEARNING.false_factor)
    return ruling


def _on_recent(old: Model, new: Model, trial: Trial) -> Ruling:
    """Nearly all of it is benign. What looks like a labelled tunnel may not be, and counts for less."""
    recent = trial.recent
    apart = recent.distance_to([lesson for lesson in trial.lessons if lesson.is_exfil])
    flagged = recent.newly_flagged(old, new)
    counted = np.where(apart[flagged] < 1, LEARNING.lookalike_weight, 1).sum()
    ruling = Ruling()
    if counted > max(LEARNING.flood, LEARNING.flood_share * len(apart)):
        ruling.objections.append(
            f"it newly flags {len(flagged)} of {len(apart)} recent channels, which is a flood"
        )
        return ruling
    is_stray = ~(recent.sampled.opens_case(new) & (apart < LEARNING.near))
    added = recent.added_flags(old, new)[is_stray].sum()
    queries = recent.sampled.queries.sum()
    share = LEARNING.small_stray_share if queries < LEARNING.small_site else LEARNING.stray_share
    if added > max(LEARNING.stray_queries, share * queries):
        ruling.objections.append(
            f"it flags about {added:,.0f} more of {queries:,.0f} recent queries, unlike any labelled tunnel's"
        )
    return ruling


def _weighted(before: NDArray[np.bool_], after: NDArray[np.bool_], weight: NDArray[np.floating]) -> Pair:
    total = max(float(weight.sum()), 1e-9)
    return float(weight[before].sum()) / total, float(weight[after].sum()) / total
