"""Giving the investigator its turns, in a thread of its own."""

import time
from pathlib import Path

from exfilwatch.appliance.incident.investigator import Investigator
from exfilwatch.appliance.service.jobs.background_task import BackgroundTask
from exfilwatch.appliance.service.status.health import Health
from exfilwatch.appliance.store.database import Database
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.errors import OutageError

_REST = 4  # times as long as a turn took, since a turn's Python holds up the scoring thread's
_LEAST_REST_SECONDS = 0.5


class Investigations:
    def __init__(self, database: Database, state: Path, pipeline: Pipeline, health: Health) -> None:
        self._investigator = Investigator(database, state)
        self._pipeline = pipeline
        self._health = health
        self._task = BackgroundTask("investigator")
        self._rests_until = 0.0
        self.wait = self._task.wait

    def investigate(self) -> None:
        """Start a turn, unless the last goes on or was too recent."""
        if self._task.is_running or time.monotonic() < self._rests_until:
            return
        now = self._pipeline.now
        scored = self._pipeline.counts()["scored"]
        self._task.start(lambda: self._take_turn(now, scored))

    def _take_turn(self, now: float, scored: int) -> None:
        began = time.monotonic()
        try:
            self._investigator.take_turn(now, scored)
        except OutageError as error:
            self._health.warn("findings", f"cases' payloads and other hosts may be out of date: {error}")
        finally:
            ended = time.monotonic()
            self._rests_until = ended + max(_REST * (ended - began), _LEAST_REST_SECONDS)
