"""The product's own design, and the study that takes it and the published one through the days."""

from collections.abc import Callable, Iterator

import numpy as np

from exfilwatch.datasets.network.days import DAY
from exfilwatch.detector.drift.margin_monitor import STEP
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Scored
from exfilwatch.sensor.batch import Batch
from exfilwatch.trainer.loop.machine import Loop
from exfilwatch.trainer.loop.ports import MemoryStore
from exfilwatch.trainer.loop.retraining import retrain
from exfilwatch.trainer.study import published
from exfilwatch.trainer.study.analyst import Analyst
from exfilwatch.trainer.study.design import Design
from exfilwatch.trainer.study.result import Density, Happening, Run, Study
from exfilwatch.trainer.study.traffic import Day, Traffic
from exfilwatch.trainer.training.dataset import TrainingSet, rows_of, without_reputation
from exfilwatch.trainer.training.fitting import Recipe, fit

_MORNING = 8  # queries, which are enough to move the clock into a day


class Ours(Design):
    """The product's loop, with an analyst who comes once a day, as it begins."""

    def __init__(self, starter: Model, base: TrainingSet, run: Run, analyst: Analyst, recipe: Recipe) -> None:
        super().__init__(starter.refitted(fit(base.split()[0], recipe)), run)
        self.store = MemoryStore(self.pipeline.model)
        self._loop, self._base, self._analyst = Loop(self.pipeline, self.store), base, analyst

    def _score(self, stream: Batch, day: Day) -> list[Scored]:
        self._analyst.learn_truth(day.attacks)
        scored: list[Scored] = []
        for batch in _hours(stream, day.midnight):
            scored.append(self.pipeline.process(batch))
            self._loop.tick()
            if len(scored) == 1:
                self._call_analyst(day)
            if job := self._loop.job():
                self._loop.finish(retrain(job, self._base))
        return [*scored, self.pipeline.flush()]

    def _call_analyst(self, day: Day) -> None:
        """Who stays for any reviews that the first labels lead to."""
        while labels := self._analyst.work(self.pipeline, self.store):
            self.run.label_times.append((day.number, len(labels)))
            slots = [self.pipeline.evidence.find(label.evidence[0]) for label in labels if not label.of_case]
            self._reviewed |= {self.pipeline.evidence.serial(slot) for slot in slots if slot is not None}
            self._loop.tick()

    def _end_day(self, scored: list[Scored], day: Day) -> None:
        readings, events = self.store.readings, self.store.events
        self.run.densities = [Density(self._day_of(r.ts), r.density, r.low, r.high) for r in readings]
        self.run.events = [Happening(self._day_of(e.ts), e.kind, e.message) for e in events]


def training_rows(traffic: Traffic, starter: Model) -> TrainingSet:
    return rows_of([without_reputation(traffic.training())], starter.trigrams, "loud", traffic.seed)


def conduct(traffic: Traffic, attack_share: float, on_day: Callable[[], None] = lambda: None) -> Study:
    """Of the shipped model, only the tables of ordinary names are used."""
    starter, seed = Model.load(), traffic.seed
    base = training_rows(traffic, starter)
    ours = Ours(starter, base, Run("ours", attack_share, traffic.drift_day), Analyst(), Recipe(seed=seed))
    theirs = published.Published(starter, traffic)
    for number in range(1, traffic.days + 1):
        benign = traffic.benign_day(number)
        ours.live(traffic.day(number, benign, attack_share))
        theirs.live(traffic.day(number, benign, published.SHARE, published.HIDING))
        on_day()
    is_simulated = traffic.benign is None and not traffic.before and not traffic.after
    return Study(ours.run, theirs.run, seed, is_simulated)


def _hours(stream: Batch, midnight: float) -> Iterator[Batch]:
    """The day's first queries alone, so that the morning's work precedes the rest; then by the hour."""
    cuts = np.searchsorted(stream.ts, midnight + STEP * np.arange(1, DAY / STEP))
    edges = np.unique([0, min(_MORNING, len(stream)), *cuts, len(stream)]).tolist()
    return map(stream.slice, edges, edges[1:])
