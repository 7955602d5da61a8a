"""From the corpus to a model, with any repositories and families left out."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.model.file import Model
from exfilwatch.detector.model.forest import Forest
from exfilwatch.sensor.batch import BENIGN, EXFIL
from exfilwatch.sensor.features.registry import LENGTH
from exfilwatch.trainer.shipped.corpus import Corpus, Origin, Stream
from exfilwatch.trainer.training.bags import Bags, Names
from exfilwatch.trainer.training.dataset import TrainingSet
from exfilwatch.trainer.training.fitting import Recipe, fit, fit_members
from exfilwatch.trainer.training.second_stage import fit_suspicion

# Rows kept from each source, and what they weigh together.
_SHARES = {
    (Origin.REAL, BENIGN): (30_000, 1.4),
    (Origin.POPULAR, BENIGN): (30_000, 1.6),
    (Origin.SIMULATED, BENIGN): (90_000, 3.0),
    (Origin.REAL, EXFIL): (12_000, 0.5),
    (Origin.SIMULATED, EXFIL): (70_000, 1.6),
}
_UNIT_WEIGHT = 30_000
_EASY = 0.02  # added to a benign row's score, to give its chance of being drawn
_CORRECTION = 0.5  # easy rows make up for only part of their thinning
_USUAL_LENGTH = 30  # characters
_COSTS = (0.5, 1.25)  # of missing a name, at least and at most: the more it can carry, the more
_QUICK = Recipe(trees=12, leaves=600, drawn=40_000)


class Fitted(NamedTuple):
    model: Model
    base: TrainingSet
    bags: Bags


class Builder:
    """Keeps what all folds of a cross-validation share."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus

    def build(self, repositories: Collection[str] = (), families: Collection[str] = ()) -> Fitted:
        """Without these repositories and families."""
        streams = [
            one
            for one in self._corpus.streams
            if one.repository not in repositories and one.family not in families
        ]
        base = _draw(streams, self._judge).rounded()
        rows = base.split()[0]
        named = [one.names for one in streams if one.names]
        scores = [self._unbiased_forest.score(names.features) for names in named]
        suspicion, bags = fit_suspicion(Names.join(named), np.concatenate(scores))
        about = {"name": "starter", "rows": len(rows)}
        corpus = self._corpus
        model = Model(fit(rows), corpus.trigrams, corpus.known_shapes, suspicion, fit_members(rows), about)
        return Fitted(model, base, bags)

    @cached_property
    def _without_captures(self) -> list[Stream]:
        return [one for one in self._corpus.streams if one.origin is not Origin.REAL]

    @cached_property
    def _judge(self) -> Forest:
        """Finds the hard benign rows: a tiny share of any network, and the source of every false case."""
        return fit(_draw(self._without_captures, None), _QUICK)

    @cached_property
    def _unbiased_forest(self) -> Forest:
        """The second stage must learn what scores mean on traffic that the forest has never seen."""
        return fit(_draw(self._without_captures, self._judge).split()[0])


def _draw(streams: Iterable[Stream], judge: Forest | None) -> TrainingSet:
    rng = np.random.default_rng(0)
    parts = []
    for (origin, label), (count, share) in _SHARES.items():
        found = [one.rows[one.rows.label == label] for one in streams if one.origin is origin and one.rows]
        if not found:
            continue
        rows = TrainingSet.join(found)
        ease = np.ones(len(rows), np.float32)  # with which each row is drawn
        weight = rows.weight
        if label == EXFIL:
            weight = weight * np.clip(rows.features[:, LENGTH] / _USUAL_LENGTH, *_COSTS)
            if origin is Origin.REAL:  # one author's eighty captures of iodine are not eighty tools
                _, family, sizes = np.unique(rows.family, return_inverse=True, return_counts=True)
                ease = (1 / sizes[family]).astype(np.float32)
        elif judge:
            ease = judge.score(rows.features) + _EASY
        chosen = np.sort(np.argsort(rng.exponential(size=len(rows)) / ease)[:count])
        if label == BENIGN:
            weight = weight / _chances(ease, len(chosen)) ** _CORRECTION
        parts.append(replace(rows, weight=weight.astype(np.float32))[chosen].scaled_to(share * _UNIT_WEIGHT))
    return TrainingSet.join(parts)


def _chances(ease: NDArray[np.float32], count: int) -> NDArray[np.float32]:
    """Of being among `count` rows drawn without replacement: 1 - exp(-r * ease), for the r that fits."""
    rate = 1.0
    for _ in range(20):
        rate *= count / float(np.sum(1 - np.exp(-ease * rate)))
    return np.asarray(1 - np.exp(-ease * rate), np.float32)
