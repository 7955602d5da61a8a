"""What labels teach: each labelled channel's samples, with today's features."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.drift.likeness import distances, looks
from exfilwatch.detector.drift.margin import data_bits
from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.evidence.sample import SAMPLE
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.model.known_shapes import find_known
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.features import registry as c
from exfilwatch.sensor.features.extractor import read_names
from exfilwatch.sensor.names import MAX_NAME
from exfilwatch.trainer.loop.labels import Label, own_evidence
from exfilwatch.trainer.loop.learning.thresholds import LEARNING
from exfilwatch.trainer.training.sampled import Sampled

_FEWEST_DATA_BITS = 16  # as `features.history` counted them when the last four features were added
_USUAL_AGE = 1.5  # days, half the feature's range: the estimate for a domain that has several clients


@dataclass(frozen=True, eq=False)
class Lesson:
    """One channel of one label."""

    label: int
    is_exfil: bool
    evidence: Evidence

    @cached_property
    def point(self) -> NDArray[np.float64]:
        return looks(self.evidence.features)

    def part(self, samples: slice) -> "Lesson":
        return replace(self, evidence=replace(self.evidence, samples=self.evidence.samples[samples]))


def lessons_from(labels: Iterable[Label], model: Model) -> list[Lesson]:
    owned = [(label, evidence) for label, channels in own_evidence(labels) for evidence in channels]
    channels = refreshed([evidence for _, evidence in owned], model)
    pairs = zip(owned, channels, strict=True)
    return [Lesson(label.id, label.verdict == "exfil", evidence) for (label, _), evidence in pairs]


def refreshed(channels: Sequence[Evidence], model: Model) -> list[Evidence]:
    """With today's features, which a label from an earlier release lacks."""
    if not channels:
        return []
    samples = np.concatenate([one.samples for one in channels], dtype=SAMPLE)
    _read_again(samples, model)
    parts = np.split(samples, np.cumsum([len(one.samples) for one in channels])[:-1])
    for part in parts:
        _estimate_history(part["features"])
    return [replace(one, samples=part) for one, part in zip(channels, parts, strict=True)]


def sampled(lessons: Sequence[Lesson]) -> Sampled:
    return Sampled.of([lesson.evidence for lesson in lessons], LEARNING.most_of_sample)


def are_exfil(lessons: Sequence[Lesson]) -> NDArray[np.bool_]:
    return np.array([lesson.is_exfil for lesson in lessons], np.bool_)


def sent_by(channel: Evidence) -> float:
    """Bits of new information, and at least 1."""
    return max(float(data_bits(channel.samples).max()), 1)


def are_missed(model: Model, tunnels: Sequence[Evidence]) -> NDArray[np.bool_]:
    """Flags alone are no catch: a tunnel of short names can be flagged throughout, and open no case."""
    channels = Sampled.of(tunnels, LEARNING.most_of_sample)
    return (channels.flagged(model.forest) < LEARNING.learned_share) | ~channels.opens_case(model)


def mistaken(model: Model, lessons: Sequence[Lesson]) -> list[Lesson]:
    """Those of which the model gets the case wrong, or a good part of the queries."""
    channels = sampled(lessons)
    is_false = (channels.flagged(model.forest) > LEARNING.false_share) | channels.opens_case(model)
    is_wrong = np.where(are_exfil(lessons), are_missed(model, [one.evidence for one in lessons]), is_false)
    return [lessons[at] for at in np.flatnonzero(is_wrong).tolist()]


def kinds_of(lessons: Sequence[Lesson]) -> list[list[Lesson]]:
    """Groups with one verdict, in which each lesson looks like the group's first."""
    kinds = []
    left = list(lessons)
    while left:
        is_alike = distances(np.array([lesson.point for lesson in left]), left[0].point) < 1
        is_member = is_alike & (are_exfil(left) == left[0].is_exfil)
        kinds.append([left[at] for at in np.flatnonzero(is_member)])
        left = [left[at] for at in np.flatnonzero(~is_member)]
    return kinds


def _read_again(samples: NDArray[Any], model: Model) -> None:
    """Compute again all that follows from the raw queries, since a label may be older than a feature."""
    batch = Batch(
        qtype=samples["qtype"].copy(),
        names=samples["name"][np.arange(MAX_NAME) < samples["size"][:, None]],
        offsets=np.append(0, np.cumsum(samples["size"], dtype=np.int64)),
    )
    features, facts = read_names(batch, model.trigrams)
    samples["features"][:, : len(c.NAME_FEATURES)] = features[:, : len(c.NAME_FEATURES)]
    samples["familiar"] = find_known(model.known_shapes, batch, facts, features)


def _estimate_history(rows: NDArray[np.float32]) -> None:
    """Labels from release 0.1.0 lack the last four features. As zeros, those would tell old labels from
    all other rows, and a tree would learn just that. The samples' own shares stand in for the channel's."""
    if rows[:, [c.DATA_NAMES, c.DATA_BITS, c.SHARED_NAMES, c.DOMAIN_AGE]].any():
        return
    fresh = np.where(rows[:, c.NOVELTY] == c.NEW, rows[:, c.FRESH_BITS], 0)
    data = fresh * (1 - rows[:, c.WORD_SHARE])
    is_data = data >= _FEWEST_DATA_BITS
    is_shared = rows[:, c.NOVELTY] == c.SHARED
    if not is_data.any() and not is_shared.any():
        return  # zeros are right for such a channel
    distinct = np.count_nonzero(rows[:, c.NOVELTY] != c.REPEATED)
    rows[:, c.DATA_NAMES] = rows[:, c.DISTINCT_NAMES] * np.count_nonzero(is_data) / distinct
    rows[:, c.DATA_BITS] = rows[:, c.NEW_BITS] * data[is_data].sum() / max(fresh.sum(), 1)
    rows[:, c.SHARED_NAMES] = rows[:, c.DISTINCT_NAMES] * np.count_nonzero(is_shared) / distinct
    rows[:, c.DOMAIN_AGE] = np.where(rows[:, c.DOMAIN_CLIENTS] > 1, _USUAL_AGE, 0)
