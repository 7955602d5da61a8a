"""The loop from alarm to swap. The study and the service both run it; it does no I/O of its own.

Its owner feeds the pipeline, and between batches calls `tick`. When `job` returns work, the owner
runs `retraining.retrain` on it, wherever it likes, and gives the result to `finish`. Scoring and
monitoring go on meanwhile. Notices that the loop causes come with the pipeline's next ones.
"""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from exfilwatch.detector.cases.case import Origin
from exfilwatch.detector.drift import margin_monitor, reviews
from exfilwatch.detector.drift.margin_monitor import Monitor
from exfilwatch.detector.drift.review import REVIEW_LIFE, Review, ReviewKind
from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.evidence.suppression import Behaviour
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.sensor.errors import InputError
from exfilwatch.trainer.loop.events import Event, LoopEvent, Phase
from exfilwatch.trainer.loop.labels import Label
from exfilwatch.trainer.loop.ports import Store, Version
from exfilwatch.trainer.loop.retraining import Job, Outcome

DAILY_REVIEWS = 10
FEWEST_LABELS = 5  # new ones, to judge an alarm or to retrain
_ASK_AGAIN = 30 * margin_monitor.WINDOW
_FALSE_RUN, _RUN_LENGTH = 4, 5  # so many benign among the last so many labelled cases
_ATTEMPTS = 3  # for one drift, each on more labels
_NEWLY_FLAGGED_REVIEWS, _FOLLOW_UPS = 3, 4
_TRAINING_LABELS, _RECENT_CHANNELS = 2000, 4000  # the latest


@dataclass
class State:
    """All that the loop needs, beside the store, to go on after a restart."""

    monitor: Monitor = field(default_factory=Monitor)
    step: int | None = None  # the hour of the last reading
    review_day: int | None = None
    reviewed: float = 0  # when the queue last had room for half a day's reviews
    seen: int = 0  # the last label acted on
    alarm: int | None = None  # while labels are awaited to judge one: the last label before it
    drift: str = ""  # why a better model is wanted, if one is
    attempts: int = 0
    tried: int = 0  # the last label that an attempt had
    run: list[tuple[str, bool]] = field(default_factory=list)  # the latest labelled cases: id, and if benign

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "State":
        return replace(cls(**fields), monitor=Monitor.from_dict(fields["monitor"]))


