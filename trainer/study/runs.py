"""The two designs, each taken through the study's days beside a model that is never retrained."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.datasets.network import DAY
from exfilwatch.detector import md3
from exfilwatch.detector.model import FLAGGED, Model
from exfilwatch.detector.monitor import STEP
from exfilwatch.detector.pipeline import Pipeline, Scored
from exfilwatch.sensor.batch import BENIGN, EXFIL, Batch
from exfilwatch.sensor.columns import BASIC_FEATURES
from exfilwatch.sensor.sightings import ORIGINAL
from exfilwatch.trainer.fitting import Recipe, fit
from exfilwatch.trainer.loop import Loop
from exfilwatch.trainer.retraining import retrain
from exfilwatch.trainer.rows import Rows, rows_of
from exfilwatch.trainer.starter import without_reputation
from exfilwatch.trainer.store import MemoryStore
from exfilwatch.trainer.study.analyst import Analyst
from exfilwatch.trainer.study.result import DayResult, Density, Happening, Run, Study
from exfilwatch.trainer.study.traffic import Day, Traffic

PUBLISHED_SHARE = 0.2
_CHUNK = 2500  # the paper's N: samples in a reference, and labels asked for on a suspicion


class _Design:
    """Drives a pipeline through a day. A subclass does what its design does after each batch."""

    def __init__(self, model: Model, run: Run) -> None:
        self.run, self.pipeline, self._static = run, Pipeline(model), Pipeline(model)
        self._reviewed: set[int] = set()  # evidence that was labelled before it was in a case
        self._origin = 0.0

    def live(self, day: Day) -> None:
        self._origin = day.midnight - day.number * DAY
        if day.number == self.run.drift_day and len(day.attacks):
            self.run.drift_began = self._day_of(day.attacks.ts.min())
        stream, known = Batch.join([day.benign, day.attacks]).in_time_order(), len(self.run.label_times)
        scored = []
        for batch in _hours(stream, day.midnight):
            scored.append(self.pipeline.process(batch))
            self.after(scored[-1], len(scored) == 1)
        scored.append(self.pipeline.flush())
        flagged = sum(
            int(np.sum((part.scores >= FLAGGED) & (part.batch.label == BENIGN) & (part.evidence > 0)))
            for part in scored
        )
        in_cases = self.pipeline.evidence_in_cases()
        true = {
            in_cases.get(serial)
            for part in scored
            for serial in set(part.evidence[part.batch.label == EXFIL].tolist())
        }
        opened = {notice.case.id for part in scored for notice in part.notices if notice.kind == "opened"}
        recalls = (
            _recall(self.pipeline, scored, self._reviewed),
            _recall(self._static, list(self._static.run([stream])), set()),
        )
        labels = sum(count for _, count in self.run.label_times[known:])
        self.run.days.append(
            DayResult(day.number, *recalls, len(day.benign), flagged, len(opened - true), labels)
        )

    def after(self, scored: Scored, is_morning: bool) -> None:
        raise NotImplementedError

    def _day_of(self, ts: float) -> float:
        return float(ts - self._origin) / DAY


class Ours(_Design):
    """The product's loop, with an analyst who comes once a day, as it begins."""

    def __init__(self, starter: Model, base: Rows, run: Run, analyst: Analyst, recipe: Recipe) -> None:
        super().__init__(starter.refitted(fit(base.split()[0], recipe)), run)
        self.store = MemoryStore(self.pipeline.model)
        self._loop, self._base, self._analyst = Loop(self.pipeline, self.store, recipe=recipe), base, analyst

    def live(self, day: Day) -> None:
        self._analyst.learn_truth(day.attacks)
        super().live(day)
        self.run.densities = [
            Density(self._day_of(r.ts), r.density, r.low, r.high) for r in self.store.readings
        ]
        self.run.events = [Happening(self._day_of(e.ts), e.kind, e.message) for e in self.store.events]

    def after(self, scored: Scored, is_morning: bool) -> None:
        self._loop.tick()
        if is_morning:
            labels = self._analyst.work(self.pipeline, self.store)
            self.run.label_times.append((self._day_of(self._loop.now), len(labels)))
            slots = [self.pipeline.slot_of(label.evidence[0]) for label in labels if not label.of_case]
            self._reviewed |= {
                int(self.pipeline.tables.evidence["serial"][at]) for at in slots if at is not None
            }
            self._loop.tick()
        if job := self._loop.job():
            self._loop.finish(retrain(job, self._base))


