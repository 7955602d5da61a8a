"""The service: its parts put together, and the turns that they take."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, nullcontext
from datetime import UTC
from itertools import islice
from pathlib import Path

from apscheduler.schedulers.background import BackgroundScheduler

from exfilwatch.appliance.blocking.publisher import Publisher
from exfilwatch.appliance.outputs.delivery import Delivery
from exfilwatch.appliance.service import checkpoint, http, startup
from exfilwatch.appliance.service.case_writer import CaseWriter
from exfilwatch.appliance.service.diagnosis_jobs import DiagnosisJobs
from exfilwatch.appliance.service.health import Health, Watched
from exfilwatch.appliance.service.loop_runner import LoopRunner
from exfilwatch.appliance.service.sources import Feed, Source, open_sources, take_turn
from exfilwatch.appliance.service.state import by_hour
from exfilwatch.appliance.settings import Settings
from exfilwatch.appliance.store import allowed, events, retention, status
from exfilwatch.appliance.store.database import Database, StoreError
from exfilwatch.appliance.web.console.access import first_link
from exfilwatch.detector.cases.case import Notice
from exfilwatch.detector.drift.diagnosis.quality import WILD
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Scored
from exfilwatch.sensor.clock import LATENESS
from exfilwatch.sensor.errors import ExfilwatchError
from exfilwatch.trainer.training.dataset import TrainingSet

# In seconds.
_LISTEN, _REPORT, _DESCRIBE, _RETAIN, _RETRY = 0.25, 1.0, 2.0, 10.0, 2.0
_DOUBT = 30.0  # that a leap in time waits for more queries to bear it out
_DRAIN = 20.0  # that a stop waits for the queries that were read
_REST = 10  # times as long as a failed use of the store took
_RECORDING_SHARE = 0.2  # of the time, at most, goes to cases that merely grew
_MOST_NOTICES = 2000  # beyond these, scoring waits for a store that works
_MOST_LOGGED = 10  # notices of a batch, while the log is the only place for them

log = logging.getLogger(__name__)


class Service:
    """`with Service(folder, settings) as service: service.run()`, until any thread calls `stop`.

    `sources` are read beside those of the settings. `model` is the first of a new state folder,
    and `base` takes the place of the shipped base set in retraining.
    """

    def __init__(
        self,
        folder: Path,
        settings: Settings,
        sources: Sequence[Source] = (),
        model: Model | None = None,
        base: TrainingSet | None = None,
    ) -> None:
        self._folder, self._settings, self._started = folder, settings, time.time()
        self._health, self._arrived = Health(settings.silence_seconds), threading.Event()
        self._is_stopping = False
        self._due = {"checkpoint": time.monotonic() + settings.checkpoint_seconds}
        self._writer = checkpoint.Writer(folder)
        self._saving: threading.Thread | None = None
        self._last_batch = self._last_scored = -math.inf
        with ExitStack() as stack:
            self._open_state(stack, model, base)
            self._open_outlets(stack)
            self._open_sources(stack, sources)
            self._report()
            self._stack = stack.pop_all()

    def __enter__(self) -> "Service":
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._is_stopping = True

    def run(self) -> None:
        while not self._is_stopping:
            self._arrived.clear()
            is_busy = self._score_turn()
            self._store_turn()
            every = self._settings.checkpoint_seconds * self._writer.periods
            if self._is_due("checkpoint", every, self._can_save()):
                self._saving = threading.Thread(
                    target=self._save, args=(self._snapshot(),), name="checkpoint"
                )
                self._saving.start()
            if not is_busy and not (self._case_writer.waiting and not self._health.store_fails):
                self._arrived.wait(_LISTEN / 2)
        self._finish()

    def _open_state(self, stack: ExitStack, first: Model | None, base: TrainingSet | None) -> None:
        settings, policy = self._settings, self._settings.policy()
        settings.text_options()
        stack.enter_context(startup.locked(self._folder))
        url = settings.database.get_secret_value() if settings.database else None
        self.database = Database.create(self._folder, url)
        stack.callback(self.database.close)
        with self.database.writing() as connection:
            model = startup.whole_model(connection, self._health, first)
            startup.audit_settings(connection, settings)
            allowed.note_policy(connection, policy)
        startup.warm_up(model)
        self._traffic = startup.restored_traffic(self._folder, model, policy, self._health)
        self._pipeline = self._traffic.pipeline
        self._case_writer = CaseWriter(self.database, self._traffic)
        self._loop_runner = LoopRunner(self.database, self._pipeline, policy, settings.daily_reviews, base)
        self.loop = self._loop_runner.loop
        stack.callback(self._loop_runner.stop)
        self._diagnoses = DiagnosisJobs(self.database, self._traffic, self._loop_runner, settings.thresholds)
        stack.callback(self._diagnoses.stop)
        self._loop_runner.listen()  # labels and the allow-list hold from the first query
        self._wild = self._pipeline.counts()[WILD]

    def _open_outlets(self, stack: ExitStack) -> None:
        self.url = stack.enter_context(http.serving(self.database, self._settings))
        self.link = first_link(self.database, self.url)
        self._publisher = Publisher(self.database, self._settings.blocking, self._folder)
        delivery = Delivery(self.database, self._settings.outputs, self._folder)
        delivery.start()
        stack.callback(delivery.stop)
        scheduler = BackgroundScheduler(timezone=UTC)
        scheduler.add_job(self._retain, "interval", seconds=_RETAIN, misfire_grace_time=None)
        scheduler.start()
        stack.callback(scheduler.shutdown)

    def _open_sources(self, stack: ExitStack, given: Sequence[Source]) -> None:
        bookmarks, sources = self._traffic.bookmarks, list(given)
        with ExitStack() as on_failure:
            for source in open_sources(self._settings, bookmarks):
                sources.append(source)
                on_failure.callback(source.close)
            on_failure.pop_all()
        self.feeds = [Feed(one, self._arrived, len(sources) > 1, bookmarks.get(one.name)) for one in sources]
        for feed in self.feeds:
            stack.callback(feed.stop)

    def _score_turn(self) -> bool:
        is_busy = False
        for batch in take_turn(self.feeds):
            is_busy, self._last_batch = True, time.monotonic()
            for part in by_hour(batch):
                self._follow(self._traffic.score(part))
        now = time.monotonic()
        # After a silence as long as a leap, or at the start, there is nothing to doubt.
        patience = _LISTEN if now - self._last_scored > LATENESS else _DOUBT
        if patience < now - self._last_batch < math.inf:
            self._last_batch = -math.inf
            self._follow(self._traffic.flush())
        return is_busy

    def _follow(self, scored: Scored) -> None:
        self._last_scored = time.monotonic() if len(scored.batch) else self._last_scored
        self._health.watch_clock(scored.batch.ts)
        self._case_writer.note(scored.notices)
        if self._health.store_fails:
            self._tell_unstored(scored.notices)
        if self._loop_runner.tick():
            self._traffic.go_back()
        self._diagnoses.notice()

    def _tell_unstored(self, notices: Iterable[Notice]) -> None:
        for notice in islice(notices, _MOST_LOGGED):
            log.warning("case %s, but is not stored yet: %s", notice.kind, events.route(notice.case))

    def _store_turn(self) -> None:
        if self._is_due("listen", _LISTEN):
            self._use_store(self._listen)
            self._loop_runner.train()
            self._case_writer.note(self._pipeline.cases.take_notices())
            self._case_writer.refresh()
            self._use_store(self._record)
            self._use_store(self._loop_runner.commit)
        elif self._case_writer.is_behind:
            self._use_store(self._record)
        if self._is_due("describe", _DESCRIBE):
            self._use_store(self._describe)
        if self._is_due("report", _REPORT):
            self._report()

    def _listen(self) -> None:
        self._loop_runner.listen()
        self._diagnoses.work()
        self._case_writer.judge_again()
        self._publisher.tick(self._pipeline)

    def _record(self) -> None:
        while self._case_writer.waiting > _MOST_NOTICES:
            self._case_writer.write()
        if self._case_writer.waiting or (self._case_writer.is_behind and self._is_over("record")):
            began = time.monotonic()
            self._case_writer.write()
            self._due["record"] = began + (time.monotonic() - began) / _RECORDING_SHARE

    def _describe(self) -> None:
        self._case_writer.describe(self._loop_runner.store.reviews_since)

    def _report(self, stopped: bool = False) -> None:
        health, counts = self._health, self._pipeline.counts()
        watched, fleet = self._watched(), self._fleet()
        sources = health.sources(watched)
        is_heard = all(source.silent_seconds <= self._settings.silence_seconds for source in sources)
        self._diagnoses.check_input([feed.tally for feed in watched], is_heard and not (fleet and fleet.gap))
        if counts[WILD] > self._wild:
            self._wild = counts[WILD]
            health.warn("wild", f"wild timestamps: {self._wild:,} so far, each scored at the traffic's time")
        if self._case_writer.lost:
            health.warn(
                "lost", f"{self._case_writer.lost:,} notices were lost while the store was not writable"
            )
        health.set_problem("input", self._diagnoses.broken)
        found = status.Status(
            time.time(),
            self._started,
            stopped,
            self.url,
            *self._loop_runner.loop.standing(),
            self._loop_runner.store.current_version().number,
            self._loop_runner.loop.now or None,
            dict(counts),
            sources,
            health.problems,
            health.warnings,
            fleet,
        )

        def write_status() -> None:
            self._loop_runner.commit()  # so that it never tells of a model that the store lacks
            with self.database.writing() as connection:
                status.write(connection, found)

        self._use_store(write_status)

    def _watched(self) -> Sequence[Watched]:
        return self.feeds

    def _fleet(self) -> status.Fleet | None:
        return None

    def _use_store(self, use: Callable[[], None], is_last_try: bool = False) -> None:
        """Scoring waits for a store that fails only once. Later tries wait for no lock of SQLite's, and
        rest much longer than they took."""
        name, began, has_failed = use.__name__, time.monotonic(), self._health.store_fails
        if not self._is_over(name):
            return
        try:
            with self.database.impatient() if has_failed and not is_last_try else nullcontext():
                use()
        except StoreError as error:
            self._due[name] = time.monotonic() + _RETRY + _REST * (time.monotonic() - began) * has_failed
            if not has_failed:
                self._tell_unstored(self._case_writer.notices)
            self._health.fail_store(name, f"{error}; detection goes on, and results wait in memory")
        else:
            self._health.fail_store(name, "")

    def _is_over(self, pause: str) -> bool:
        return time.monotonic() >= self._due.get(pause, 0)

    def _is_due(self, job: str, every: float, is_possible: bool = True) -> bool:
        if is_due := is_possible and self._is_over(job):
            self._due[job] = time.monotonic() + every
        return is_due

    def _can_save(self) -> bool:
        """A checkpoint never runs ahead of the store: what it covers would not be scored again."""
        is_saving = self._saving and self._saving.is_alive()
        return not is_saving and not self._case_writer.waiting and not self._health.store_fails

    def _snapshot(self) -> checkpoint.Snapshot:
        self._traffic.bookmarks |= {feed.name: feed.bookmark for feed in self.feeds}
        return self._traffic.snapshot()

    def _save(self, snapshot: checkpoint.Snapshot) -> None:
        try:
            self._write(snapshot)
        except ExfilwatchError as error:
            self._health.set_problem(
                "checkpoint", f"{error}; detection goes on, and the last checkpoint stays"
            )
        else:
            self._health.set_problem("checkpoint", "")

    def _write(self, snapshot: checkpoint.Snapshot) -> None:
        self._writer.write(snapshot)

    def _retain(self) -> None:
        try:
            retention.apply(self.database, self._loop_runner.loop.now, self._settings.retention_days)
        except StoreError as error:
            self._health.warn("retention", f"old records were not deleted: {error}")

    def _finish(self) -> None:
        """Score what was read, and store all of it."""
        for feed in self.feeds:
            feed.stop()
        self._due = {"drain": time.monotonic() + _DRAIN}
        while not self._is_over("drain") and self._score_turn():
            self._store_turn()
        for feed in self.feeds:
            feed.drop_rest()
        self._case_writer.note(self._pipeline.cases.take_notices())
        self._case_writer.refresh(at_once=True)
        self._use_store(self._case_writer.write_all, is_last_try=True)
        if lost := self._case_writer.waiting:
            log.error("notices that were never stored: %d; only a followed log brings them again", lost)
        if self._saving:
            self._saving.join()
        self._report()
        if self._can_save():
            self._save(self._snapshot())
        self._report(stopped=True)
        log.info("stopped")
