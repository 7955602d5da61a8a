"""A diagnosis of each day and each alarm, and whether the input can be trusted."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from exfilwatch.appliance.service.checkpoint import Arrays
from exfilwatch.appliance.service.jobs.loop_runner import LoopRunner
from exfilwatch.appliance.service.jobs.schedule import Monotonic
from exfilwatch.appliance.service.jobs.subprocess_call import SubprocessCall
from exfilwatch.appliance.service.sources import OVERFLOW
from exfilwatch.appliance.service.state import TrafficState
from exfilwatch.appliance.settings import Threshold
from exfilwatch.appliance.store import drift, label_history
from exfilwatch.appliance.store.database import Database
from exfilwatch.detector.drift.diagnosis import quality, slow_reference
from exfilwatch.detector.drift.diagnosis.result import Diagnosis
from exfilwatch.detector.drift.diagnosis.window import Window
from exfilwatch.detector.drift.margin_monitor import STEP, WINDOW
from exfilwatch.sensor.tally import Tally
from exfilwatch.trainer.loop.events import Event, LoopEvent, Phase
from exfilwatch.trainer.loop.labels import own_evidence

_MOST_WAITING = 8  # when a backlog brings days faster than they are diagnosed, the oldest go without
_SMALL_HOURS = STEP  # seconds after midnight in which an alarm's diagnosis is about yesterday
_LABELS = 500  # the latest labels go into a diagnosis

# The input is broken when, within so many seconds, so many records and such a share were lost.
_RECENT_SECONDS = 600.0
_FEWEST_FAULTS = 100
_BROKEN_SHARE = 0.2
_BROKEN = "much of the input is lost or damaged, so alarms and retraining wait"

Verdicts = list[tuple[float, float, bool]]  # of each labelled channel: its time, its score, whether exfil


class _Totals(NamedTuple):
    at: float
    queries: int
    faults: int


class _Wanted(NamedTuple):
    occasion: str
    ts: float
    reference: Arrays
    current: Arrays
    slow: Arrays | None


class DiagnosisJobs:
    def __init__(
        self,
        database: Database,
        traffic: TrafficState,
        loop_runner: LoopRunner,
        thresholds: Sequence[Threshold],
        clock: Monotonic,
    ) -> None:
        self.broken = ""  # why the input can't be trusted just now, if so
        self._database = database
        self._traffic = traffic
        self._loop_runner = loop_runner
        self._loop = loop_runner.loop
        self._thresholds = thresholds
        self._clock = clock
        self._today = traffic.days[-1]
        self._had_alarm = self._loop.state.alarm is not None
        self._waiting: deque[_Wanted] = deque(maxlen=_MOST_WAITING)
        self._call: SubprocessCall[list[Diagnosis]] | None = None
        self._running: list[_Wanted] = []  # what the call is diagnosing
        self._faults = quality.faults(Tally(), traffic.pipeline.counts())
        self._recent = deque([_Totals(clock(), 0, self._faults.total())])
        with database.reading() as connection:
            latest = drift.diagnoses(connection, _MOST_WAITING)
        self._is_suspect = any(one.kind == "data quality" for one in latest[:1])
        self._last_kind = latest[0].kind if latest else None
        is_diagnosed = any(one.occasion == "day" and one.ts // WINDOW == traffic.day for one in latest)
        if not is_diagnosed:  # the service stopped before it had yesterday's
            self._want("day", traffic.days[-3:-1])

    def notice(self) -> None:
        """Call after each tick of the loop."""
        days = self._traffic.days
        has_alarm = self._loop.state.alarm is not None
        if days[-1] is not self._today:
            self._today = days[-1]
            self._want("day", days[-3:-1])
        if has_alarm and not self._had_alarm:
            self._want("alarm", days[-3:-1] if self._loop.now % WINDOW < _SMALL_HOURS else days[-2:])
        self._had_alarm = has_alarm

    def check_input(self, tallies: Sequence[Tally], is_heard: bool) -> None:
        """Broken input raises no alarm, is no reference and starts no retraining."""
        skipped = sum((tally.skipped for tally in tallies), Counter[str]())
        faults = quality.faults(Tally(skipped=skipped), self._traffic.pipeline.counts())
        faults["dropped"] += skipped[OVERFLOW]
        self._today.add_faults(faults - self._faults)
        self._faults = faults
        latest = _Totals(self._clock(), sum(tally.queries for tally in tallies), faults.total())
        self._recent.append(latest)
        while latest.at - self._recent[0].at > _RECENT_SECONDS:
            self._recent.popleft()
        queries = latest.queries - self._recent[0].queries
        lost = latest.faults - self._recent[0].faults
        is_broken = lost >= max(_FEWEST_FAULTS, _BROKEN_SHARE * (queries + lost))
        self.broken = _BROKEN if is_broken else ""
        self._loop.input_is_broken = is_broken
        self._loop.input_is_sound = is_heard and not is_broken and not self._is_suspect

    def work(self) -> None:
        """Keep the diagnoses that have ended, and start those that wait."""
        if self._call and self._call.is_done:
            call = self._call
            self._call = None
            if call.result is None:
                self._tell(LoopEvent.DIAGNOSIS_FAILED, self._loop.now, call.failure)
            else:
                for wanted, found in zip(self._running, call.result, strict=True):
                    self._keep(wanted, found)
        if self._waiting and not self._call:
            self._running = list(self._waiting)
            self._call = SubprocessCall(diagnose_all, self._running, self._verdicts())
            self._waiting.clear()

    def stop(self) -> None:
        if self._call:
            self._call.cancel()

    def _want(self, occasion: str, days: list[Window]) -> None:
        if len(days) == 2:
            if len(self._waiting) == _MOST_WAITING:
                self._waiting.remove(min(self._waiting, key=lambda one: one.occasion == "alarm"))
            slow = slow_reference.chosen(self._traffic.earlier_days, days[0])
            saved = slow.save() if slow else None
            self._waiting.append(_Wanted(occasion, self._loop.now, days[0].save(), days[1].save(), saved))

    def _verdicts(self) -> Verdicts:
        with self._database.reading() as connection:
            decided = [one.id for one in label_history.all_in_force(connection) if one.verdict != "unsure"]
            latest = list(label_history.with_evidence(connection, sorted(decided)[-_LABELS:]))
        return [
            (evidence.last, float(evidence.samples["score"].mean()), label.verdict == "exfil")
            for label, own in own_evidence(latest)
            for evidence in own
        ]

    def _keep(self, wanted: _Wanted, found: Diagnosis) -> None:
        occasion = wanted.occasion
        ts = wanted.ts
        self._loop_runner.store.defer(partial(drift.add_diagnosis, ts=ts, occasion=occasion, found=found))
        self._is_suspect = found.is_data_quality
        is_told = found.is_slow and found.kind == self._last_kind  # it stands for up to two weeks
        self._last_kind = found.kind
        if (found.kind and not is_told) or occasion == "alarm":
            self._tell(LoopEvent.DIAGNOSIS, ts, found.sentence)
        if found.is_data_quality and occasion == "alarm" and self._loop.phase is Phase.ALARM:
            self._loop.input_is_sound = False
            self._loop.dismiss_alarm("it came of broken input, which labels can't put right")
        for message in passed(self._thresholds, found.measures()):
            self._tell(LoopEvent.THRESHOLD_PASSED, ts, message)

    def _tell(self, kind: LoopEvent, ts: float, message: str) -> None:
        self._loop_runner.store.add_event(Event(kind, ts, message))


def passed(thresholds: Sequence[Threshold], measures: dict[str, float]) -> Iterator[str]:
    for one in thresholds:
        value = measures.get(one.measure)
        if value is None:
            continue
        if one.above is not None and value > one.above:
            yield f"{one.measure} is {value:.4g}, above {one.above:g}"
        if one.below is not None and value < one.below:
            yield f"{one.measure} is {value:.4g}, below {one.below:g}"


def diagnose_all(wanted: list[_Wanted], verdicts: Verdicts) -> list[Diagnosis]:
    # Slow to import, and only the child process needs it.
    from exfilwatch.detector.drift.diagnosis.compare import diagnose_slowly

    found = []
    for one in wanted:
        slow = Window.restore(one.slow) if one.slow else None
        current = Window.restore(one.current)
        known = [verdict for verdict in verdicts if verdict[0] <= current.end]
        found.append(diagnose_slowly(slow, Window.restore(one.reference), current, known))
    return found
