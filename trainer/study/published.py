"""The design of the SEI case study: four features, and textbook MD3 over queries."""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from exfilwatch.datasets.exfil.campaigns import Obfuscation
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Pipeline, Scored
from exfilwatch.detector.thresholds import FLAGGED
from exfilwatch.sensor.batch import EXFIL, Batch
from exfilwatch.sensor.features.extractor import Extractor
from exfilwatch.sensor.features.registry import BASIC_FEATURES
from exfilwatch.sensor.features.trigrams import Trigrams
from exfilwatch.trainer.loop.events import LoopEvent
from exfilwatch.trainer.study import textbook_md3
from exfilwatch.trainer.study.design import Design
from exfilwatch.trainer.study.result import Density, Happening, Run
from exfilwatch.trainer.study.traffic import Day, Traffic
from exfilwatch.trainer.training.dataset import TrainingSet
from exfilwatch.trainer.training.fitting import Recipe, fit

SHARE = 0.2  # of queries that are exfiltration
# Milder than the drift that the product's design meets. Under about 100 characters, every pair of
# the four features calls a name benign, so the margin stays empty and this design never notices.
HIDING = Obfuscation(length=120, words=True, gap=120, domains=1)
_TRAINING_DAYS = 5
_CHUNK = 2500  # the paper's N: samples in a reference, and labels asked for on a suspicion


class Published(Design):
    """MD3 takes each day's queries at its end and in random order, since it assumes that samples are
    independent: in time order, every burst is an alarm. On a suspicion N of them are labelled, and
    become the reference. If accuracy on them has fallen, a new model learns them too, with no gate."""

    def __init__(self, starter: Model, traffic: Traffic) -> None:
        self._recipe = Recipe(BASIC_FEATURES, trees=20, subspace=True, seed=traffic.seed)
        self._rng, self._starter = np.random.default_rng(traffic.seed), starter
        self._known = _first_rows(traffic, starter.trigrams, self._rng)
        super().__init__(self._fitted(self._known), Run("as published", SHARE, traffic.drift_day))
        self._md3 = self._calibrated(self._known)

    def _score(self, stream: Batch, day: Day) -> list[Scored]:
        return list(self.pipeline.run([stream]))

    def _recall(self, pipeline: Pipeline, day: list[Scored], reviewed: set[int]) -> float:
        """Of queries, by the forest alone: our second stage is no part of this design."""
        scores = np.concatenate([part.scores[part.batch.label == EXFIL] for part in day])
        return float(np.count_nonzero(scores >= FLAGGED) / max(len(scores), 1))

    def _end_day(self, scored: list[Scored], day: Day) -> None:
        scores = self._rng.permutation(np.concatenate([part.scores for part in scored]))
        density = float(
            textbook_md3.in_margin(scores).mean()
        )  # the day's, around which MD3's moving average wanders
        self.run.densities.append(Density(day.number + 0.5, density, *self._md3.band))
        if self._md3.watch(scores) is not None:
            now = self._day_of(self.pipeline.now)
            self.run.events.append(Happening(now, LoopEvent.ALARM, "margin density left its band"))
            self._judge(scored, now)

    def _judge(self, day: list[Scored], now: float) -> None:
        features = np.concatenate([part.features for part in day])
        labelled = _sample(features, np.concatenate([part.batch.label for part in day]), _CHUNK, self._rng)
        self.run.label_times.append((now, len(labelled)))
        if self._md3.confirms(self.pipeline.model.forest.score(labelled.features), labelled.label):
            self._known = TrainingSet.join([self._known, labelled])
            self.pipeline.swap(self._fitted(self._known))
            self.run.events.append(
                Happening(now, LoopEvent.DRIFT_CONFIRMED, "accuracy fell on the labelled queries")
            )
            self.run.events.append(Happening(now, LoopEvent.MODEL_SWAPPED, f"retrained on {_CHUNK:,} labels"))
        else:
            self.run.events.append(
                Happening(now, LoopEvent.ALARM_DISMISSED, "accuracy held on the labelled queries")
            )
        self._md3 = self._calibrated(labelled)

    def _fitted(self, rows: TrainingSet) -> Model:
        return self._starter.refitted(fit(rows, self._recipe))

    def _calibrated(self, labelled: TrainingSet) -> textbook_md3.MD3:
        def scorer(rows: NDArray[Any], _: NDArray[Any]) -> textbook_md3.Scorer:
            forest = fit(labelled[rows], self._recipe)
            return lambda tested: forest.score(labelled.features[tested])

        return textbook_md3.MD3(textbook_md3.cross_validate(np.arange(len(labelled)), labelled.label, scorer))


def _first_rows(traffic: Traffic, trigrams: Trigrams, rng: Generator) -> TrainingSet:
    """N queries from the last days before the first."""
    extractor, parts = Extractor(trigrams), []
    for number in range(1 - _TRAINING_DAYS, 1):
        day = traffic.day(number, traffic.benign_day(number), SHARE)
        stream = Batch.join([day.benign, day.attacks]).in_time_order()
        parts.append(_sample(extractor.extract(stream)[0], stream.label, _CHUNK // _TRAINING_DAYS, rng))
    return TrainingSet.join(parts)


def _sample(
    features: NDArray[np.float32], labels: NDArray[np.int8], size: int, rng: Generator
) -> TrainingSet:
    rows = rng.choice(len(labels), size, replace=size > len(labels))
    return TrainingSet(features[rows], labels[rows], np.ones(size, np.float32), rows, np.full(size, ""))
