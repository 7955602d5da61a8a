"""What both designs share: a day goes through their pipeline, and through one that is never retrained."""

from abc import ABC, abstractmethod

import numpy as np

from exfilwatch.datasets.network.days import DAY
from exfilwatch.detector.cases.case import CaseEvent
from exfilwatch.detector.evidence.suppression import Suppression
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Pipeline, Scored
from exfilwatch.detector.thresholds import FLAGGED
from exfilwatch.sensor.batch import BENIGN, EXFIL, Batch
from exfilwatch.sensor.features.novelty import ORIGINAL
from exfilwatch.trainer.study.result import DayResult, Run
from exfilwatch.trainer.study.traffic import Day


class Design(ABC):
    def __init__(self, model: Model, run: Run) -> None:
        self.run, self.pipeline, self._static = run, Pipeline(model), Pipeline(model)
        self._allowed = Suppression.of(self.pipeline.policy.allowed)
        self._reviewed: set[int] = set()  # evidence that was labelled before it was in a case
        self._exfil: set[int] = set()  # evidence that holds any
        self._origin = 0.0

    def live(self, day: Day) -> None:
        self._origin = day.midnight - day.number * DAY
        if day.number == self.run.drift_day and len(day.attacks):
            self.run.drift_began = self._day_of(day.attacks.ts.min())
        stream = Batch.join([day.benign, day.attacks]).in_time_order()
        scored = self._score(stream, day)
        recall = self._recall(self.pipeline, scored, self._reviewed)
        static = self._recall(self._static, list(self._static.run([stream])), set())
        false = sum(map(self._false_flags, scored)), self._false_cases(scored)
        self._end_day(scored, day)
        labels = sum(count for when, count in self.run.label_times if int(when) == day.number)
        self.run.days.append(DayResult(day.number, recall, static, len(day.benign), *false, labels))

    @abstractmethod
    def _score(self, stream: Batch, day: Day) -> list[Scored]: ...

    @abstractmethod
    def _end_day(self, scored: list[Scored], day: Day) -> None:
        """After the day's recall was measured."""

    def _recall(self, pipeline: Pipeline, day: list[Scored], reviewed: set[int]) -> float:
        return recall_of(pipeline, day, reviewed)

    def _day_of(self, ts: float) -> float:
        return float(ts - self._origin) / DAY

    def _false_flags(self, scored: Scored) -> int:
        """Benign queries that the forest flags, in a case or not, but for the allow-listed ones."""
        flagged = scored.batch.take((scored.scores >= FLAGGED) & (scored.batch.label == BENIGN))
        return int(np.count_nonzero(~self._allowed.allows(flagged)))

    def _false_cases(self, day: list[Scored]) -> int:
        in_cases = self.pipeline.cases.ids_by_serial()
        for part in day:
            self._exfil.update(part.evidence[part.batch.label == EXFIL].tolist())
        opened = {
            notice.case.id for part in day for notice in part.notices if notice.kind == CaseEvent.OPENED
        }
        return len(opened - {in_cases.get(serial) for serial in self._exfil})


def recall_of(pipeline: Pipeline, day: list[Scored], reviewed: set[int]) -> float:
    """The share of the day's exfiltration that is in a case, but not by a label of its own."""
    evidence = np.concatenate(
        [part.evidence[(part.batch.label == EXFIL) & (part.facts["copy"] == ORIGINAL)] for part in day]
    )
    caught = np.isin(evidence, list(pipeline.cases.ids_by_serial().keys() - reviewed))
    return float(caught.sum() / max(len(evidence), 1))
