"""The demo's traffic, as a source: a few days of loud tunnels in seconds, then hidden ones at a walk."""

import time
from dataclasses import replace

import numpy as np

from exfilwatch.datasets.network.days import DAY
from exfilwatch.detector.model.file import Model
from exfilwatch.sensor import domains, names
from exfilwatch.sensor.batch import UNLABELLED, Batch
from exfilwatch.sensor.tally import Tally
from exfilwatch.trainer.study.first_models import loud_model
from exfilwatch.trainer.study.traffic import Traffic
from exfilwatch.trainer.training.dataset import TrainingSet

HIDING_DAY = 5
_TRAINING_DAYS = 7
_LOUD_SHARE = 0.008  # of a day's queries, before HIDING_DAY
_HIDDEN_SHARE = 0.03  # of a day's queries, from HIDING_DAY on
_RUSH = DAY / 3  # seconds of traffic in a second, up to the end of HIDING_DAY
_WALK = 60.0  # seconds of traffic in a second, after HIDING_DAY
_DAYS_AHEAD = 2  # of walking, before the story reaches the present and goes on in real time
_STEP_SECONDS = 0.1


class Story:
    name = "simulated network"
    position = None  # so that the service makes it wait, and drops nothing

    def __init__(self) -> None:
        self.tally = Tally()
        self.is_held = True  # while it is, time stops short of the end of HIDING_DAY
        self.hidden: frozenset[str] = frozenset()  # the domains of the tunnels that hide
        self._traffic = Traffic(drift_day=HIDING_DAY, training_days=_TRAINING_DAYS)
        self.hosts = self._traffic.hosts
        self.start = (time.time() // DAY - HIDING_DAY - _DAYS_AHEAD) * DAY
        self.hiding_since = self.start + (HIDING_DAY - 1) * DAY
        self._now = self.start
        self._days = 0
        self._left = Batch.empty()
        self._polled = time.monotonic()

    def first_model(self) -> tuple[Model, TrainingSet]:
        """One that has seen only loud tunnels, and the base set that it came from."""
        return loud_model(self._traffic, Model.load())

    def poll(self, timeout: float) -> Batch | None:
        time.sleep(timeout)
        passed = time.monotonic() - self._polled
        if passed < _STEP_SECONDS:
            return None
        self._polled += passed
        self._advance(min(passed, 1.0))
        while self._now >= self.start + self._days * DAY:
            self._left = Batch.join([self._left, self._next_day()])
        cut = int(np.searchsorted(self._left.ts, self._now))
        batch = self._left.slice(0, cut)
        self._left = self._left.slice(cut, len(self._left))
        self.tally.queries += cut
        return batch if cut else None

    def close(self) -> None:
        self._left = Batch.empty()

    def _advance(self, seconds: float) -> None:
        rush_ends = self.hiding_since + DAY - _WALK
        if self._now < rush_ends:
            self._now = min(self._now + seconds * _RUSH, rush_ends)
        elif not self.is_held:
            self._now = min(self._now + seconds * _WALK, time.time())

    def _next_day(self) -> Batch:
        self._days += 1
        hides = self._days >= HIDING_DAY
        benign = self._traffic.benign_day(self._days)
        day = self._traffic.day(self._days, benign, _HIDDEN_SHARE if hides else _LOUD_SHARE)
        if hides:
            found = {domains.domain_of(day.attacks.name(row)) for row in range(len(day.attacks))}
            self.hidden |= {names.to_text(domain) for domain in found if domain}
        batch = Batch.join([day.benign, day.attacks]).in_time_order()
        shift = self.start + (self._days - 1) * DAY - day.midnight
        return replace(batch, ts=batch.ts + shift, label=np.full_like(batch.label, UNLABELLED))
