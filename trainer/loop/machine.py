"""`Loop`, which joins the parts. It does no I/O of its own.

Its owner feeds the pipeline, and between batches calls `tick`. When `job` returns work, the owner runs
`retraining.retrain` on it, wherever it likes, and gives the result to `finish`. For a `candidate` it runs
`retraining.judge_model` or `upgrading.refit` instead. Scoring and monitoring go on meanwhile. Notices
that the loop causes come with the pipeline's next ones.
"""

from exfilwatch.detector.drift.evictions import Evictions
from exfilwatch.detector.drift.margin_monitor import STEP, WARM_UP, WINDOW
from exfilwatch.detector.formatting import counted
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.errors import InputError
from exfilwatch.trainer.loop import attempt, effects, lineage, needs, standing
from exfilwatch.trainer.loop.alarm import Watch
from exfilwatch.trainer.loop.asking import DAILY_REVIEWS, FOR_RETRAINING, Asking
from exfilwatch.trainer.loop.attempt import Attempt, Candidate
from exfilwatch.trainer.loop.context import Context
from exfilwatch.trainer.loop.events import LoopEvent, Phase
from exfilwatch.trainer.loop.learning.retraining import Job, Outcome
from exfilwatch.trainer.loop.ports import Store
from exfilwatch.trainer.loop.state import State
from exfilwatch.trainer.loop.swapping import Swapping

_REVIEW_STEP = 300.0  # seconds of traffic between two looks at the channels of waiting reviews


