"""The cases that are held, how to find and describe each, and their part of a checkpoint."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.cases.case import Case, CaseEvent, Notice, Origin
from exfilwatch.detector.cases.tracked import TrackedCase
from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.evidence.sample import SAMPLE
from exfilwatch.detector.evidence.store import EvidenceStore
from exfilwatch.detector.evidence.tables import CASES_KEPT, SHOWN
from exfilwatch.detector.model.forest import Forest
from exfilwatch.detector.rules.flood import Flood
from exfilwatch.sensor.features.saved_tables import Arrays, restore_together
from exfilwatch.sensor.kernels.lru_index import sparse_table

_CHANNELS_OF_CASE = 32  # whose evidence a label keeps


class CaseTable:
    capacity = CASES_KEPT

    def __init__(self, store: EvidenceStore, forest: Forest) -> None:
        self.forest = forest
        self._store = store
        self._totals = store.case_totals
        self.noticed = set(CaseEvent)  # describing a case is slow, so a caller may ask for fewer kinds
        self._notices: list[Notice] = []
        self._first_samples = sparse_table(CASES_KEPT * SHOWN, SAMPLE)  # shown if its channels are evicted
        self._by_slot: dict[int, TrackedCase] = {}
        self._by_subject: dict[str, TrackedCase] = {}
        self.flood = Flood.empty()
        self.outgrown: set[int] = set()  # benign labels that keep nothing quiet any more
        self._sizes_taken = np.full(CASES_KEPT, -1)  # see `take_grown`
        self._blocked_since: dict[str, float] = {}  # see `mark_blocked`
        self._noticed_blocks: set[tuple[str, float]] = set()

    def all(self) -> list[Case]:
        """The cases held, oldest first."""
        return self._described(case for case in self._by_slot.values() if not case.dismissed)

    def ids(self) -> set[str]:
        """Those of dismissed cases too."""
        return {case.id for case in self._by_slot.values()}

    def take_notices(self) -> list[Notice]:
        notices = self._notices
        self._notices = []
        return notices

    def take_grown(self) -> list[Case]:
        """The cases whose number of queries has changed since the last call, dismissed ones too."""
        sizes = self._totals["queries"].copy()
        slots = np.flatnonzero((sizes != self._sizes_taken) & (self._totals["ref"] != 0))
        self._sizes_taken = sizes
        return self._described(self._by_slot[slot] for slot in slots.tolist())

    def slots_of(self, case_id: str) -> list[int]:
        """Where the evidence of a case's channels is, as far as it is still kept."""
        case = self._with_id(case_id)
        return case.kept(self._store) if case else []

    def groups(self) -> list[list[int]]:
        """`slots_of` each case, oldest first."""
        return [case.kept(self._store) for case in sorted(self._by_slot.values(), key=_age)]

    def id_of(self, slot: int) -> str | None:
        """The case that a channel's evidence is in."""
        case = self._with_ref(self._store.case_of(slot))
        return case.id if case else None

    def ids_by_serial(self) -> dict[int, str]:
        """The case of each value of `Scored.evidence` that is in one now."""
        channels = self._store.channels()
        channels = channels.where(channels.case != 0)
        found = zip(channels.serial.tolist(), map(self.id_of, channels.slot.tolist()), strict=True)
        return {serial: case_id for serial, case_id in found if case_id}

    def evidence_of(self, case_id: str) -> list[Evidence]:
        """Of its busiest channels, with as many of its domains among them as can be."""
        channels = self._store.channels(self.slots_of(case_id))
        channels = channels.where(np.argsort(-channels.queries, kind="stable"))
        seen: Counter[int] = Counter()
        turns = []
        for domain in channels.domain.tolist():
            turns.append(seen[domain])
            seen[domain] += 1
        chosen = channels.slot[np.argsort(turns, kind="stable")[:_CHANNELS_OF_CASE]]
        return [self._store.get(slot) for slot in chosen.tolist()]

    def rename(self, ids: Mapping[str, str]) -> None:
        """Give cases the ids that they had before a crash."""
        for case in self._by_slot.values():
            case.id = ids.get(case.id, case.id)

    def save(self) -> tuple[list[dict[str, Any]], dict[str, NDArray[Any]]]:
        """JSON, and live views."""
        return [asdict(case) for case in self._by_slot.values()], self._tables()

    def restore(self, cases: Iterable[dict[str, Any]], saved: Arrays) -> None:
        if not restore_together({"totals": self._totals}, saved):
            return
        restore_together({"first_samples": self._first_samples}, saved)
        for case in map(TrackedCase.from_dict, cases):
            self._by_slot[case.slot] = case
            case.watch_severity(self._totals[case.slot])  # release 0.1.0 did not
            for key in self._store.subject_keys(case.domains, case.clients):
                self.flood.note_listed(key)
            if case.dismissed:
                self._sizes_taken[case.slot] = self._totals["queries"][case.slot]
            else:
                self._by_subject |= dict.fromkeys(case.subjects, case)

    def _tables(self) -> dict[str, NDArray[Any]]:
        return {"totals": self._totals, "first_samples": self._first_samples}

    def _with_id(self, case_id: str) -> TrackedCase | None:
        return next((case for case in self._by_slot.values() if case.id == case_id), None)

    def _with_ref(self, ref: int) -> TrackedCase | None:
        case = self._by_slot.get(ref % CASES_KEPT)
        return case if case and case.ref == ref and not case.dismissed else None

    def _create(self, subject: str, ts: float, origin: Origin) -> TrackedCase:
        slot = int(
            np.argmin(self._totals["alive"])
        )  # a free slot, or else the case that has been quiet longest
        if quietest := self._by_slot.get(slot):
            quietest.closed = True
            self._notify(CaseEvent.RETIRED, ts, quietest)
            self._remove(quietest)
        case_id = case_id_of(f"{subject} {ts:.6f}")
        case = TrackedCase(case_id, self._store.new_ref(slot), ts, origin)
        case.blocked = case_id in self._blocked_since  # it is opening again after a crash
        self._by_slot[slot] = case
        totals = self._totals[slot]
        totals["ref"] = case.ref
        totals["alive"] = totals["first"] = ts
        if origin == Origin.FLOOD:
            totals["is_flood"] = True
            case.subjects[subject] = None
            self._by_subject[subject] = case
        return case

    def _remove(self, case: TrackedCase) -> None:
        del self._by_slot[case.slot]
        self._totals[case.slot] = 0
        self._sizes_taken[case.slot] = -1
        self._unindex(case)

    def _unindex(self, case: TrackedCase) -> None:
        for subject in case.subjects:
            if self._by_subject.get(subject) is case:
                del self._by_subject[subject]

    def _notify(self, event: CaseEvent, ts: float, case: TrackedCase) -> None:
        if event in self.noticed and not case.dismissed:
            self._notices.append(Notice(event, ts, self._describe(case)))

    def _first_samples_of(self, case: TrackedCase) -> NDArray[Any]:
        return self._first_samples[case.slot * SHOWN :][:SHOWN]

    def _described(self, cases: Iterable[TrackedCase]) -> list[Case]:
        return [self._describe(case) for case in sorted(cases, key=_age)]

    def _describe(self, case: TrackedCase) -> Case:
        return case.to_case(self._store, self._first_samples_of(case), self.forest)


def case_id_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _age(case: TrackedCase) -> tuple[float, str]:
    return case.opened, case.id
