"""The product's own design, and the study that takes it and the published one through the days."""

import math
from collections.abc import Callable

import numpy as np

from exfilwatch.detector.drift.margin_monitor import STEP
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Scored
from exfilwatch.detector.thresholds import DAY, HOUR
from exfilwatch.sensor.batch import Batch
from exfilwatch.trainer.loop.asking import DAILY_REVIEWS
from exfilwatch.trainer.loop.learning.retraining import Job, retrain
from exfilwatch.trainer.loop.machine import Loop
from exfilwatch.trainer.loop.ports import MemoryStore
from exfilwatch.trainer.study import published
from exfilwatch.trainer.study.analyst import Analyst
from exfilwatch.trainer.study.design import Design
from exfilwatch.trainer.study.first_models import loud_model
from exfilwatch.trainer.study.result import Density, Happening, Run, Study
from exfilwatch.trainer.study.traffic import Day, Traffic
from exfilwatch.trainer.training.dataset import TrainingSet

_MORNING = 8 * HOUR  # seconds after midnight, at which the analyst comes
_LABEL_TIME = 300.0  # seconds for one label
_TRAINING_TIME = 1200.0  # seconds from the start of a retraining to its result


class Ours(Design):
    """The product's loop. The analyst comes each morning, and leaves when nothing waits and no model is
    being fitted."""

    def __init__(
        self, model: Model, base: TrainingSet, run: Run, analyst: Analyst, daily_reviews: int = DAILY_REVIEWS
    ) -> None:
        super().__init__(model, run)
        self.store = MemoryStore(model)
        self.loop = Loop(self.pipeline, self.store, daily_reviews=daily_reviews)
        self.analyst = analyst
        self._base = base
        self._job: Job | None = None
        self._job_ends = math.inf

    def _score(self, stream: Batch, day: Day) -> list[Scored]:
        self.analyst.learn_truth(day.attacks)
        scored = []
        now = day.midnight
        done = 0  # queries
        is_at_work = False
        while now < day.midnight + DAY:
            now = now + _LABEL_TIME if is_at_work else (now // STEP + 1) * STEP
            # With the first query after this moment, which takes the loop's clock there.
            end = min(int(np.searchsorted(stream.ts, now)) + 1, len(stream))
            scored.append(self.pipeline.process(stream.slice(done, end)))
            done = end
            self.loop.tick()
            if is_at_work or now == day.midnight + _MORNING:
                is_at_work = self._label(now)
            self._train(now)
            is_at_work = is_at_work or self._job is not None
        return [*scored, self.pipeline.flush()]

    def _label(self, now: float) -> bool:
        """Whether there was anything to label."""
        waiting = self.analyst.waiting(self.pipeline, self.store)
        if not waiting:
            return False
        label = self.analyst.answer(waiting[0], self.pipeline.now, self.store)
        self.run.label_times.append((self._day_of(now), 1))
        slot = None if label.of_case else self.pipeline.evidence.find(label.evidence[0])
        if slot is not None:
            self._reviewed.add(self.pipeline.evidence.serial(slot))
        self.loop.tick()
        return True

    def _train(self, now: float) -> None:
        if self._job and now >= self._job_ends:
            self.loop.finish(retrain(self._job, self._base))
            self._job = None
        if not self._job:
            self._job = self.loop.job()
            self._job_ends = now + _TRAINING_TIME

    def _end_day(self, scored: list[Scored], day: Day) -> None:
        readings, events = self.store.readings, self.store.events
        self.run.densities = [Density(self._day_of(r.ts), r.density, r.low, r.high) for r in readings]
        self.run.events = [Happening(self._day_of(e.ts), e.kind, e.message) for e in events]


def conduct(
    traffic: Traffic,
    attack_share: float,
    daily_reviews: int = DAILY_REVIEWS,
    wrong_labels: float = 0,
    on_day: Callable[[], None] = lambda: None,
) -> Study:
    """Of the shipped model, only the tables of ordinary names are used, and its second stage as a start."""
    starter = Model.load()
    model, base = loud_model(traffic, starter)
    analyst = Analyst(wrong_labels, seed=traffic.seed)
    ours = Ours(model, base, Run("ours", attack_share, traffic.drift_day), analyst, daily_reviews)
    theirs = published.Published(starter, traffic)
    for number in range(1, traffic.days + 1):
        benign = traffic.benign_day(number)
        ours.live(traffic.day(number, benign, attack_share))
        theirs.live(traffic.day(number, benign, published.SHARE, published.HIDING))
        on_day()
    is_simulated = traffic.benign is None and not traffic.before and not traffic.after
    return Study(ours.run, theirs.run, traffic.seed, is_simulated, daily_reviews, wrong_labels)
