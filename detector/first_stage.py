"""Stage one: queries in, scores out. A score needs only the traffic of the query's own domain."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.model.file import Model
from exfilwatch.detector.thresholds import FLAGGED
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.features.extractor import Extractor
from exfilwatch.sensor.features.novelty import ECHO, RELAYED
from exfilwatch.sensor.features.saved_tables import Arrays


class Scores(NamedTuple):
    features: NDArray[np.float32]
    facts: NDArray[Any]
    scores: NDArray[np.float32]

    def counted(self) -> dict[str, NDArray[np.bool_]]:
        """The queries that each count which a user sees is of."""
        return {
            "scored": np.ones(len(self.scores), np.bool_),
            "flagged": self.scores >= FLAGGED,
            "echoes": self.facts["copy"] == ECHO,
            "relayed": self.facts["copy"] == RELAYED,
        }


class FirstStage:
    """Set `model` to score with another from the next batch on."""

    def __init__(self, model: Model, seed: int) -> None:
        self.model = model
        self.seed = seed
        self._extractor = Extractor(model.trigrams, seed)

    def score(self, batch: Batch, keyed: Batch | None = None) -> Scores:
        """See `Extractor.extract`."""
        self._extractor.trigrams = self.model.trigrams
        features, facts = self._extractor.extract(batch, keyed)
        return Scores(features, facts, self.model.forest.score(features))

    def save(self) -> dict[str, NDArray[Any]]:
        return self._extractor.save()

    def restore(self, saved: Arrays) -> None:
        self._extractor.restore(saved)
