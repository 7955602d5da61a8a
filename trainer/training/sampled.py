"""Some channels' kept samples as columns, and what a model makes of each channel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from exfilwatch.detector.drift.likeness import points_of
from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.evidence.sample import SAMPLE
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.model.forest import Forest
from exfilwatch.detector.model.suspicion import Sum, inputs_of
from exfilwatch.detector.thresholds import FLAGGED
from exfilwatch.sensor.batch import BENIGN, EXFIL
from exfilwatch.sensor.features.registry import NOVELTY, REPEATED
from exfilwatch.trainer.training.bags import Bags
from exfilwatch.trainer.training.dataset import TrainingSet

Values = NDArray[np.float64]  # one for each channel


@dataclass(frozen=True, eq=False)
class Sampled:
    features: NDArray[np.float32]  # of each sample
    is_known: NDArray[np.bool_]  # it has a known shape
    stands_for: NDArray[np.float64]  # distinct names of its channel; none, for a repeat
    members: sparse.csr_array  # 1 for each channel and each of its samples
    queries: Values

    @classmethod
    def of(cls, channels: Sequence[Evidence], most_of_sample: float) -> "Sampled":
        samples = np.concatenate([np.zeros(0, SAMPLE), *(one.samples for one in channels)], dtype=SAMPLE)
        sizes = np.array([len(one.samples) for one in channels], np.intp)
        edges = np.append(0, np.cumsum(sizes))
        members = sparse.csr_array(
            (np.ones(len(samples)), np.arange(len(samples)), edges), shape=(len(channels), len(samples))
        )
        features = np.ascontiguousarray(samples["features"])
        is_distinct = features[:, NOVELTY] != REPEATED
        each = np.array([one.names for one in channels]) / np.maximum(members @ is_distinct, 1)
        stands_for = np.where(is_distinct, np.clip(each, 1, most_of_sample).repeat(sizes), 0)
        queries = np.array([one.queries for one in channels], float)
        return cls(features, samples["familiar"].copy(), stands_for, members, queries)

    def __len__(self) -> int:
        return len(self.queries)

    @property
    def sizes(self) -> NDArray[np.int32]:
        return np.asarray(np.diff(self.members.indptr))

    def looks(self) -> NDArray[np.float64]:
        """Each channel as a point of `likeness`."""
        return np.asarray(self.members @ points_of(self.features) / self.sizes[:, None])

    def scores(self, forest: Forest) -> Values:
        """The mean of each channel."""
        return np.asarray(self.members @ forest.score(self.features) / self.sizes)

    def flagged(self, forest: Forest) -> Values:
        """The share of each channel's samples."""
        return np.asarray(self.members @ (forest.score(self.features) >= FLAGGED) / self.sizes)

    def opens_case(self, model: Model) -> NDArray[np.bool_]:
        """Whether each channel by itself would open a case, by its samples."""
        bags = self.bags(model.forest, np.zeros(len(self), np.bool_), np.ones(len(self)))
        return bags.sums(model.suspicion[Sum.CHANNEL]) >= 1

    def rows(self, is_exfil: NDArray[np.bool_], weight: NDArray[np.float64]) -> TrainingSet:
        """With a label for each channel, and a weight for each sample."""
        owner = np.arange(len(self)).repeat(self.sizes)
        label = np.where(is_exfil, EXFIL, BENIGN).astype(np.int8)[owner]
        return TrainingSet(self.features, label, weight.astype(np.float32), owner, np.full(len(owner), ""))

    def bags(self, forest: Forest, is_exfil: NDArray[np.bool_], weight: Values) -> Bags:
        inputs = inputs_of(forest.score(self.features), self.features, self.is_known)
        return Bags(inputs, sparse.csr_array(self.members * self.stands_for), is_exfil, weight)
