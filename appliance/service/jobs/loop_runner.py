"""Drives the loop: gives it labels, requests and the traffic's hours, and runs its retraining."""

import logging
from contextlib import suppress
from dataclasses import replace
from functools import partial

from exfilwatch.appliance.service.jobs.schedule import Monotonic
from exfilwatch.appliance.service.jobs.subprocess_call import SubprocessCall
from exfilwatch.appliance.store import allowed, audit, requests
from exfilwatch.appliance.store.database import Database
from exfilwatch.appliance.store.loop_store import LoopStore
from exfilwatch.detector.drift.margin_monitor import STEP
from exfilwatch.detector.evidence.allowlist import Allow, refuse_whole_forwarders
from exfilwatch.detector.model.file import shipped
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.detector.policy import Policy
from exfilwatch.sensor.errors import InputError, OutageError
from exfilwatch.trainer.loop.attempt import Candidate
from exfilwatch.trainer.loop.events import Event, LoopEvent
from exfilwatch.trainer.loop.learning.retraining import Outcome, judge_model, retrain
from exfilwatch.trainer.loop.learning.upgrading import refit
from exfilwatch.trainer.loop.machine import Loop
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
        self._database = database
        self._policy = policy
        self._base = base
        self._clock = clock
        self._added: list[str] = []  # to the allow-list, at run time
        self._taken: set[int] = set()  # requests whose answers may not be stored yet
        self._importing: requests.Request | None = None
        self._is_upgraded = False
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
        self._taken &= {request.id for request in asked}
        for request in asked:
            must_wait = request.kind == requests.IMPORT and self.loop.candidate
            if request.id not in self._taken and not must_wait:
                self._take(request)
                self._taken.add(request.id)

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
            self._start_training()
        elif self.loop.is_training_in_vain:
            self._training.cancel()
            self._training = None
            self.loop.abandon()
        elif self._training.is_done:
            done = self._training
            self._training = None
            if done.result:
                self.loop.finish(done.result)
            else:
                self.loop.fail(done.failure)
            self._answer_import(done.failure)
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
            self._upgrade()
            job = self.loop.job()
        except OutageError as error:  # the job needs labels and the first model, which are in the store
            log.warning("retraining waits: %s", error)
            self._retry_at = self._clock() + _RETRY_SECONDS
            return
        candidate = self.loop.candidate
        if job and candidate:
            log.info("judging %s", candidate.why)
            if candidate.base == "shipped":
                self._training = SubprocessCall(refit, job, self._base)
            else:
                self._training = SubprocessCall(judge_model, job, candidate.model, self._base)
        elif job:
            log.info("retraining on the labels in force")
            self._training = SubprocessCall(retrain, job, self._base)

    def _upgrade(self) -> None:
        if not self._is_upgraded and not self.loop.candidate:
            with suppress(InputError):  # the first model is damaged, so nobody can tell whose it was
                self.loop.upgrade(shipped())
            self._is_upgraded = True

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

    def _take(self, request: requests.Request) -> None:
        """After an OutageError the request still waits."""
        try:
            if request.kind == requests.IMPORT:
                with self._database.reading() as connection:
                    model = requests.model_of(connection, request.id)
                self.loop.candidate = Candidate(model, f"a model that {request.who} imported", "imported")
                self._importing = request
            else:
                self._answer(request, self._carry_out(request))
        except InputError as error:
            self._answer(request, str(error), refused=True)

    def _carry_out(self, request: requests.Request) -> str:
        if request.kind == requests.RETRAIN:
            self.loop.request_retraining(request.who)
            self.train()
            return self.loop.standing()[1]
        if request.kind == requests.CANCEL:
            self.loop.cancel_request()
            return "the request for retraining is cancelled"
        before = self.store.current_version().number
        self.loop.roll_back(request.number)
        text = f"version {request.number} is the current model"
        is_back = self.store.current_version().number < before
        action = LoopEvent.MODEL_ROLLED_BACK if is_back else LoopEvent.MODEL_RESTORED
        self.store.defer(partial(audit.add, who=request.who, action=action, detail=text))
        return text

    def _answer_import(self, failure: str) -> None:
        """Call when a job has ended. The candidate is still there if the job was another, or in vain."""
        if not self._importing or self.loop.candidate:
            return
        version = self.store.versions()[-1]
        if failure:
            text = f"the model could not be judged: {failure}"
        elif version.objections:
            text = f"version {version.number} failed the gate: {'; '.join(version.objections)}"
        else:
            text = f"version {version.number} passed the gate, and is the current model"
        self._answer(self._importing, text, refused=bool(failure or version.objections))
        self._importing = None

    def _answer(self, request: requests.Request, text: str, refused: bool = False) -> None:
        self.store.defer(partial(requests.answer, request_id=request.id, text=text, refused=refused))
