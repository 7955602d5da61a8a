"""The margin monitor's alarm: raised by density alone, and judged by the answers to its own reviews."""

from dataclasses import asdict

from exfilwatch.detector.drift import margin_monitor
from exfilwatch.detector.drift.margin_monitor import Monitor
from exfilwatch.detector.drift.review import Review, ReviewKind
from exfilwatch.detector.thresholds import DAY, HOUR
from exfilwatch.trainer.loop.asking import Asking
from exfilwatch.trainer.loop.context import Context
from exfilwatch.trainer.loop.events import LoopEvent
from exfilwatch.trainer.loop.needs import FEWEST_LABELS, Needs
from exfilwatch.trainer.loop.state import Alarm, Dismissal

_MOST_WAITING = 20  # of an alarm's reviews, beyond which it asks for more only once those are answered
_UNDO_TIME = DAY  # seconds for which taking back a label brings back the alarm that it dismissed


class Watch:
    def __init__(self, context: Context, asking: Asking) -> None:
        self._context = context
        self._state = context.state
        self._asking = asking

    def read(self, is_sound: bool, may_alarm: bool) -> None:
        """The hour's reading. Unsound input raises no alarm and is no reference."""
        context = self._context
        state = self._state
        is_calm = state.alarm is None and is_sound
        reading = state.monitor.read(context.now, margin_monitor.census(context.pipeline), is_calm)
        context.store.add_reading(reading)
        state.is_recalibrated = False
        if state.dismissal and context.now - state.dismissal.ts > _UNDO_TIME:
            state.dismissal = None
        if reading.is_outside and is_calm and may_alarm:
            state.alarm = Alarm(context.ledger.read, context.now)
            state.dismissal = None
            share = f"{reading.density:.1%}"
            band = f"{reading.low:.1%} to {reading.high:.1%}"
            context.tell(
                LoopEvent.ALARM, f"{share} of new information is in the margin, outside the usual {band}"
            )
        if state.alarm and not self.wanted() and not self._is_answered(state.alarm):
            self._ask(state.alarm)
        elif state.alarm and self.wanted() < _MOST_WAITING:
            self._ask_about_newcomers(state.alarm)

    def wanted(self) -> int:
        """How many of the alarm's reviews are unanswered."""
        return self._unanswered(self._state.alarm) if self._state.alarm else 0

    def judge(self, needs: Needs) -> None:
        """Dismiss the alarm if its reviews show nothing wrong, or bring it back if they no longer do."""
        state = self._state
        if state.dismissal:
            alarm = state.dismissal.alarm
            if self._unanswered(alarm) or any(claim.subject in alarm.reviews for claim in needs.misses):
                state.alarm = alarm
                state.monitor = Monitor.from_dict(state.dismissal.monitor)
                state.dismissal = None
                state.is_recalibrated = False
                self._context.tell(LoopEvent.ALARM, "a label that had dismissed the alarm was taken back")
        if not state.alarm or needs.arose_after(state.alarm.after):
            return
        if not state.alarm.reviews:  # as release 0.1.0 left it
            state.alarm.reviews = [review.id for review in self._asking.waiting()]
        if self.wanted() or not self._is_answered(state.alarm):
            return
        if self._context.now - state.alarm.looked > HOUR and self._ask_about_newcomers(state.alarm):
            return
        dismissal = Dismissal(state.alarm, asdict(state.monitor), self._context.now)
        self.recalibrate()
        state.dismissal = dismissal
        self._context.tell(
            LoopEvent.ALARM_DISMISSED,
            "labels show no miss and no run of false cases, so this is the new normal",
        )

    def recalibrate(self) -> None:
        """Take the present density as normal, which ends any alarm."""
        self._state.monitor.recalibrate(margin_monitor.census(self._context.pipeline))
        self._state.is_recalibrated = True
        self._state.alarm = None
        self._state.dismissal = None

    def _ask(self, alarm: Alarm) -> None:
        """Fresh reviews, however full the queue is. Those in the margin that wait already count too."""
        alarm.reviews += [review.id for review in self._asking.waiting() if _is_marginal(review)]
        alarm.reviews += self._asking.ask(self._asking.choose(max(self._asking.daily, FEWEST_LABELS)))
        if not self.wanted():
            alarm.reviews += [review.id for review in self._asking.waiting()]
        alarm.looked = self._context.now

    def _ask_about_newcomers(self, alarm: Alarm) -> bool:
        """What has entered the margin since the alarm must not become normal unseen."""
        chosen = self._asking.choose(2 * FEWEST_LABELS)
        fresh = [one for one in chosen if _is_marginal(one) and one.evidence.first > alarm.ts]
        alarm.reviews += self._asking.ask(fresh)
        alarm.looked = self._context.now
        return bool(fresh)

    def _unanswered(self, alarm: Alarm) -> int:
        return sum(review.id in alarm.reviews for review in self._asking.waiting())

    def _is_answered(self, alarm: Alarm) -> bool:
        """Reviews that lapsed, or are all unsure, judge nothing."""
        return any(claim.subject in alarm.reviews for claim in self._context.ledger.decided())


def _is_marginal(review: Review) -> bool:
    return review.why == ReviewKind.MARGINAL
