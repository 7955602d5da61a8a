"""Cases and their notices, from the pipeline into the store, a little at a time."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice

from exfilwatch.appliance.service.state import TrafficState
from exfilwatch.appliance.store import blocks, cases, context, events, misses
from exfilwatch.appliance.store.database import Database
from exfilwatch.detector.cases.case import Case, CaseEvent, Notice
from exfilwatch.detector.drift.review import Review
from exfilwatch.detector.evidence.record import Evidence

MOST_WAITING = 20_000  # notices, while the store can't be written
_REFRESH_SECONDS = 1.0
_USUAL_SECONDS = 600.0  # of traffic
_REFRESH_SHARE = 0.05  # of the time, at most, goes to finding cases that grew
_TURN_SECONDS, _TURN_CASES, _TURN_NOTICES = 0.05, 20, 100  # the most that one transaction takes on


class CaseWriter:
    def __init__(self, database: Database, traffic: TrafficState) -> None:
        self.lost = 0  # notices
        self._database, self._traffic, self._pipeline = database, traffic, traffic.pipeline
        self.notices: deque[Notice] = deque()  # oldest first; see `waiting`
        self._unsaved: dict[str, Case] = {}
        self._refresh_at = 0.0
        self._orphans: dict[str, str] = {}
        self._undescribed: set[str] = set()  # domains of the cases saved since `describe`
        self._described: tuple[float, set[str]] = (0.0, set())  # the traffic's time then, and its reviews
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
            else:
                self.lost += 1

    def refresh(self, at_once: bool = False) -> None:
        """Find the cases that grew without a notice."""
        if (began := time.monotonic()) < self._refresh_at and not at_once:
            return
        if len(self._unsaved) < 2 * MOST_WAITING:
            self._unsaved |= {case.id: case for case in self._pipeline.cases.take_grown()}
        self._refresh_at = began + max(_REFRESH_SECONDS, (time.monotonic() - began) / _REFRESH_SHARE)

    def write(self) -> None:
        """One short transaction, notices first. After a StoreError, all of it still waits."""
        deadline, notices = time.monotonic() + _TURN_SECONDS, []
        ready: dict[str, list[Evidence]] = {}
        waiting: list[tuple[str, Notice | None]] = [
            (notice.case.id, notice) for notice in islice(self.notices, _TURN_NOTICES)
        ]
        for case_id, notice in waiting or [(case_id, None) for case_id in islice(self._unsaved, _TURN_CASES)]:
            notices += [notice] if notice else []
            if case_id in self._unsaved and case_id not in ready:
                ready[case_id] = self._pipeline.cases.evidence_of(case_id)
            if sum(map(len, ready.values())) + len(ready) >= _TURN_CASES or time.monotonic() > deadline:
                break
        with self._database.writing() as connection:
            for case_id, evidence in ready.items():
                stored = cases.save(connection, self._unsaved[case_id], evidence)
                misses.pass_on(connection, stored)
                blocks.save_targets(connection, case_id, self._traffic.survey.targets(stored, self._pipeline))
            for notice in notices:
                events.add_notice(connection, notice)
        for case_id in ready:
            self._undescribed.update(self._unsaved.pop(case_id).domains[: context.DOMAINS_OF_CASE])
        for _ in notices:
            self.notices.popleft()

    def write_all(self) -> None:
        while self.is_behind:
            self.write()

    def describe(self, reviews_since: Callable[[float], list[Review]]) -> None:
        """Store what is usual, and the history of the domains in new reviews and in cases that changed."""
        (then, known), background = self._described, self._traffic.domain_context
        asked = reviews_since(then)
        domains = self._undescribed | {one.evidence.domain for one in asked if one.id not in known}
        if domains or abs(self._pipeline.now - then) >= _USUAL_SECONDS:
            histories = background.histories(filter(None, domains), self._pipeline)
            usual = background.usual()
            with self._database.writing() as connection:
                context.save_histories(connection, histories)
                context.save_usual(connection, usual)
            self._undescribed, self._described = set(), (self._pipeline.now, {one.id for one in asked})

    def judge_again(self) -> None:
        """Say afresh what a block would cover, for the cases that someone is about to block."""
        with self._database.reading() as connection:
            asked = [cases.get(connection, case_id) for case_id in blocks.asked(connection)]
        for case in (stored.case for stored in asked if stored):
            targets = self._traffic.survey.targets(case, self._pipeline)
            with self._database.writing() as connection:
                blocks.save_targets(connection, case.id, targets)

    def _reconcile(self) -> None:
        """Take in what happened between the checkpoint and a crash."""
        held = self._pipeline.cases.ids()
        with self._database.reading() as connection:
            for case_id, verdict in cases.verdicts(connection, held).items():
                self._pipeline.cases.set_dismissed(case_id, verdict == "benign")
            latest = cases.find(
                connection, cases.Filter(state="open"), 2 * self._pipeline.cases.capacity, order="latest"
            )
        for case, verdict in reversed(latest):
            if case.id not in held and verdict != "benign":
                self._orphans |= dict.fromkeys(_subjects(case), case.id)

    def _adopted(self, notices: list[Notice]) -> list[Notice]:
        """A case that only the store knows gives its id to the next that opens on the same subject."""
        names: dict[str, str] = {}
        for kind, _, case in notices if self._orphans else ():
            known = [self._orphans[subject] for subject in _subjects(case) if subject in self._orphans]
            if kind == CaseEvent.OPENED and known:
                names[case.id] = case.id if case.id in known else known[0]
                self._orphans = {one: at for one, at in self._orphans.items() if at != names[case.id]}
        if all(new == old for new, old in names.items()):
            return notices
        self._pipeline.cases.rename(names)
        return [notice._replace(case=_renamed(notice.case, names)) for notice in notices]


def _subjects(case: Case) -> list[str]:
    kind = "names" if case.names else "strays"
    return case.domains or [f"{kind} from {client}" for client in case.clients]


def _renamed(case: Case, names: dict[str, str]) -> Case:
    merged_into = case.merged_into and names.get(case.merged_into, case.merged_into)
    return replace(case, id=names.get(case.id, case.id), merged_into=merged_into)
