"""The first model, taught some lessons: its forest, its second stage and its members."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.thresholds import SUSPECT
from exfilwatch.sensor.features.registry import DISTINCT_NAMES
from exfilwatch.trainer.loop.learning.lessons import Lesson, are_exfil, sampled
from exfilwatch.trainer.loop.learning.thresholds import LEARNING
from exfilwatch.trainer.training.augmentation import augment, counterexamples
from exfilwatch.trainer.training.bags import Bags
from exfilwatch.trainer.training.dataset import TrainingSet
from exfilwatch.trainer.training.fitting import MEMBERS
from exfilwatch.trainer.training.grafting import graft
from exfilwatch.trainer.training.sampled import Sampled
from exfilwatch.trainer.training.second_stage import refit_suspicion


@dataclass(frozen=True)
class Teacher:
    first: Model
    base: TrainingSet  # which bounds what the trees learn
    bags: Bags  # and what the second stage does
    rng: Generator

    @classmethod
    def of(cls, first: Model, base: TrainingSet, ordinary: Sequence[Evidence], seed: int) -> "Teacher":
        """`ordinary` channels of this site join the base set, which was drawn from other networks. They
        only bound a lesson: no leaf is changed for their sake."""
        channels = Sampled.of(ordinary, LEARNING.most_of_sample)
        rows = channels.rows(np.zeros(len(channels), np.bool_), np.ones(len(channels.features)))
        bounds = TrainingSet.join([base, rows.scaled_to(LEARNING.recent_weight * base.weight.sum())])
        return cls(first, bounds, Bags.load(), np.random.default_rng(seed))

    def taught(self, lessons: Sequence[Lesson], boldness: float) -> Model:
        """With the first model's members, which decide no score."""
        copies = self._copies(lessons, boldness)
        forest = graft(self.first.forest, self._bounds(copies), copies, self.rng)
        is_exfil = are_exfil(lessons)
        weight = np.where(is_exfil, LEARNING.tunnel_bag_weight, LEARNING.benign_bag_weight)
        bags = Bags.join([self.bags, sampled(lessons).bags(forest, is_exfil, weight)])
        return replace(self.first, forest=forest, suspicion=refit_suspicion(self.first.suspicion, bags))

    def with_members(self, model: Model, lessons: Sequence[Lesson], boldness: float) -> Model:
        """So that what is left of a learned tunnel's ways, when it changes again, is still suspected."""
        copies = self._copies(lessons, boldness)
        members = dict(self.first.members)
        for family in sorted(members.keys() & MEMBERS.keys()):
            members[family] = graft(members[family], self.base, copies, self.rng, MEMBERS[family])
        return replace(model, members=members)

    def _bounds(self, copies: TrainingSet) -> TrainingSet:
        """With no counterexample that the first model suspects, since nobody has called it benign."""
        others = counterexamples(copies, self.base, self.rng)
        others = others[self.first.forest.score(others.features) < SUSPECT]
        weight = others.weight.sum() * LEARNING.counterexample_weight
        return TrainingSet.join([self.base, others.scaled_to(weight)])

    def _copies(self, lessons: Sequence[Lesson], boldness: float) -> TrainingSet:
        """A label weighs as much as the first model is wrong about it, or a year of labels that only
        agree with the model would drown the few that correct it."""
        channels = sampled(lessons)
        is_exfil = are_exfil(lessons)
        error = np.abs(is_exfil - channels.scores(self.first.forest))
        earned = np.minimum(error / LEARNING.full_surprise, 1) * np.where(is_exfil, 1, LEARNING.benign_weight)
        weight = np.maximum(earned, LEARNING.least_surprise)
        owner = np.arange(len(lessons)).repeat(channels.sizes)
        settled = np.clip(channels.features[:, DISTINCT_NAMES], 1, LEARNING.settled_names / boldness**2)
        part = np.where(is_exfil[owner], settled**2, 1)
        rows = channels.rows(is_exfil, weight[owner] * part / np.bincount(owner, part)[owner])
        share = min(weight.sum() * LEARNING.channel_weight, LEARNING.most_weight)
        return augment(rows, boldness, self.rng).scaled_to(self.base.weight.sum() * share * boldness)
