"""The life of cases: opening, joining, merging, growing, closing and reopening."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.cases.case import Case, CaseEvent, Notice, Origin
from exfilwatch.detector.cases.flood import FloodGauge
from exfilwatch.detector.cases.tracked import TrackedCase
from exfilwatch.detector.evidence.record import Evidence, subject_of
from exfilwatch.detector.evidence.sample import SAMPLE
from exfilwatch.detector.evidence.store import EvidenceStore
from exfilwatch.detector.evidence.tables import CASES_KEPT, SHOWN
from exfilwatch.detector.model.forest import Forest
from exfilwatch.detector.rules.pools import LISTED_CHANNELS, NO_POOL
from exfilwatch.detector.rules.signals import Signal
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.sensor import hosts, names
from exfilwatch.sensor.features.saved_tables import Arrays, restore_together
from exfilwatch.sensor.kernels.lru_index import table

_LONG_AGO = 1.0  # a time at which a case takes no more queries; 0 marks a free slot
_MOST_MERGED = 2 * LISTED_CHANNELS  # that a case lists, however many others it takes in
_LISTED_IN_FLOOD = 20_000  # domains or clients
_FLOOD = "the flood"  # as a subject
_CHANNELS_OF_CASE = 32  # whose evidence a label keeps
_STREAK_SUBJECTS = {Origin.NOT_DNS: "strays", Origin.RANDOM_DOMAINS: "throwaways"}  # part of a case's id


class CaseTracker:
    capacity = CASES_KEPT

    def __init__(self, store: EvidenceStore, forest: Forest) -> None:
        self.forest = forest
        self._store = store
        self._totals = store.case_totals
        self._notices: list[Notice] = []
        self._first_samples = table(CASES_KEPT * SHOWN, SAMPLE)  # shown if its channels are evicted
        self._by_slot: dict[int, TrackedCase] = {}
        self._by_subject: dict[str, TrackedCase] = {}
        self.flood_gauge = FloodGauge()
        self.outgrown: set[int] = set()  # benign labels that keep nothing quiet any more
        self._sizes_taken = np.full(CASES_KEPT, -1)  # see `take_grown`
        self._blocked_since: dict[str, float] = {}  # see `mark_blocked`
        self._noticed_blocks: set[tuple[str, float]] = set()

    # Reading.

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

    # What the rules signal.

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
            first[:] = np.resize(case.samples(self._store, first), SHOWN)
            self._announce(case, CaseEvent.REOPENED if earlier else CaseEvent.OPENED, ts)
        else:
            self._notify_clients(case, known_clients, ts)
        return case

    def close_idle(self, now: float) -> None:
        alive = self._totals["alive"]
        for slot in np.flatnonzero((self._totals["ref"] != 0) & (now - alive > THRESHOLDS.idle)).tolist():
            case = self._by_slot[slot]
            if case.dismissed and not case.is_streak:  # dismissal alone has made it look idle
                case.closed = bool(now - self._totals["last"][slot] > THRESHOLDS.idle)
            else:
                self._close(case, float(alive[slot]) + THRESHOLDS.idle)

    # What people do.

    def dismiss(self, labels: Mapping[str, int]) -> None:
        """Set aside these cases, each by its benign label, and no others. New behaviour opens a new case."""
        for case in self._by_slot.values():
            label = labels.get(case.id, 0)
            self._set_dismissed(case, 0 if label in self.outgrown else label)

    def dismissed_refs(self) -> dict[int, int]:
        """By label, the case on which the kernels count what that label keeps quiet."""
        return {case.label: case.ref for case in self._by_slot.values() if case.label}

    def list_quiet(self, label: int, client: str, domain: str | None) -> None:
        """Name a channel on the case whose label keeps the channel quiet."""
        case = self._with_label(label)
        if case and len(case.clients) < LISTED_CHANNELS and subject_of(client, domain) in case.subjects:
            case.clients[client] = None

    def outgrow(self, label: int, ts: float) -> None:
        """What the label kept quiet has grown tenfold, so the label is lifted and its case comes back."""
        self.outgrown.add(label)
        case = self._with_label(label)
        if case:
            self._set_dismissed(case, 0)
            self._revive(case, ts)
            self._announce(case, CaseEvent.GREW, ts)

    def labelled(self) -> dict[str, str]:
        """By review, the id of the case that the review's exfil label made or added to."""
        return {review: case.id for case in self._by_slot.values() for review in case.labelled}

    def add_labelled(self, review_id: str, evidence: Evidence, ts: float) -> int | None:
        """Put a missed channel in its domain's case, or in one that a label made for its client, or in a
        new one. Returns the channel's slot if the case is new. A label merges no cases, for undo's sake."""
        slot = self._store.find(evidence)
        case = self._with_ref(self._store.case_of(slot)) if slot is not None else None
        case = case or self._by_subject.get(evidence.subject)
        if case and evidence.client in case.clients and self._totals["last"][case.slot] >= evidence.first:
            if case.origin == Origin.LABEL:
                case.labelled[review_id] = list(evidence.channel)
            return None
        if slot is None:
            slot = self._store.put(evidence, ts)
        if not case and not self._store.is_of_forwarder(slot):
            made = (one for one in self._by_slot.values() if one.origin == Origin.LABEL and not one.closed)
            case = next((one for one in made if evidence.client in one.clients and not one.dismissed), None)
        earlier = [case] if case else []
        if not case:
            case = self._create(evidence.subject, ts, Origin.LABEL)
            if _id_of(review_id) not in self.ids():  # the same, however often the label is undone and given
                case.id = _id_of(review_id)
        case.labelled[review_id] = list(evidence.channel)
        self._gather_into(case, earlier, [slot], ts)
        return None if earlier else slot

    def remove_labelled(self, review_id: str, ts: float) -> None:
        """The reverse of `add_labelled`. What the model has found since then stays a case."""
        case = next(one for one in self._by_slot.values() if review_id in one.labelled)
        whole = self._describe(case)
        self._unindex(case)
        client, domain = case.labelled.pop(review_id)
        case.drop(client, domain, self._store)
        if case.origin == Origin.LABEL and not case.labelled:
            if not case.kept(self._store):
                self._notices.append(Notice(CaseEvent.RETRACTED, ts, replace(whole, state="retracted")))
                self._remove(case)
                return
            case.origin = Origin.SCORES
        if not case.dismissed:
            self._by_subject = dict.fromkeys(case.subjects, case) | self._by_subject
        self._notices.append(Notice(CaseEvent.NARROWED, ts, self._describe(case)))

    def mark_blocked(self, since: Mapping[str, float]) -> None:
        """Give one notice for each of these cases, at its first query after that time, and for no other."""
        self._blocked_since = dict(since)
        self._noticed_blocks &= set(since.items())
        for case in self._by_slot.values():
            blocked = case.id in since and (case.id, since[case.id]) not in self._noticed_blocks
            if blocked != case.blocked:
                case.blocked = blocked
                self._set_next_notice(case)

    def rename(self, ids: Mapping[str, str]) -> None:
        """Give cases the ids that they had before a crash."""
        for case in self._by_slot.values():
            case.id = ids.get(case.id, case.id)

    # Checkpoints.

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
            if case.dismissed:
                self._sizes_taken[case.slot] = self._totals["queries"][case.slot]
            else:
                self._by_subject |= dict.fromkeys(case.subjects, case)

    def _tables(self) -> dict[str, NDArray[Any]]:
        return {"totals": self._totals, "first_samples": self._first_samples}

    def _with_id(self, case_id: str) -> TrackedCase | None:
        return next((case for case in self._by_slot.values() if case.id == case_id), None)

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

    def _with_ref(self, ref: int) -> TrackedCase | None:
        case = self._by_slot.get(ref % CASES_KEPT)
        return case if case and case.ref == ref and not case.dismissed else None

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
        if self.flood_gauge.tips_in_flood(ts):
            return True
        is_open = (self._totals["ref"] != 0) & (ts - self._totals["alive"] <= THRESHOLDS.idle)
        return int(np.count_nonzero(is_open)) >= CASES_KEPT - THRESHOLDS.flood_cases

    def _leave_flood(self, slot: int, ts: float) -> None:
        flood = self._by_slot[self._store.case_of(slot) % CASES_KEPT]
        subject = subject_of(*self._store.channel(slot))
        self._store.take_from_case(slot)
        flood.members = [member for member in flood.members if member[0] != slot]
        flood.subjects.pop(subject, None)
        flood.domains.pop(subject, None)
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

    def _create(self, subject: str, ts: float, origin: Origin) -> TrackedCase:
        slot = int(
            np.argmin(self._totals["alive"])
        )  # a free slot, or else the case that has been quiet longest
        if quietest := self._by_slot.get(slot):
            quietest.closed = True
            self._notify(CaseEvent.RETIRED, ts, quietest)
            self._remove(quietest)
        case_id = _id_of(f"{subject} {ts:.6f}")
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

    def _merge(self, other: TrackedCase, case: TrackedCase, ts: float) -> None:
        merged = replace(self._describe(other), state="merged", merged_into=case.id)
        self._notices.append(Notice(CaseEvent.MERGED, ts, merged))
        self._store.merge_cases(other.ref, into=case.ref)
        self._remove(other)
        case.absorb(other, _MOST_MERGED)
        self._by_subject |= {subject: case for subject in other.subjects if subject in case.subjects}

    def _remove(self, case: TrackedCase) -> None:
        del self._by_slot[case.slot]
        self._totals[case.slot] = 0
        self._sizes_taken[case.slot] = -1
        self._unindex(case)

    def _unindex(self, case: TrackedCase) -> None:
        for subject in case.subjects:
            if self._by_subject.get(subject) is case:
                del self._by_subject[subject]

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

    def _notify(self, event: CaseEvent, ts: float, case: TrackedCase) -> None:
        if not case.dismissed:
            self._notices.append(Notice(event, ts, self._describe(case)))

    def _first_samples_of(self, case: TrackedCase) -> NDArray[Any]:
        return self._first_samples[case.slot * SHOWN :][:SHOWN]

    def _described(self, cases: Iterable[TrackedCase]) -> list[Case]:
        return [self._describe(case) for case in sorted(cases, key=_age)]

    def _describe(self, case: TrackedCase) -> Case:
        return case.to_case(self._store, self._first_samples_of(case), self.forest)


def _id_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _age(case: TrackedCase) -> tuple[float, str]:
    return case.opened, case.id