class Loop:
    def __init__(
        self,
        pipeline: Pipeline,
        store: Store,
        state: State | None = None,
        daily_reviews: int = DAILY_REVIEWS,
    ) -> None:
        self.pipeline, self.store, self.state = pipeline, store, state or State()
        self.daily_reviews = daily_reviews
        self.input_is_sound = True  # while it is not, density raises no alarm and is no reference
        self._labels: dict[object, Label] = {}  # in force, by scope
        self._quiet: dict[object, list[Behaviour]] = {}
        self._read = 0
        self._training: tuple[int, int] | None = None  # the parent, and the last label that the job has

    @property
    def now(self) -> float:
        return 0.0 if math.isnan(self.pipeline.now) else self.pipeline.now

    @property
    def phase(self) -> Phase:
        if self._training:
            return Phase.TRAINING
        if self.state.drift:
            return Phase.DRIFT
        if self.state.alarm is not None:
            return Phase.ALARM
        return Phase.WARMING_UP if self.state.monitor.watched < margin_monitor.WARM_UP else Phase.WATCHING

    def standing(self) -> tuple[Phase, str]:
        """Its phase, and what it is waiting for."""
        state = self.state
        match self.phase:
            case Phase.TRAINING:
                waiting = "a new model is being fitted and gated"
            case Phase.DRIFT:
                waiting = f"{state.drift}; {_more(self._wanted(state.tried))} before retraining"
            case Phase.ALARM:
                wanted = self._wanted_for_alarm(state.alarm or 0)
                waiting = f"margin density left its band; {_more(wanted)} to judge it"
            case Phase.WARMING_UP:
                hours = (margin_monitor.WARM_UP - state.monitor.watched) / 3600
                waiting = f"cases open already; drift is watched after {hours:.0f} more hours of traffic"
            case Phase.WATCHING if self.input_is_sound:
                waiting = "margin density is inside its band"
            case Phase.WATCHING:
                waiting = "alarms wait while input is missing or broken"
        return self.phase, waiting

    def tick(self) -> None:
        """Act on new labels, and on the traffic's time. Cheap when there is nothing to do."""
        self._take_labels()
        step, state = int(self.now // margin_monitor.STEP), self.state
        if not math.isnan(self.pipeline.now) and (state.step is None or step > state.step):
            if state.step is not None:
                self._watch()
                day = int(self.now // margin_monitor.WINDOW)
                if day != state.review_day:
                    state.review_day = day
                    self._ask(self.daily_reviews)
            state.step = step

    @property
    def is_behind(self) -> bool:
        """Whether the traffic is at an hour that was watched already, as when a log is read again."""
        return self.state.step is not None and self.now // margin_monitor.STEP < self.state.step

    def rewind(self) -> None:
        """Believe that the traffic's clock was set back, and watch its hours again."""
        self.state.step = int(self.now // margin_monitor.STEP)

    def dismiss_alarm(self, why: str) -> None:
        if self.state.alarm is not None:
            self.state.alarm = None
            self._tell(LoopEvent.ALARM_DISMISSED, why)

    def request_retraining(self, who: str) -> None:
        self._confirm(f"{who} asked for retraining", announce=False)
        if wanted := self._wanted(self.state.tried):
            self._tell(LoopEvent.LABELS_NEEDED, f"{_more(wanted)} before retraining; label cases or reviews")

    def job(self) -> Job | None:
        """The retraining to run now, if any. Until `finish` or `fail` there is no other."""
        if self._training or not self.state.drift or self._wanted(self.state.tried):
            return None
        current, labels = self.store.current_version(), self._decided()[-_TRAINING_LABELS:]
        labelled = {evidence.channel for label in labels for evidence in label.evidence}
        channels = margin_monitor.candidates(self.pipeline.evidence, self.now - THRESHOLDS.idle)
        slots = channels.slot[np.argsort(-channels.last, kind="stable")][:_RECENT_CHANNELS]
        recent = [
            found
            for found in map(self.pipeline.evidence.get, slots.tolist())
            if found.channel not in labelled
        ]
        first = self._first_model()
        self._training = current.number, self._read
        seed = len(self.store.versions())
        return Job(self.pipeline.model, first, labels, frozenset(current.labels), recent, seed)

    def finish(self, outcome: Outcome) -> None:
        assert self._training
        (parent, last_label), self._training, state = self._training, None, self.state
        self._take_labels()
        objections = list(outcome.ruling.objections)
        is_stale = not set(outcome.fitted) <= {label.id for label in self._decided()}
        if is_stale or parent != self.store.current_version().number:
            objections.append("a label was corrected, or the model changed, while it was being fitted")
        else:
            state.tried = last_label
        number = len(self.store.versions()) + 1
        version = Version(
            number, parent, self.now, state.drift, outcome.fitted, outcome.ruling.figures, objections
        )
        self.store.add_version(version, None if objections else outcome.model)
        if objections:
            self._tell(LoopEvent.MODEL_REJECTED, f"version {number} failed the gate: {'; '.join(objections)}")
            self._count_attempt()
        else:
            self._use(
                number,
                LoopEvent.MODEL_SWAPPED,
                f"version {number} passed the gate and replaced version {parent}",
            )
        self._ask_about(outcome)

    def fail(self, cause: str) -> None:
        self._training = None
        self._tell(LoopEvent.TRAINING_FAILED, f"{cause}; the current model stays")
        self._count_attempt()

    def roll_back(self, number: int | None = None) -> None:
        """To the current version's parent, or to any version that passed the gate."""
        current = self.store.current_version()
        number = current.parent if number is None else number
        if number is None:
            raise InputError(f"version {current.number} is the first model, so there is none to roll back to")
        if number not in [version.number for version in self.store.versions() if not version.objections]:
            raise InputError(f"there is no version {number} that passed the gate")
        self._use(number, LoopEvent.MODEL_ROLLED_BACK, f"version {number} replaced version {current.number}")

    def _first_model(self) -> Model:
        """The current model's oldest ancestor; or itself, if that can't be read."""
        version = self.store.current_version()
        while version.parent:
            version = self.store.versions()[version.parent - 1]
        try:
            return self.store.model(version.number)
        except InputError:
            return self.pipeline.model

    def _use(self, number: int, kind: LoopEvent, message: str) -> None:
        model = self.store.model(number)
        self.store.set_current_version(number)
        self.pipeline.swap(model)
        self.state.monitor.recalibrate(margin_monitor.census(self.pipeline))
        self.state.alarm, self.state.drift, self.state.run = None, "", []
        self._tell(kind, message)

    def _count_attempt(self) -> None:
        self.state.attempts += 1
        if self.state.attempts >= _ATTEMPTS:
            self.state.drift = ""

    def _watch(self) -> None:
        state = self.state
        is_calm = state.alarm is None and not state.drift and self.input_is_sound
        reading = state.monitor.read(self.now, margin_monitor.census(self.pipeline), learn=is_calm)
        self.store.add_reading(reading)
        if reading.is_outside and is_calm:
            state.alarm = self._read
            band = f"{reading.low:.1%} to {reading.high:.1%}"
            self._tell(
                LoopEvent.ALARM,
                f"{reading.density:.1%} of new information is in the margin, outside the usual {band}",
            )
            self._ask(2 * self.daily_reviews, most=max(self.daily_reviews, FEWEST_LABELS))

    def _take_labels(self) -> None:
        labels, state = self.store.labels_after(self._read), self.state
        for label in labels:
            self._read, self._labels[label.scope] = label.id, label
            self._quiet[label.scope] = label.behaviours() if label.verdict == "benign" else []
            if label.id > state.seen:
                state.seen = label.id
                self._act_on(label)
        if labels:
            self.pipeline.configure(quiet=[behaviour for some in self._quiet.values() for behaviour in some])
        if state.alarm is not None and not self._wanted_for_alarm(state.alarm):
            state.alarm = None
            state.monitor.recalibrate(margin_monitor.census(self.pipeline))
            self._tell(
                LoopEvent.ALARM_DISMISSED,
                "labels show no miss and no run of false cases, so this is the new normal",
            )

    def _act_on(self, label: Label) -> None:
        state, cases = self.state, self.pipeline.cases
        if label.of_case and label.is_whole:
            cases.set_dismissed(label.subject, label.verdict == "benign")
            state.run = [past for past in state.run if past[0] != label.subject][1 - _RUN_LENGTH :]
            state.run += [(label.subject, label.verdict == "benign")] * (label.verdict in ("exfil", "benign"))
            if sum(is_false for _, is_false in state.run) >= _FALSE_RUN:
                state.run = []
                self._confirm(f"{_FALSE_RUN} of the last {_RUN_LENGTH} labelled cases were benign")
        elif not label.of_case and label.verdict == "exfil":
            for evidence in label.covered():
                self._take_miss(evidence)

    def _take_miss(self, evidence: Evidence) -> None:
        """It becomes a case, one with any that a label made for the same host."""
        pipeline, slot = self.pipeline, self.pipeline.evidence.find(evidence)
        if slot is None or not pipeline.cases.id_of(slot):
            target = evidence.domain or "no domain"
            self._confirm(f"the model missed exfiltration from {evidence.client} to {target}")
        if slot is None:
            return
        earlier = [] if pipeline.evidence.is_of_forwarder(slot) else self._other_misses(evidence)
        pipeline.cases.gather([slot, *earlier], self.now, Origin.LABEL)
        if not earlier:
            self.store.add_reviews(reviews.around(pipeline, slot, _FOLLOW_UPS, self._asked()))

    def _other_misses(self, evidence: Evidence) -> list[int]:
        """The slots of the same client's channels that are in a case through a review."""
        missed = [label for label in self._decided() if label.verdict == "exfil" and not label.of_case]
        others = [e for label in missed for e in label.evidence if e.client == evidence.client]
        slots = [self.pipeline.evidence.find(other) for other in others if other.channel != evidence.channel]
        return [slot for slot in slots if slot is not None and self.pipeline.cases.id_of(slot)]

    def _confirm(self, why: str, announce: bool = True) -> None:
        state = self.state
        if announce and not state.drift:
            self._tell(LoopEvent.DRIFT_CONFIRMED, why)
        state.drift, state.alarm, state.attempts = state.drift or why, None, 0
        self._ask(2 * self.daily_reviews, most=self._wanted(state.tried) - len(self._waiting()))

    def _decided(self) -> list[Label]:
        decided = (label for label in self._labels.values() if label.verdict in ("exfil", "benign"))
        return sorted(decided, key=lambda label: label.id)

    def _wanted(self, after: int) -> int:
        return max(FEWEST_LABELS - sum(label.id > after for label in self._decided()), 0)

    def _wanted_for_alarm(self, after: int) -> int:
        """Easy labels alone can't dismiss it: the reviews in the margin have to be answered too."""
        return max(self._wanted(after), sum(review.why == ReviewKind.MARGINAL for review in self._waiting()))

    def _waiting(self) -> list[Review]:
        answered = {label.subject for label in self._labels.values() if label.verdict != "withdrawn"}
        return [
            review for review in self.store.reviews_since(self.now - REVIEW_LIFE) if review.id not in answered
        ]

    def _asked(self) -> set[str]:
        """Subjects of recent reviews, and of labels whose evidence is still that of the channel."""
        asked = [review.evidence for review in self.store.reviews_since(self.now - _ASK_AGAIN)]
        labelled = [evidence for label in self._decided() for evidence in label.evidence]
        return {e.subject for e in [*asked, *labelled] if self.now - e.last < _ASK_AGAIN}

    def _ask(self, queue: int, most: int | None = None) -> None:
        """Fill the queue of unanswered reviews up to this length, adding at most so many."""
        waiting = [review.evidence for review in self._waiting()]
        count = min(queue - len(waiting), queue if most is None else most)
        if count > 0 and not math.isnan(self.pipeline.now):
            # What passed while the queue was full, over a weekend say, still gets its turn.
            span = min(max(self.now - self.state.reviewed, margin_monitor.WINDOW), THRESHOLDS.idle)
            self.store.add_reviews(reviews.choose(self.pipeline, count, self._asked(), waiting, span))
            if 2 * count >= self.daily_reviews:
                self.state.reviewed = self.now

    def _ask_about(self, outcome: Outcome) -> None:
        asked, chosen = self._asked(), []
        for evidence in outcome.newly_flagged:
            slot, subject = self.pipeline.evidence.find(evidence), evidence.subject
            if subject not in asked and (slot is None or not self.pipeline.cases.id_of(slot)):
                asked.add(subject)
                chosen.append(Review.of(evidence, self.now, ReviewKind.NEWLY_FLAGGED))
        self.store.add_reviews(chosen[:_NEWLY_FLAGGED_REVIEWS])

    def _tell(self, kind: LoopEvent, message: str) -> None:
        self.store.add_event(Event(kind, self.now, message))


def _more(labels: int) -> str:
    return f"{labels} more label{'s' * (labels != 1)}"
