"""The service: its parts put together, and the turns that they take."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from sqlalchemy import Connection

from exfilwatch.appliance.blocking.publisher import Publisher
from exfilwatch.appliance.outputs.delivery import Delivery
from exfilwatch.appliance.service import free_memory, http, past_logs, startup, state_folder
from exfilwatch.appliance.service.archiving import Archiving
from exfilwatch.appliance.service.checkpoint import FileCheckpoints
from exfilwatch.appliance.service.checkpointer import Checkpointer
from exfilwatch.appliance.service.jobs.background_task import BackgroundTask
from exfilwatch.appliance.service.jobs.case_writer import CaseWriter
from exfilwatch.appliance.service.jobs.diagnosis_jobs import DiagnosisJobs
from exfilwatch.appliance.service.jobs.investigations import Investigations
from exfilwatch.appliance.service.jobs.loop_runner import LoopRunner
from exfilwatch.appliance.service.jobs.near_miss_job import NearMissJob
from exfilwatch.appliance.service.jobs.rescoring_job import RescoringJob
from exfilwatch.appliance.service.jobs.schedule import Monotonic, Schedule
from exfilwatch.appliance.service.local_input import LocalInput
from exfilwatch.appliance.service.ports import CheckpointStore, Input
from exfilwatch.appliance.service.status.health import Health
from exfilwatch.appliance.service.status.status_report import StatusReport
from exfilwatch.appliance.service.store_access import StoreAccess, log_unstored
from exfilwatch.appliance.settings import Settings
from exfilwatch.appliance.store import allowed, retention, status
from exfilwatch.appliance.store.database import StoreError
from exfilwatch.appliance.web.console.access import first_link
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Scored
from exfilwatch.trainer.training.dataset import TrainingSet

# The jobs' periods, in seconds.
_LISTEN = 0.25
_REPORT = 1.0
_DESCRIBE = 2.0
_INVESTIGATE = 2.0
_RESCORE = 2.0
_RETAIN = 10.0
_LIST_MISSES = 10.0

_IDLE_SECONDS = _LISTEN / 2  # the longest pause between two steps
_DRAIN_SECONDS = 20.0  # that a stop waits for the queries that were read

log = logging.getLogger(__name__)


class Service:
    """`with Service(folder, settings) as service: service.run()`, until any thread calls `stop`.

    By default it reads the settings' sources, and keeps its checkpoint in the folder. `model` is the
    first of a new state folder, and `base` takes the place of the shipped base set in retraining.
    `past` are old logs to learn from first. `guard` may refuse any write to the store.
    A test passes a `clock`, and calls `step` and `finish`.
    """

    def __init__(
        self,
        folder: Path,
        settings: Settings,
        queries: Input | None = None,
        checkpoints: CheckpointStore | None = None,
        *,
        model: Model | None = None,
        base: TrainingSet | None = None,
        past: Sequence[Path] = (),
        guard: Callable[[Connection], None] | None = None,
        clock: Monotonic = time.monotonic,
    ) -> None:
        self.input = queries or LocalInput(settings, clock=clock)
        self._checkpoints = checkpoints or FileCheckpoints(folder)
        self._folder = folder
        self._settings = settings
        self._clock = clock
        self._health = Health(settings.silence_seconds, clock)
        self._arrived = threading.Event()
        self._is_stopping = False
        self._are_settings_stored = False
        with ExitStack() as stack:
            self._open_state(stack, model, base)
            if guard:
                self.database.guard = guard
            self._open_outputs(stack)
            self._open_archive(stack)
            if past:
                past_logs.learn(past, settings, self._traffic, self.loop, self._case_writer)
                self._loop_runner.commit()
            self.input.open(self._traffic, self._arrived)
            stack.callback(self.input.close)
            self._schedule_jobs(stack)
            if past or self.input.needs_checkpoint:
                self._checkpointer.start()
                self._checkpointer.wait()
            self._report()
            self._stack = stack.pop_all()

    def __enter__(self) -> "Service":
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def current_model(self) -> tuple[Model, int]:
        """The model in use, and its version. Any thread may ask."""
        return self._loop_runner.current_model

    def stop(self) -> None:
        """Make `run` finish. Safe in a signal handler."""
        self._is_stopping = True

    def run(self) -> None:
        while not self._is_stopping:
            self._arrived.clear()
            has_scored = self.step()
            can_store_more = self._case_writer.waiting and not self._health.store_fails
            if not has_scored and not can_store_more:
                self._arrived.wait(_IDLE_SECONDS)
        self.finish()

    def step(self) -> bool:
        """Score some of what has arrived, and run the jobs that are due. Returns whether any had arrived."""
        has_scored = False
        for scored in self.input.score():
            has_scored = True
            self._follow(scored)
        if self._case_writer.is_behind:
            self._store.attempt(self._case_writer.write_due)
        if self.input.needs_checkpoint:
            self._schedule.run_in(self._checkpoint, 0)
        self._schedule.run_due()
        return has_scored

    def finish(self) -> None:
        """Score what was read, and store all of it."""
        self.input.stop()
        self._store.end_rests()
        deadline = self._clock() + _DRAIN_SECONDS
        while self._clock() < deadline and self.step():
            pass
        self.input.close()
        self._case_writer.collect(at_once=True)
        self._store.attempt(self._case_writer.write_all, is_last_try=True)
        self._send_unstored()
        if lost := self._case_writer.waiting:
            log.error("notices that were never stored: %d; only a followed log brings them again", lost)
        self._checkpointer.wait()
        self._report()
        self._checkpointer.start()
        self._checkpointer.wait()
        self._report(stopped=True)
        log.info("stopped")

    def _open_state(self, stack: ExitStack, first: Model | None, base: TrainingSet | None) -> None:
        settings = self._settings
        self._policy = settings.policy()
        settings.text_options()  # refuses a wrong time zone before anything is made
        stack.enter_context(state_folder.locked(self._folder))
        self.database = stack.enter_context(state_folder.opened_store(self._folder, settings))
        with self.database.writing() as connection:
            model = startup.whole_model(connection, self._health, first)
        startup.warm_up(model)

        fetched = self._checkpoints.fetch()
        self._traffic = startup.restored_traffic(self._folder, fetched, model, self._policy, self._health)
        self._case_writer = CaseWriter(self.database, self._traffic, self._clock)
        self._store = StoreAccess(self.database, self._health, self._case_writer.notices, self._clock)
        self._store.attempt(self._store_settings)
        self._loop_runner = LoopRunner(
            self.database, self._traffic.pipeline, self._policy, settings.daily_reviews, base, self._clock
        )
        stack.callback(self._loop_runner.stop)
        self.loop = self._loop_runner.loop
        self._diagnoses = DiagnosisJobs(
            self.database, self._traffic, self._loop_runner, settings.thresholds, self._clock
        )
        stack.callback(self._diagnoses.stop)
        self._loop_runner.listen()  # labels and the allow-list hold from the first query

    def _open_outputs(self, stack: ExitStack) -> None:
        self.url = stack.enter_context(http.serving(self.database, self._settings, self._folder))
        self.link = None
        with suppress(StoreError):  # as on a full disk; `exfilwatch users` makes a link later
            self.link = first_link(self.database, self.url)
        self._publisher = Publisher(self.database, self._settings.blocking, self._folder)
        self._store.attempt(self._publish_blocks)  # blocked cases are watched from the first query
        self._delivery = Delivery(
            self.database, self._settings.outputs, self._folder, self.url, self._health.set_problem
        )
        self._delivery.start()
        stack.callback(self._delivery.stop)

    def _open_archive(self, stack: ExitStack) -> None:
        settings = self._settings.archive
        if self._settings.fleet.servers:  # each sensor keeps its own site's
            settings = settings.model_copy(update={"enabled": False})
        self.archiving = Archiving(self._folder, settings, self.database, self._traffic, self._health)
        stack.callback(self.archiving.keeper.close)
        for scored in self.archiving.recover():
            self._follow(scored)
        self.archiving.keeper.upkeep.start()

    def _schedule_jobs(self, stack: ExitStack) -> None:
        self._status = StatusReport(
            self.url, self._health, self._loop_runner, self._diagnoses, self._case_writer
        )
        self._checkpointer = Checkpointer(
            self._checkpoints, self.input, self._traffic, self._case_writer, self._health
        )
        stack.callback(self._checkpointer.wait)
        self._near_misses = NearMissJob(self.database, self._traffic.pipeline)
        self._retention = BackgroundTask("retention")
        stack.callback(self._retention.wait)
        investigations = Investigations(self.database, self._folder, self._traffic.pipeline, self._health)
        stack.callback(investigations.wait)
        keeper = self.archiving.keeper
        self._rescoring = RescoringJob(
            self.database, keeper.root, self._traffic.pipeline, self._health, self._case_writer.catch_up
        )
        stack.callback(self._rescoring.stop)

        period = self._settings.checkpoint_seconds
        self._schedule = Schedule(self._clock)
        self._schedule.add(self._listen, every=_LISTEN)
        self._schedule.add(self._describe, every=_DESCRIBE)
        self._schedule.add(investigations.investigate, every=_INVESTIGATE)
        if keeper.writer:
            self._schedule.add(self._rescore, every=_RESCORE)
        self._schedule.add(self._report, every=_REPORT)
        self._schedule.add(self._list_misses, every=_LIST_MISSES)
        self._schedule.add(self._retain, every=_RETAIN, first_in=_RETAIN)
        self._schedule.add(self._checkpoint, every=period, first_in=period)

    def _follow(self, scored: Scored) -> None:
        self._health.watch_clock(scored.batch.ts)
        self._case_writer.note(scored.notices)
        if self._health.store_fails:
            log_unstored(scored.notices)
        if self._loop_runner.tick():
            self._traffic.go_back()
        self._diagnoses.notice()

    def _listen(self) -> None:
        """Act on what people have put in the store, and store what comes of it."""

        def take_requests() -> None:
            self._loop_runner.listen()
            self._diagnoses.work()
            self._case_writer.judge_again()

        self._store.attempt(self._store_settings)
        self._store.attempt(take_requests)
        self._store.attempt(self._publish_blocks)
        self._loop_runner.train()
        self._store.attempt(self._loop_runner.commit)  # a swap is stored before the cases that it opens
        self._case_writer.collect()
        self._store.attempt(self._case_writer.write_due)
        self._send_unstored()

    def _store_settings(self) -> None:
        if not self._are_settings_stored:
            with self.database.writing() as connection:
                startup.audit_settings(connection, self._settings)
                allowed.note_policy(connection, self._policy)
            self._are_settings_stored = True

    def _publish_blocks(self) -> None:
        self._publisher.tick(self._traffic.pipeline)

    def _send_unstored(self) -> None:
        """Alerts don't wait for a store that fails."""
        self._delivery.set_unstored(self._case_writer.notices if self._health.store_fails else ())

    def _describe(self) -> None:
        self._store.attempt(self._case_writer.describe)

    def _rescore(self) -> None:
        self._store.attempt(self._rescoring.work)

    def _report(self, stopped: bool = False) -> None:
        self._health.set_problem("zone", self._publisher.problem)
        self.archiving.report()
        latest = self._status.gather(self.input.status(), stopped)

        def write_status() -> None:
            self._loop_runner.commit()  # so that the status never tells of a model that the store lacks
            with self.database.writing() as connection:
                status.write(connection, latest)

        self._store.attempt(write_status)

    def _list_misses(self) -> None:
        self._store.attempt(self._near_misses.write_near_misses)

    def _retain(self) -> None:
        def delete_old_records() -> None:
            try:
                retention.apply(self.database, self.loop.now, self._settings.retention_days)
            except StoreError as error:
                self._health.warn("retention", f"old records were not deleted: {error}")
            free_memory.release()

        self._retention.start(delete_old_records)

    def _checkpoint(self) -> None:
        """A checkpoint that isn't safe yet is tried again at the next step."""
        period = self._settings.checkpoint_seconds * self._checkpoints.periods
        self._schedule.run_in(self._checkpoint, period if self._checkpointer.start() else 0)