class Loop:
    def __init__(
        self,
        pipeline: Pipeline,
        store: Store,
        state: State | None = None,
        daily_reviews: int = DAILY_REVIEWS,
    ) -> None:
        self.pipeline = pipeline
        self.store = store
        self.state = state or State()
        self.input_is_sound = True  # while it is not, density raises no alarm and is no reference
        self.input_is_broken = False  # while it is, only a person starts retraining
        self.is_in_past = False  # old logs are being read: they calibrate, until `leave_past`
        self.candidate: Candidate | None = None  # the next job is to judge it
        self._context = Context(pipeline, store, self.state)
        self.asking = Asking(self._context, daily_reviews)
        self._watch = Watch(self._context, self.asking)
        self._swapping = Swapping(self._context, self._watch)
        self._needs = needs.find(self._context)
        self._attempt: Attempt | None = None
        self._evictions = Evictions(pipeline)
        self._review_step = 0

    # Where it stands.

    @property
    def now(self) -> float:
        return self._context.now

    @property
    def phase(self) -> Phase:
        state = self.state
        if self._attempt and not self.is_training_in_vain:
            return Phase.TRAINING
        if state.alarm and not self._needs.arose_after(state.alarm.after):
            return Phase.ALARM
        if state.drift or state.requested:
            return Phase.DRIFT
        return Phase.WARMING_UP if state.monitor.watched < WARM_UP or self.is_in_past else Phase.WATCHING

    @property
    def is_training_in_vain(self) -> bool:
        """Whether the running job's result will be thrown away, so that its owner may `abandon` it."""
        return self._attempt is not None and self._attempt.is_stale(self._context)

    @property
    def is_behind(self) -> bool:
        """Whether the traffic is at an hour that was watched already, as when a log is read again."""
        return self.state.step is not None and self.now // STEP < self.state.step

    def standing(self) -> tuple[Phase, str]:
        """Its phase, and what it is waiting for."""
        match self.phase:
            case Phase.TRAINING:
                return self.phase, "a new model is being fitted and gated"
            case Phase.DRIFT:
                return self.phase, standing.of_drift(self.state, self._needs, self.input_is_broken)
            case Phase.ALARM:
                return self.phase, standing.of_alarm(self._watch.wanted())
            case Phase.WARMING_UP if self.is_in_past:
                waiting = "past logs are being read; their reviews come at the end"
            case Phase.WARMING_UP:
                waiting = standing.of_warming_up(self.state)
            case Phase.WATCHING:
                waiting = standing.of_watching(self._context, self.input_is_sound)
        return self.phase, waiting + standing.notes(self._context, self._needs)

    # Traffic and labels.

    def tick(self) -> None:
        """Act on new labels, and on the traffic's time. Cheap when there is nothing to do."""
        self._take_labels()
        review_step = int(self.now // _REVIEW_STEP)
        if review_step != self._review_step:
            self._review_step = review_step
            self.asking.withdraw_caught()
            self.asking.keep_current()
        step = int(self.now // STEP)
        last = self.state.step
        if self._context.has_traffic and (last is None or step > last):
            if last is not None:
                self._pass_hour()
            self.state.step = step

    def rewind(self) -> None:
        """Believe that the traffic's clock was set back, and watch its hours again."""
        self.state.step = int(self.now // STEP)

    def leave_past(self) -> None:
        """Old logs have been read: ask for reviews from the whole of them."""
        self.is_in_past = False
        asked = counted(len(self.asking.ask_about_past()), "review")
        found = counted(len(self.pipeline.cases.all()), "case")
        self._context.tell(LoopEvent.PAST_LEARNED, f"they gave {found} and {asked}, which are in the queue")

    def dismiss_alarm(self, why: str) -> None:
        if self.state.alarm:
            self.state.alarm = None
            self._context.tell(LoopEvent.ALARM_DISMISSED, why)

    # What people ask for.

    def request_retraining(self, who: str) -> None:
        self.state.requested = who
        self.state.failures = 0
        self._reconsider()
        if wanted := self._needs.wanted:
            self.asking.ask_for_retraining(wanted)
            message = f"{standing.more(wanted)} before retraining; label cases or reviews"
            self._context.tell(LoopEvent.LABELS_NEEDED, message)

    def cancel_request(self) -> None:
        if not self.state.requested or self._attempt:
            raise InputError("no request for retraining is waiting")
        self.state.requested = ""
        self._reconsider()

    def roll_back(self, number: int | None = None) -> None:
        """To the current version's parent, or to any version that passed the gate."""
        self._swapping.roll_back(number)
        self._reconsider()

    def upgrade(self, shipped: Model) -> None:
        """Take up a new release's model: at once if the site never retrained, and else through the gate."""
        self.candidate = self.candidate or self._swapping.upgrade(shipped)
        self._reconsider()

    # Retraining.

    def job(self) -> Job | None:
        """The work to run now, if any. Until `finish`, `fail` or `abandon` there is no other."""
        if self._attempt:
            return None
        if self.candidate:
            first = self.candidate.model
            why = self.candidate.why
        elif self._is_retraining_due():
            first = self._first_model()
            why = self.state.drift or f"{self.state.requested} asked for retraining"
        else:
            return None
        self._attempt, job = attempt.begin(self._context, first, why, self._needs.has_news, self.candidate)
        return job

    def finish(self, outcome: Outcome) -> None:
        self._take_labels()
        if self.is_training_in_vain:
            self.abandon()
            return
        done = self._end_attempt()
        version = attempt.record(self._context, done, outcome, self._needs)
        if not version.objections:
            self._swapping.promote(version)
            self.asking.withdraw_caught()
        if version.doubted:
            doubted = counted(len(version.doubted), "label")
            message = f"version {version.number} was fitted without {doubted} at odds with the rest"
            self._context.tell(LoopEvent.LABELS_DOUBTED, f"{message}; please check the queue")
        self.asking.ask_about_flagged(outcome.newly_flagged)
        self._reconsider()

    def fail(self, cause: str) -> None:
        attempt.record_failure(self._context, self._end_attempt(), cause)
        self._reconsider()

    def abandon(self) -> None:
        """Forget the running job. If a better model is still wanted, `job` gives another."""
        self._attempt = None
        self._context.tell(
            LoopEvent.TRAINING_ABANDONED,
            "a label was corrected, or the model changed, while a model was being fitted",
        )

    def _take_labels(self) -> None:
        ledger = self._context.ledger
        claims = self.store.claims_after(ledger.read)
        for claim in claims:
            ledger.take(claim)
        if claims:
            self._apply_labels()
            self._swapping.follow_labels()
            self._reconsider()

    def _apply_labels(self) -> None:
        ledger = self._context.ledger
        opened = effects.apply(self.pipeline, ledger, self.now, self.state.seen)
        for claim in ledger.misses():
            if claim.subject in opened and claim.row > self.state.seen:
                self.asking.follow_up(claim.subject, opened[claim.subject])
        self.state.seen = ledger.read

    def _reconsider(self) -> None:
        """Work out afresh what is needed, and tell of any change."""
        state = self.state
        before = self._needs
        self._needs = needs.find(self._context)
        told = state.drift
        state.drift = self._needs.drift
        has_resumed = before.is_stopped and len(self._needs.misses) > len(before.misses)
        if state.drift and (not told or has_resumed) and not self._needs.is_stopped:
            self._context.tell(LoopEvent.DRIFT_CONFIRMED, state.drift)
            self.asking.ask_for_retraining(self._needs.wanted)
        elif told and not state.drift:
            self._context.tell(LoopEvent.DRIFT_WITHDRAWN, f"the labels no longer show that {told}")
        causes = {claim.subject for claim in self._context.ledger.misses()}
        if state.drift or state.requested:
            causes.add(FOR_RETRAINING)
        self.asking.keep_only(causes)
        self._watch.judge(self._needs)

    def _pass_hour(self) -> None:
        state = self.state
        self._evictions.count(self.now)
        self._watch.read(self.input_is_sound or self.is_in_past, may_alarm=not self.is_in_past)
        day = int(self.now // WINDOW)
        if day != state.review_day:
            state.review_day = day
            self._begin_day()
        if (state.drift or state.requested) and not self._needs.is_stopped and not self._attempt:
            self.asking.ask_for_retraining(self._needs.wanted)
        self._swapping.follow_labels()
        self._reconsider()

    def _begin_day(self) -> None:
        if self._context.ledger.read:
            self._apply_labels()  # some may have expired
        if self.is_in_past:
            self.asking.note_past_day()
            return
        asked = self.asking.ask_daily()
        if self.state.alarm and self._watch.wanted():  # they come first in the queue, so they must count
            self.state.alarm.reviews += asked

    def _is_retraining_due(self) -> bool:
        if self._needs.wanted or self._needs.is_stopped:
            return False
        return bool(self.state.requested or (self.state.drift and not self.input_is_broken))

    def _first_model(self) -> Model:
        try:
            return lineage.first_model(self.store)
        except InputError as error:
            message = f"{error}; retraining builds on the current model, so it can't unlearn a label"
            self._context.tell(LoopEvent.MODEL_DAMAGED, message)
            return self.pipeline.model

    def _end_attempt(self) -> Attempt:
        assert self._attempt
        done = self._attempt
        self._attempt = None
        if done.candidate:
            self.candidate = None
            if done.candidate.base == "shipped":
                self.state.shipped = lineage.mark_of(done.candidate.model)
        return done
