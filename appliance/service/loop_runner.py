"""Drives the loop: gives it labels, requests and the traffic's hours, and runs its retraining."""

import logging
from dataclasses import replace
from functools import partial

from exfilwatch.appliance.service.schedule import Monotonic
from exfilwatch.appliance.service.subprocess_call import SubprocessCall
from exfilwatch.appliance.store import allowed, audit, requests
from exfilwatch.appliance.store.database import Database
from exfilwatch.appliance.store.loop_store import LoopStore
from exfilwatch.detector.drift.margin_monitor import STEP
from exfilwatch.detector.evidence.allowlist import Allow, refuse_whole_forwarders
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.detector.policy import Policy
from exfilwatch.sensor.errors import ExfilwatchError, InputError, OutageError
from exfilwatch.trainer.loop.events import Event
from exfilwatch.trainer.loop.machine import Loop
from exfilwatch.trainer.loop.retraining import Outcome, retrain
from exfilwatch.trainer.training.dataset import TrainingSet

_RETRY_SECONDS = 30.0  # after the store failed to give what retraining needs

log = logging.getLogger(__name__)


class _LoggingStore(LoopStore):
    def add_event(self, event: Event) -> None:
        log.info("%s: %s", event.kind, event.message)
        super().add_event(event)


class LoopRunner:
    def __init__(
        self,
        database: Database,
        pipeline: Pipeline,
        policy: Policy,
        daily_reviews: int,
        base: TrainingSet | None,
        clock: Monotonic,
    ) -> None:
        self.store = _LoggingStore(database)
        self.loop = Loop(pipeline, self.store, self.store.saved_state(), daily_reviews)
        self.may_train = True  # by itself; a person's request is always followed
        self._database = database
        self._policy = policy
        self._base = base
        self._clock = clock
        self._added: list[str] = []  # to the allow-list, at run time
        self._answered = 0  # the last request
        self._is_requested = False
        self._retry_at = 0.0
        self._behind_since: float | None = None
        self._training: SubprocessCall[Outcome] | None = None
        self._note_model()

    def listen(self) -> None:
        """Act on what people have put in the store."""
        with self._database.reading() as connection:
            self.store.fetch_labels(connection)
            asked = requests.pending(connection)
            added = [one.entry for one in allowed.added(connection)]
        if added != self._added:
            self._allow(added)
        self.tick()
        for request in asked:
            if request.id > self._answered:
                self._answered = request.id
                self._answer(request)

    def tick(self) -> bool:
        """Returns whether the traffic's clock has just been believed to have gone back.

        Sources that overlap, and a file read again after a crash, bring hours that were watched already.
        """
        self.loop.tick()
        if not self.loop.is_behind:
            self._behind_since = None
            return False
        if self._behind_since is None:
            self._behind_since = self._clock()
        if self._clock() - self._behind_since < STEP:
            return False
        self.loop.rewind()
        return True

    def train(self) -> None:
        """Start retraining when it is due, and swap when it has ended."""
        if not self._training:
            if self.may_train or self._is_requested:
                self._start_training()
        elif self._training.is_done:
            done = self._training
            self._training = None
            if done.result:
                self.loop.finish(done.result)
            else:
                self.loop.fail(done.failure)
        self._note_model()

    def commit(self) -> None:
        self.store.commit(self.loop.state)

    def stop(self) -> None:
        if self._training:
            self._training.cancel()

    def _note_model(self) -> None:
        """As one value, so that another thread never sees a model with the wrong version."""
        self.current_model = self.loop.pipeline.model, self.store.current_version().number

    def _start_training(self) -> None:
        if self._clock() < self._retry_at:
            return
        try:
            job = self.loop.job()
        except OutageError as error:  # the job needs the first model, which is in the store
            log.warning("retraining waits: %s", error)
            self._retry_at = self._clock() + _RETRY_SECONDS
            return
        if job:
            log.info("retraining on %d labels", len(job.labels))
            self._training = SubprocessCall(retrain, job, self._base)
            self._is_requested = False

    def _allow(self, added: list[str]) -> None:
        entries = list(self._policy.allowed)
        for entry in map(Allow.from_text, added):
            try:
                refuse_whole_forwarders([entry], self._policy.forwarders)
                entries.append(entry)
            except InputError as error:  # the forwarder was named after the entry was added
                log.warning("%s; it is not in force", error)
        self._added = added
        self.loop.pipeline.configure(replace(self._policy, allowed=entries))

    def _answer(self, request: requests.Request) -> None:
        refused = False
        try:
            if request.kind == requests.RETRAIN:
                self.loop.request_retraining(request.who)
                self._is_requested = True
                self.train()
                text = self.loop.standing()[1]
            else:
                self.loop.roll_back(request.number)
                text = f"version {request.number} is the current model"
                self.store.defer(partial(audit.add, who=request.who, action="model rolled back", detail=text))
        except ExfilwatchError as error:
            text = str(error)
            refused = True
        self.store.defer(partial(requests.answer, request_id=request.id, text=text, refused=refused))
