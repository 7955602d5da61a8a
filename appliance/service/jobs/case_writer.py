"""Cases and their notices, from the pipeline into the store, a little at a time."""

import time
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from sqlalchemy import Connection

from exfilwatch.appliance.service.jobs.schedule import Monotonic
from exfilwatch.appliance.service.state import TrafficState
from exfilwatch.appliance.store import blocks, cases, context, events, verdicts
from exfilwatch.appliance.store.database import Database
from exfilwatch.detector.cases.case import Case, CaseEvent, Notice, Origin
from exfilwatch.detector.evidence.record import Evidence

MOST_WAITING = 20_000  # notices, while the store can't be written
_MOST_BEHIND = 2000  # notices; beyond these, scoring waits for a store that works
_REFRESH_SECONDS = 1.0  # at least, between looks for cases that grew
_USUAL_SECONDS = 600.0  # of traffic, between updates of the usual features
_REFRESH_SHARE = 0.05  # of the time, at most, goes to finding cases that grew
_GROWTH_SHARE = 0.2  # of the time, at most, goes to storing cases that merely grew

# The most that one transaction takes on.
_TURN_SECONDS = 0.05
_TURN_RECORDS = 20  # cases and pieces of evidence
_TURN_NOTICES = 100


class CaseWriter:
    def __init__(self, database: Database, traffic: TrafficState, clock: Monotonic = time.monotonic) -> None:
        self.notices: deque[Notice] = deque()  # that the store lacks, oldest first
        self.lost = 0  # notices
        self._database = database
        self._traffic = traffic
        self._pipeline = traffic.pipeline
        self._clock = clock
        self._unsaved: dict[str, Case] = {}
        self._shrunk: set[str] = set()  # those of them from which a label was taken back
        self._refresh_at = 0.0
        self._write_growth_at = 0.0
        self._orphans: dict[str, str] = {}  # by subject, the ids of open cases that only the store knows
        self._has_saved = False  # a case, since `describe`
        self._described_at = 0.0  # the traffic's time at the last `describe`
        self._reconcile()

    @property
    def waiting(self) -> int:
        """Notices that the store doesn't have yet."""
        return len(self.notices)

    @property
    def is_behind(self) -> bool:
        return bool(self.notices or self._unsaved)

    def note(self, notices: Iterable[Notice]) -> None:
        for notice in self._adopted(list(notices)):
            if len(self.notices) < MOST_WAITING:
                self.notices.append(notice)
                self._unsaved[notice.case.id] = notice.case
                if notice.kind == CaseEvent.NARROWED:
                    self._shrunk.add(notice.case.id)
            else:
                self.lost += 1

    def note_silently(self, notices: Iterable[Notice]) -> None:
        """Store their cases and no event, so that no output tells of them."""
        self._unsaved |= {notice.case.id: notice.case for notice in notices}

    def collect(self, at_once: bool = False) -> None:
        """Take the notices that came of labels and swaps, and the cases that grew without a notice."""
        self.note(self._pipeline.cases.take_notices())
        self.refresh(at_once)

    def refresh(self, at_once: bool = False) -> None:
        """Find the cases that grew without a notice."""
        began = self._clock()
        if began < self._refresh_at and not at_once:
            return
        if len(self._unsaved) < 2 * MOST_WAITING:
            self._unsaved |= {case.id: case for case in self._pipeline.cases.take_grown()}
        self._refresh_at = began + max(_REFRESH_SECONDS, (self._clock() - began) / _REFRESH_SHARE)

    def write_due(self) -> None:
        """Notices are written at once. Cases that merely grew get only a share of the time."""
        while self.waiting > _MOST_BEHIND:
            self.write()
        began = self._clock()
        if self.waiting or (self.is_behind and began >= self._write_growth_at):
            self.write()
            self._write_growth_at = began + (self._clock() - began) / _GROWTH_SHARE

    def write(self) -> None:
        """One short transaction, notices first. After a StoreError, all of it still waits."""
        notices, ready = self._next_turn()
        with self._database.writing() as connection:
            for case_id, evidence in ready.items():
                stored = cases.save(connection, self._unsaved[case_id], evidence, case_id in self._shrunk)
                verdicts.follow(connection, stored)
                blocks.save_targets(connection, case_id, self._traffic.survey.targets(stored, self._pipeline))
            for notice in notices:
                events.add_notice(connection, _as_told(connection, notice))
        for case_id in ready:
            del self._unsaved[case_id]
            self._shrunk.discard(case_id)
            self._has_saved = True
        for _ in notices:
            self.notices.popleft()

    def write_all(self) -> None:
        while self.is_behind:
            self.write()

    def catch_up(self) -> None:
        """Store every case and notice that the pipeline has now."""
        self.collect(at_once=True)
        self.write_all()

    def describe(self) -> None:
        """Store what is usual here, if a case has changed or time has passed."""
        if self._has_saved or abs(self._pipeline.now - self._described_at) >= _USUAL_SECONDS:
            with self._database.writing() as connection:
                context.save_usual(connection, self._traffic.usual_features.usual())
            self._has_saved = False
            self._described_at = self._pipeline.now

    def judge_again(self) -> None:
        """Say afresh what a block would cover, for the cases that someone is about to block."""
        with self._database.reading() as connection:
            asked = [cases.get(connection, case_id) for case_id in blocks.asked(connection)]
        for case in (stored.case for stored in asked if stored):
            targets = self._traffic.survey.targets(case, self._pipeline)
            with self._database.writing() as connection:
                blocks.save_targets(connection, case.id, targets)

    def _next_turn(self) -> tuple[list[Notice], dict[str, list[Evidence]]]:
        """The notices for one transaction, and the evidence of the cases to be saved in it."""
        deadline = self._clock() + _TURN_SECONDS
        waiting: list[tuple[str, Notice | None]]
        if self.notices:
            waiting = [(notice.case.id, notice) for notice in islice(self.notices, _TURN_NOTICES)]
        else:
            waiting = [(case_id, None) for case_id in islice(self._unsaved, _TURN_RECORDS)]
        notices = []
        ready: dict[str, list[Evidence]] = {}
        for case_id, notice in waiting:
            if notice:
                notices.append(notice)
            if case_id in self._unsaved and case_id not in ready:
                ready[case_id] = self._pipeline.cases.evidence_of(case_id)
            records = len(ready) + sum(map(len, ready.values()))
            if records >= _TURN_RECORDS or self._clock() > deadline:
                break
        return notices, ready

    def _reconcile(self) -> None:
        """Find the cases that opened between the checkpoint and a crash."""
        held = self._pipeline.cases.ids()
        with self._database.reading() as connection:
            latest = cases.find(
                connection, cases.Filter(state="open"), 2 * self._pipeline.cases.capacity, order="latest"
            )
        for case, verdict in reversed(latest):
            if case.id not in held and verdict != "benign":
                self._orphans |= dict.fromkeys(_subjects(case), case.id)

    def _adopted(self, notices: list[Notice]) -> list[Notice]:
        """A case that only the store knows gives its id to the next that opens on the same subject."""
        if not self._orphans:
            return notices
        names: dict[str, str] = {}  # the stored id for each new one
        for kind, _, case in notices:
            known = [self._orphans[subject] for subject in _subjects(case) if subject in self._orphans]
            if kind == CaseEvent.OPENED and known:
                names[case.id] = case.id if case.id in known else known[0]
                self._orphans = {one: at for one, at in self._orphans.items() if at != names[case.id]}
        if all(new == old for new, old in names.items()):
            return notices
        self._pipeline.cases.rename(names)
        return [notice._replace(case=_renamed(notice.case, names)) for notice in notices]


def _as_told(connection: Connection, notice: Notice) -> Notice:
    """Outputs have heard of a case that a label makes for the second time, so for them it reopens."""
    if notice.kind == CaseEvent.OPENED and notice.case.origin == Origin.LABEL:
        told = [event.kind for event in events.of_case(connection, notice.case.id, 1)]
        if told == [CaseEvent.RETRACTED]:
            return notice._replace(kind=CaseEvent.REOPENED)
    return notice


def _subjects(case: Case) -> list[str]:
    kind = "names" if case.names else "strays"
    return case.domains or [f"{kind} from {client}" for client in case.clients]


def _renamed(case: Case, names: dict[str, str]) -> Case:
    merged_into = case.merged_into and names.get(case.merged_into, case.merged_into)
    return replace(case, id=names.get(case.id, case.id), merged_into=merged_into)
