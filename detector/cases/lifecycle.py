"""The life of cases under traffic: opening, joining, merging, growing, closing and reopening."""

from dataclasses import replace
from typing import Any

import numpy as np

from exfilwatch.detector.cases.case import CaseEvent, Notice, Origin
from exfilwatch.detector.cases.table import CaseTable
from exfilwatch.detector.cases.tracked import TrackedCase
from exfilwatch.detector.evidence.record import subject_of
from exfilwatch.detector.evidence.tables import CASES_KEPT, SHOWN
from exfilwatch.detector.rules.flood import tips_in_flood
from exfilwatch.detector.rules.pools import LISTED_CHANNELS, NO_POOL
from exfilwatch.detector.rules.signals import Signal
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.sensor import hosts, names

_LONG_AGO = 1.0  # a time at which a case takes no more queries; 0 marks a free slot
_MOST_MERGED = 2 * LISTED_CHANNELS  # that a case lists, however many others it takes in
_LISTED_IN_FLOOD = 20_000  # domains or clients
_FLOOD = "the flood"  # as a subject
_STREAK_SUBJECTS = {Origin.NOT_DNS: "strays", Origin.RANDOM_DOMAINS: "throwaways"}  # part of a case's id


class Lifecycle(CaseTable):
    def act(self, signal: Signal, slot: int, pool: int, ts: float, shape: int) -> None:
        """Carry out what `dispatch` stopped for, at a channel whose name had this shape."""
        if signal == Signal.GREW:
            self._grow(self._by_slot[self._store.case_of(slot) % CASES_KEPT], ts)
            return
        if signal == Signal.OUTGREW_FLOOD:
            self._leave_flood(slot, ts)
            return
        if signal == Signal.JOINED:
            case = self._by_slot[self._store.case_of(slot) % CASES_KEPT]
            known_clients = len(case.clients)
            self._list(case, slot)
            self._notify_clients(case, known_clients, ts)
        elif slots := self._tipped(signal, slot, ts, shape):
            case = self.gather(
                slots, ts, Origin.SAME_TOKEN if signal == Signal.TOKEN_TIPPED else Origin.SCORES
            )
        else:  # too few channels stand behind the pool, which has to fill again
            self._store.forget_members(pool)
            return
        if pool != NO_POOL:
            self._store.put_pool_in_case(pool, case.ref)

    def act_on_streak(
        self, signal: Signal, pool: int, ts: float, client: Any, server: Any, name: bytes | None
    ) -> None:
        """The same for a streak: of packets that aren't DNS, which have no `name`, or of random domains."""
        case = self._by_slot.get(self._store.case_of_pool(pool) % CASES_KEPT)
        event = None
        if signal == Signal.STREAK_TIPPED or case is None:
            origin = Origin.NOT_DNS if name is None else Origin.RANDOM_DOMAINS
            case, event = self._open_streak(pool, ts, client, server, origin)
        if name is not None and len(case.names) < SHOWN:
            case.names.append(names.to_text(name))
        self._totals["shown"][case.slot] = len(case.names)
        if event:
            self._announce(case, event, ts)
        elif signal == Signal.GREW:
            self._grow(case, ts)

    def gather(self, slots: list[int], ts: float, origin: Origin = Origin.SCORES) -> TrackedCase:
        """Put these channels in one case, with any case that they or their domains are in."""
        subjects = [subject_of(*self._store.channel(slot)) for slot in slots]
        found = [self._with_ref(self._store.case_of(slot)) for slot in slots]
        found += [self._by_subject.get(subject) for subject in subjects]
        earlier = sorted({case.id: case for case in found if case}.values(), key=lambda case: case.opened)
        floods = [case for case in earlier if case.origin == Origin.FLOOD]
        if len(floods) < len(earlier):  # a flood takes in no other case, and gives up no channel to one
            earlier = [case for case in earlier if case not in floods]
            slots = [
                slot
                for slot, subject in zip(slots, subjects, strict=True)
                if self._by_subject.get(subject) not in floods
            ]
        elif not earlier and self._is_flooded(ts):
            earlier = [flood] if (flood := self._by_subject.get(_FLOOD)) else []
            subjects = [_FLOOD]
            origin = Origin.FLOOD
        case = earlier[0] if earlier else self._create(subjects[0], ts, origin)
        return self._gather_into(case, earlier, slots, ts)

    def close_idle(self, now: float) -> None:
        alive = self._totals["alive"]
        for slot in np.flatnonzero((self._totals["ref"] != 0) & (now - alive > THRESHOLDS.idle)).tolist():
            case = self._by_slot[slot]
            if case.dismissed and not case.is_streak:  # dismissal alone has made it look idle
                case.closed = bool(now - self._totals["last"][slot] > THRESHOLDS.idle)
            else:
                self._close(case, float(alive[slot]) + THRESHOLDS.idle)

    def _gather_into(
        self, case: TrackedCase, earlier: list[TrackedCase], slots: list[int], ts: float
    ) -> TrackedCase:
        """`earlier` starts with the case itself, unless that is new."""
        known_clients = len(case.clients)
        was_closed = self._revive(case, ts)
        for other in earlier[1:]:
            self._merge(other, case, ts)
        for slot in slots:
            if self._store.case_of(slot) != case.ref:
                self._store.put_in_case(slot, case.ref)
                self._list(case, slot)
        if was_closed or not earlier:
            first = self._first_samples_of(case)
            samples = case.samples(self._store, first)
            first[:] = samples.take(np.arange(SHOWN), mode="wrap")
            self._announce(case, CaseEvent.REOPENED if earlier else CaseEvent.OPENED, ts)
        else:
            self._notify_clients(case, known_clients, ts)
        return case

    def _tipped(self, signal: Signal, slot: int, ts: float, shape: int) -> list[int]:
        """The channel that tipped, and the others that filled the same pool."""
        if signal == Signal.CHANNEL_TIPPED:
            return [slot]
        if signal == Signal.DOMAIN_TIPPED:
            slots = self._store.pooled_by_domain(slot, ts)
        elif signal == Signal.TOKEN_TIPPED:
            slots = self._store.pooled_by_token(slot, ts)
        else:
            slots = self._store.pooled_by_shape(slot, ts, shape)
        return slots if len(slots) >= THRESHOLDS.fewest_members else []

    def _is_flooded(self, ts: float) -> bool:
        """Also when every place but the flood's own holds an open case."""
        if tips_in_flood(self.flood, ts):
            return True
        most = CASES_KEPT - THRESHOLDS.flood_cases
        if len(self._by_slot) < most:
            return False
        is_open = (self._totals["ref"] != 0) & (ts - self._totals["alive"] <= THRESHOLDS.idle)
        return int(np.count_nonzero(is_open)) >= most

    def _leave_flood(self, slot: int, ts: float) -> None:
        flood = self._by_slot[self._store.case_of(slot) % CASES_KEPT]
        subject = subject_of(*self._store.channel(slot))
        self._store.take_from_case(slot)
        flood.members = [member for member in flood.members if member[0] != slot]
        flood.subjects.pop(subject, None)
        flood.domains.pop(subject, None)
        self.flood.note_full(0)
        own = self._by_subject.get(subject)
        earlier = [own] if own and own is not flood else []
        self._gather_into(
            earlier[0] if earlier else self._create(subject, ts, Origin.SCORES), earlier, [slot], ts
        )

    def _open_streak(
        self, pool: int, ts: float, client: Any, server: Any, origin: Origin
    ) -> tuple[TrackedCase, CaseEvent | None]:
        """The client's case of this origin, and the notice that is due."""
        host = hosts.to_text(client, self._store.aliases)
        subject = f"{_STREAK_SUBJECTS[origin]} from {host}"
        earlier = self._by_subject.get(subject)
        case = earlier or self._create(subject, ts, origin)
        case.subjects[subject] = None
        case.clients[host] = None
        self._by_subject[subject] = case
        was_closed = self._revive(case, ts)
        self._store.put_streak_in_case(pool, case.ref, server)
        if not earlier:
            return case, CaseEvent.OPENED
        return case, CaseEvent.REOPENED if was_closed else None

    def _revive(self, case: TrackedCase, ts: float) -> bool:
        """Returns whether it was closed."""
        alive = float(self._totals["alive"][case.slot])
        if ts - alive > THRESHOLDS.idle:
            self._close(case, alive + THRESHOLDS.idle)
        was_closed = case.closed
        case.closed = False
        self._totals["alive"][case.slot] = max(ts, _LONG_AGO)
        return was_closed

    def _list(self, case: TrackedCase, slot: int) -> None:
        is_flood = case.origin == Origin.FLOOD
        if len(case.members) >= LISTED_CHANNELS and not is_flood:
            case.members = [(kept, self._store.serial(kept)) for kept in case.kept(self._store)]
        if max(len(case.clients), len(case.subjects)) >= (_LISTED_IN_FLOOD if is_flood else LISTED_CHANNELS):
            if is_flood:
                self.flood.note_full(case.ref)
            return
        client, domain = self._store.channel(slot)
        subject = subject_of(client, domain)
        if len(case.members) < LISTED_CHANNELS:
            case.members.append((slot, self._store.serial(slot)))
        case.clients[client] = None
        case.subjects[subject] = None
        if domain:
            case.domains[domain] = None
        self._by_subject[subject] = case
        self.flood.note_listed(self._store.subject_key(slot))

    def _merge(self, other: TrackedCase, case: TrackedCase, ts: float) -> None:
        merged = replace(self._describe(other), state="merged", merged_into=case.id)
        self._notices.append(Notice(CaseEvent.MERGED, ts, merged))
        self._store.merge_cases(other.ref, into=case.ref)
        self._remove(other)
        case.absorb(other, _MOST_MERGED)
        self._by_subject |= {subject: case for subject in other.subjects if subject in case.subjects}

    def _close(self, case: TrackedCase, ts: float) -> None:
        if not case.closed:
            case.closed = True
            # If time steps back, the kernels go on adding to the case; its next query then reopens it.
            self._totals["notify_at"][case.slot] = 0
            self._notify(CaseEvent.CLOSED, ts, case)

    def _grow(self, case: TrackedCase, ts: float) -> None:
        if case.closed:
            self._revive(case, ts)
            self._announce(case, CaseEvent.REOPENED, ts)
        elif not case.blocked:
            self._tell_growth(case, ts)
        elif ts > self._blocked_since.get(case.id, ts):  # earlier queries are scored again after a crash
            case.blocked = False
            self._noticed_blocks.add((case.id, self._blocked_since[case.id]))
            self._announce(case, CaseEvent.WENT_ON_AFTER_BLOCK, ts)

    def _tell_growth(self, case: TrackedCase, ts: float) -> None:
        totals = self._totals[case.slot]
        if totals["queries"] < totals["notify_at"]:
            self._tell_severity(case, ts)
        elif case.dismissed:
            self.outgrow(case.label, ts)
        else:
            self._announce(case, CaseEvent.GREW, ts)

    def _tell_severity(self, case: TrackedCase, ts: float) -> None:
        if case.watch_severity(self._totals[case.slot]):
            self._notify(CaseEvent.SEVERITY_ROSE, ts, case)

    def _announce(self, case: TrackedCase, event: CaseEvent, ts: float) -> None:
        self._set_next_notice(case)
        case.watch_severity(self._totals[case.slot])
        self._notify(event, ts, case)

    def _set_next_notice(self, case: TrackedCase) -> None:
        """Set the size at which the kernels next stop for the case."""
        totals = self._totals[case.slot]
        size = max(totals["queries"], THRESHOLDS.fewest_noticed_queries)
        totals["notify_at"] = 0 if case.blocked or case.closed else size * THRESHOLDS.growth_notice

    def _notify_clients(self, case: TrackedCase, known: int, ts: float) -> None:
        if known < len(case.clients) and known < THRESHOLDS.noticed_clients and case.origin != Origin.FLOOD:
            case.watch_severity(self._totals[case.slot])  # this notice tells of any rise
            self._notify(CaseEvent.GAINED_CLIENT, ts, case)
        else:
            self._tell_severity(case, ts)

    def outgrow(self, label: int, ts: float) -> None:
        """What the label kept quiet has grown tenfold, so the label is lifted and its case comes back."""
        self.outgrown.add(label)
        case = self._with_label(label)
        if case:
            self._set_dismissed(case, 0)
            self._revive(case, ts)
            self._announce(case, CaseEvent.GREW, ts)

    def _with_label(self, label: int) -> TrackedCase | None:
        return next((case for case in self._by_slot.values() if case.label and case.label == label), None)

    def _set_dismissed(self, case: TrackedCase, label: int) -> None:
        """With 0, the case is no longer dismissed."""
        if (case.dismissed, case.label) == (label != 0, label):
            return
        case.dismissed = label != 0
        case.label = label
        totals = self._totals[case.slot]
        if not case.is_streak:
            totals["alive"] = _LONG_AGO if label else max(totals["last"], _LONG_AGO)
        self._set_next_notice(case)  # a streak has no shape to keep quiet, so its case takes it until then
        self._unindex(case)
        if not label:
            self._by_subject = dict.fromkeys(case.subjects, case) | self._by_subject
