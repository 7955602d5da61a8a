"""Gathers the status from the service's parts."""

import time

from exfilwatch.appliance.service.jobs.case_writer import CaseWriter
from exfilwatch.appliance.service.jobs.diagnosis_jobs import DiagnosisJobs
from exfilwatch.appliance.service.jobs.loop_runner import LoopRunner
from exfilwatch.appliance.service.ports import InputStatus
from exfilwatch.appliance.service.status.health import Health
from exfilwatch.appliance.store import status
from exfilwatch.detector.drift.diagnosis.quality import WILD


class StatusReport:
    def __init__(
        self, url: str, health: Health, loop_runner: LoopRunner, diagnoses: DiagnosisJobs, writer: CaseWriter
    ) -> None:
        self._url = url
        self._health = health
        self._loop_runner = loop_runner
        self._diagnoses = diagnoses
        self._case_writer = writer
        self._started = time.time()
        self._wild = loop_runner.loop.pipeline.counts()[WILD]  # as of the last warning

    def gather(self, inputs: InputStatus, stopped: bool) -> status.Status:
        """Also brings the problems, the warnings and the loop's trust in its input up to date."""
        loop = self._loop_runner.loop
        counts = loop.pipeline.counts()
        sources = self._check_input(inputs)
        self._warn_of_losses(counts[WILD])
        standing, waiting_for = loop.standing()
        return status.Status(
            written=time.time(),
            started=self._started,
            stopped=stopped,
            url=self._url,
            standing=standing,
            waiting_for=waiting_for,
            version=self._loop_runner.store.current_version().number,
            traffic_time=loop.now or None,
            counts=dict(counts),
            sources=sources,
            problems=self._health.problems,
            warnings=self._health.warnings,
            fleet=inputs.fleet,
        )

    def _check_input(self, inputs: InputStatus) -> list[status.Source]:
        gap = inputs.fleet.gap if inputs.fleet else ""
        self._health.set_problem("fleet", gap)
        sources = self._health.sources(inputs.sources)
        is_heard = not gap and not any(map(self._health.is_silent, sources))
        self._diagnoses.check_input([source.tally for source in inputs.sources], is_heard)
        self._health.set_problem("input", self._diagnoses.broken)
        return sources

    def _warn_of_losses(self, wild: int) -> None:
        if wild > self._wild:
            self._wild = wild
            self._health.warn("wild", f"wild timestamps: {wild:,} so far, each scored at the traffic's time")
        if lost := self._case_writer.lost:
            self._health.warn("lost", f"{lost:,} notices were lost while the store was not writable")