class Published(_Design):
    """Four features and textbook MD3 over queries. On a suspicion the next N queries are labelled;
    if accuracy on them has fallen, they join the training set and the model is replaced, ungated."""

    def __init__(self, starter: Model, base: Rows, run: Run, seed: int) -> None:
        self._recipe = Recipe(BASIC_FEATURES, trees=20, subspace=True, seed=seed)
        self._rng, self._starter = np.random.default_rng(seed), starter
        self._known = base[self._rng.choice(len(base), _CHUNK, p=_mix(base))]
        self._known = replace(self._known, weight=np.ones(_CHUNK, np.float32))
        super().__init__(self._model(), run)
        self._md3 = self._calibrated(self._known)
        self._asked: list[Rows] | None = None
        self._may_ask = True

    def after(self, scored: Scored, is_morning: bool) -> None:
        now, size = self._day_of(self.pipeline.now), len(scored.batch)
        self._may_ask = self._may_ask or is_morning
        start = 0
        if self._asked is None:
            at = self._md3.watch(scored.scores)
            self.run.densities.append(Density(now, self._md3.density, *self._md3.band))
            if at is None or not self._may_ask:
                return
            start, self._asked = at + 1, []
            self.run.events.append(
                Happening(self._day_of(scored.batch.ts[at]), "alarm", "margin density left its band")
            )
        filler = np.ones(size, np.float32), np.zeros(size, np.int64), np.full(size, "")
        self._asked.append(Rows(scored.features, scored.batch.label, *filler)[np.arange(start, size)])
        if sum(map(len, self._asked)) >= _CHUNK:
            self._judge(Rows.join(self._asked)[np.arange(_CHUNK)], now)

    def _judge(self, labelled: Rows, now: float) -> None:
        self.run.label_times.append((now, _CHUNK))
        if self._md3.confirms(self.pipeline.model.forest.score(labelled.features), labelled.label):
            self._known = Rows.join([self._known, labelled])
            self.pipeline.swap(self._model())
            self.run.events.append(Happening(now, "drift confirmed", "accuracy fell on the labelled queries"))
            self.run.events.append(Happening(now, "model swapped", f"retrained with {_CHUNK:,} more labels"))
        else:
            self.run.events.append(Happening(now, "alarm dismissed", "accuracy held on the labelled queries"))
        self._md3, self._asked, self._may_ask = self._calibrated(labelled), None, False

    def _model(self) -> Model:
        return self._starter.refitted(fit(self._known, self._recipe))

    def _calibrated(self, labelled: Rows) -> md3.MD3:
        def scorer(rows: NDArray[Any], _: NDArray[Any]) -> md3.Scorer:
            # A stretch of traffic may hold one class alone, so the first training rows stay in every fold.
            fold = (
                Rows.join([labelled[rows], self._known[np.arange(_CHUNK)]])
                if labelled is not self._known
                else labelled[rows]
            )
            forest = fit(fold, self._recipe)
            return lambda tested: forest.score(labelled.features[tested])

        return md3.MD3(md3.cross_validate(np.arange(len(labelled)), labelled.label, scorer))


def training_rows(traffic: Traffic, starter: Model) -> Rows:
    return rows_of([without_reputation(traffic.training())], starter.trigrams, "loud", traffic.seed)


def conduct(
    traffic: Traffic,
    attack_share: float,
    published: bool = True,
    on_day: Callable[[Run], None] = lambda run: None,
) -> Study:
    """Of the shipped model, only the tables of ordinary names are used."""
    starter, seed = Model.load(), traffic.seed
    base = training_rows(traffic, starter)
    ours = Ours(starter, base, Run("ours", attack_share, traffic.drift_day), Analyst(), Recipe(seed=seed))
    theirs = (
        Published(starter, base, Run("as published", PUBLISHED_SHARE, traffic.drift_day), seed)
        if published
        else None
    )
    for number in range(1, traffic.days + 1):
        benign = traffic.benign_day(number)
        for design in filter(None, [ours, theirs]):
            design.live(traffic.day(number, benign, design.run.attack_share))
        on_day(ours.run)
    is_simulated = traffic.benign is None and not traffic.before and not traffic.after
    return Study(ours.run, theirs.run if theirs else None, seed, is_simulated)


def _hours(stream: Batch, midnight: float) -> Iterator[Batch]:
    """The day's first queries alone, so that the morning's work precedes the rest; then by the hour."""
    cuts = np.searchsorted(stream.ts, midnight + STEP * np.arange(1, DAY / STEP))
    edges = np.unique([0, min(8, len(stream)), *cuts, len(stream)]).tolist()
    return map(stream.slice, edges, edges[1:])


def _recall(pipeline: Pipeline, day: list[Scored], reviewed: set[int]) -> float:
    """The share of the day's exfiltration that is in a case, but not by a label of its own."""
    evidence = np.concatenate(
        [s.evidence[(s.batch.label == EXFIL) & (s.facts["copy"] == ORIGINAL)] for s in day]
    )
    return float(
        np.isin(evidence, list(pipeline.evidence_in_cases().keys() - reviewed)).sum() / max(len(evidence), 1)
    )


def _mix(rows: Rows) -> NDArray[np.float64]:
    """Chances that draw the published share of exfiltration."""
    weight, is_exfil = (
        rows.weight.astype(float) ** 2,
        rows.label == EXFIL,
    )  # squared: undoes the thinning in full
    return (
        np.where(
            is_exfil,
            PUBLISHED_SHARE / weight[is_exfil].sum(),
            (1 - PUBLISHED_SHARE) / weight[~is_exfil].sum(),
        )
        * weight
    )
