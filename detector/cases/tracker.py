"""The life of cases: opening, joining, merging, growing, closing and reopening."""

import hashlib
from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.cases.case import Case, CaseEvent, Notice, Origin
from exfilwatch.detector.cases.tracked import TrackedCase, subject_of
from exfilwatch.detector.evidence.record import channel_of
from exfilwatch.detector.evidence.tables import (
    CASE_SERIAL,
    CASES_KEPT,
    IDLE,
    SAMPLE,
    SHOWN,
    Tables,
    add_totals,
)
from exfilwatch.detector.model.forest import Forest
from exfilwatch.detector.rules import dispatch, signals, streaks
from exfilwatch.detector.rules.suspicion import POOL_MEMORY
from exfilwatch.sensor import hosts, names
from exfilwatch.sensor.kernels.lru_index import table

_LONG_AGO = 1.0  # and not 0, which marks a free slot
_GROWTH = 10
_FIRST_NOTICE = 10  # growth is counted from at least this many queries
_NOTIFIED_CLIENTS = 20  # after these, new clients are listed without a notice each
_MOST_MERGED = 2 * dispatch.LISTED_CHANNELS  # that a case lists, however many others it takes in


class CaseTracker:
    def __init__(self, tables: Tables, forest: Forest, aliases: dict[int, str]) -> None:
        self.forest = forest
        self.notices: list[Notice] = []
        self.first_samples = table(CASES_KEPT * SHOWN, SAMPLE)  # shown if its channels are evicted
        self._tables, self._aliases = tables, aliases
        self._entries: dict[int, TrackedCase] = {}  # by slot
        self._by_subject: dict[str, TrackedCase] = {}

    def all(self, since: float = -np.inf) -> list[Case]:
        """The cases held, oldest first; with `since`, only those with a query at or after it."""
        last = self._tables.totals["last"]
        entries = [
            entry for entry in self._entries.values() if last[entry.slot] >= since and not entry.dismissed
        ]
        return [
            self._describe(entry) for entry in sorted(entries, key=lambda entry: (entry.opened, entry.id))
        ]

    def slots_of(self, case_id: str) -> list[int]:
        """Where the evidence of a case's channels is, as far as it is still kept."""
        entry = self._find(case_id)
        return entry.kept(self._tables) if entry else []

    def id_of(self, slot: int) -> str | None:
        """The case that a channel's evidence is in."""
        entry = self._entry(self._tables.evidence["case"][slot])
        return entry.id if entry else None

    def act(self, signal: int, slot: int, pool: int, ts: float, shape: int) -> None:
        """Carry out what `weighing.weigh` stopped for."""
        evidence = self._tables.evidence
        if signal == signals.GREW:
            self._grow(self._entries[evidence["case"][slot] % CASES_KEPT], ts)
            return
        if signal == signals.JOINED:
            entry = self._entries[evidence["case"][slot] % CASES_KEPT]
            known = len(entry.clients)
            self._list(entry, slot)
            self._notify_clients(entry, known, ts)
        elif slots := self._alike(signal, slot, ts, shape):
            entry = self.gather(slots, ts)
        else:  # too few channels stand behind the pool, which has to fill again
            self._tables.pools["members"][pool] = 0
            return
        if pool >= 0:
            self._tables.pools["case"][pool] = entry.ref

    def act_on_run(
        self, signal: int, pool: int, ts: float, client: Any, server: Any, name: bytes | None
    ) -> None:
        """The same for a run: of strays, which have no `name`, or of throwaway domains."""
        entry = self._entries.get(self._tables.pools["case"][pool] % CASES_KEPT)
        kind = None
        if signal == signals.RUN_TIPPED or entry is None:
            entry, kind = self._open_run(
                pool, ts, client, server, Origin.NOT_DNS if name is None else Origin.RANDOM_DOMAINS
            )
        if name is not None and len(entry.names) < SHOWN:
            entry.names.append(names.to_text(name))
            self._tables.totals["flagged"][entry.slot] = len(entry.names)  # tells the kernel when to stop
        if kind:
            self._announce(entry, kind, ts)
        elif signal == signals.GREW:
            self._grow(entry, ts)

    def gather(self, slots: list[int], ts: float, origin: Origin = Origin.SCORES) -> TrackedCase:
        """Put these channels in one case, with any case that they or their domains are in."""
        evidence = self._tables.evidence
        subjects = [subject_of(*channel_of(self._tables, slot, self._aliases)) for slot in slots]
        found = [self._entry(evidence["case"][slot]) for slot in slots] + [
            *map(self._by_subject.get, subjects)
        ]
        earlier = sorted(
            {entry.id: entry for entry in found if entry}.values(), key=lambda entry: entry.opened
        )
        entry = earlier[0] if earlier else self._create(subjects[0], ts, origin)
        known, was_closed = len(entry.clients), self._revive(entry, ts)
        for other in earlier[1:]:
            self._merge(other, entry, ts)
        for slot in slots:
            if evidence["case"][slot] != entry.ref:
                evidence["case"][slot] = entry.ref
                self._add(entry, evidence[slot], 1)
                self._list(entry, slot)
        if was_closed or not earlier:
            first = self._first_samples(entry)
            first[:] = np.resize(entry.samples(self._tables, first), SHOWN)
            self._announce(entry, CaseEvent.REOPENED if earlier else CaseEvent.OPENED, ts)
        else:
            self._notify_clients(entry, known, ts)
        return entry

    def close_idle(self, now: float) -> None:
        totals = self._tables.totals
        for slot in np.flatnonzero((totals["ref"] != 0) & (now - totals["alive"] > IDLE)).tolist():
            self._close(self._entries[slot], float(totals["alive"][slot]) + IDLE)

    def set_dismissed(self, case_id: str, dismissed: bool) -> None:
        """Set aside a case that was labelled benign, so that new behaviour opens a new one; or undo that."""
        entry = self._find(case_id)
        if entry and entry.dismissed != dismissed:
            entry.dismissed, totals = dismissed, self._tables.totals[entry.slot]
            if not entry.is_run:  # a run has no shape to keep quiet, so it goes on taking them
                totals["alive"] = _LONG_AGO if dismissed else max(totals["last"], _LONG_AGO)
            self._unindex(entry)
            if not dismissed:
                self._by_subject = dict.fromkeys(entry.subjects, entry) | self._by_subject

    def mark_blocked(self, case_id: str) -> None:
        """Give a notice at the case's next query."""
        if entry := self._find(case_id):
            entry.blocked, self._tables.totals["notify_at"][entry.slot] = True, 0

    def to_list(self) -> list[dict[str, Any]]:
        return [asdict(entry) for entry in self._entries.values()]

    def restore(self, stored: Iterable[dict[str, Any]]) -> None:
        self._entries = {
            entry.slot: entry
            for entry in (
                replace(TrackedCase(**fields), origin=Origin(fields["origin"])) for fields in stored
            )
        }
        self._by_subject = {
            subject: entry
            for entry in self._entries.values()
            if not entry.dismissed
            for subject in entry.subjects
        }

    def _find(self, case_id: str) -> TrackedCase | None:
        return next((entry for entry in self._entries.values() if entry.id == case_id), None)

    def _entry(self, ref: int) -> TrackedCase | None:
        entry = self._entries.get(ref % CASES_KEPT)
        return entry if entry and entry.ref == ref and not entry.dismissed else None

    def _alike(self, signal: int, slot: int, ts: float, shape: int) -> list[int]:
        """The channel that tipped, and the others that filled the same pool."""
        if signal == signals.CHANNEL_TIPPED:
            return [slot]
        evidence = self._tables.evidence
        key = "domain" if signal == signals.DOMAIN_TIPPED else "client"
        slots = np.flatnonzero(evidence[key] == evidence[key][slot])
        mates = evidence[slots]
        fits = (ts - mates["last"] <= 2 * POOL_MEMORY) & (mates["suspect_names"] > 0)
        if signal == signals.CLIENT_TIPPED:
            fits &= (mates["shapes"] >> shape & 1 == 1) & (
                (mates["flagged_names"] > 0) | (mates["suspect_names"] > 1)
            )
        slots = slots[fits][np.argsort(mates["serial"][fits])]
        return slots.tolist() if len(slots) >= dispatch.FEWEST_NAMES else []

    def _open_run(
        self, slot: int, ts: float, client: Any, server: Any, origin: Origin
    ) -> tuple[TrackedCase, CaseEvent | None]:
        """The client's case of this origin, and the notice that is due."""
        pool, host = self._tables.pools[slot], hosts.to_text(client, self._aliases)
        subject = f"{'strays' if origin == Origin.NOT_DNS else 'throwaways'} from {host}"
        earlier = self._by_subject.get(subject)
        entry = earlier or self._create(subject, ts, origin)
        entry.subjects[subject] = entry.clients[host] = None
        self._by_subject[subject], pool["case"] = entry, entry.ref
        run = np.zeros(1, self._tables.totals.dtype)[0]
        run["first"], run["last"] = pool["members"][streaks.SINCE] / 1e6, ts
        run["queries"], run["bytes"] = pool["members"][streaks.COUNT], pool["members"][streaks.BYTES]
        run["servers"][:2] = server.view(np.int64)
        was_closed = self._revive(entry, ts)
        self._add(entry, run, 1)
        return entry, CaseEvent.REOPENED if was_closed else None if earlier else CaseEvent.OPENED

    def _create(self, subject: str, ts: float, origin: Origin) -> TrackedCase:
        totals, counters = self._tables.totals, self._tables.counters
        slot = int(np.argmin(totals["alive"]))  # a free slot, or else the case that has been quiet longest
        if oldest := self._entries.get(slot):
            oldest.closed = True
            self._notify(CaseEvent.RETIRED, ts, oldest)
            self._remove(oldest)
        counters[CASE_SERIAL] += 1
        case_id = hashlib.sha256(f"{subject} {ts:.6f}".encode()).hexdigest()[:12]
        entry = self._entries[slot] = TrackedCase(
            case_id, int(counters[CASE_SERIAL]) * CASES_KEPT + slot, ts, origin
        )
        totals["ref"][slot], totals["alive"][slot], totals["first"][slot] = entry.ref, ts, ts
        return entry

    def _revive(self, entry: TrackedCase, ts: float) -> bool:
        alive = float(self._tables.totals["alive"][entry.slot])
        if ts - alive > IDLE:
            self._close(entry, alive + IDLE)
        was_closed, entry.closed = entry.closed, False
        self._tables.totals["alive"][entry.slot] = max(ts, _LONG_AGO)
        return was_closed

    def _add(self, entry: TrackedCase, totals: Any, channels: int) -> None:
        add_totals(self._tables.totals[entry.slot], totals)
        self._tables.totals["channels"][entry.slot] += channels

    def _list(self, entry: TrackedCase, slot: int) -> None:
        if len(entry.members) >= dispatch.LISTED_CHANNELS:
            entry.members = [
                (at, int(self._tables.evidence["serial"][at])) for at in entry.kept(self._tables)
            ]
        client, domain = channel_of(self._tables, slot, self._aliases)
        if max(len(entry.members), len(entry.clients), len(entry.subjects)) < dispatch.LISTED_CHANNELS:
            entry.members.append((slot, int(self._tables.evidence["serial"][slot])))
            entry.clients[client] = entry.subjects[subject_of(client, domain)] = None
            entry.domains |= {domain: None} if domain else {}
            self._by_subject[subject_of(client, domain)] = entry

    def _merge(self, other: TrackedCase, entry: TrackedCase, ts: float) -> None:
        tables = self._tables
        self.notices.append(
            Notice(CaseEvent.MERGED, ts, replace(self._describe(other), state="merged", merged_into=entry.id))
        )
        self._add(entry, tables.totals[other.slot], tables.totals["channels"][other.slot])
        self._remove(other)
        for refs in (tables.evidence["case"], tables.pools["case"]):
            refs[refs == other.ref] = entry.ref
        entry.absorb(other, _MOST_MERGED)
        self._by_subject |= {subject: entry for subject in other.subjects if subject in entry.subjects}

    def _remove(self, entry: TrackedCase) -> None:
        del self._entries[entry.slot]
        self._tables.totals[entry.slot] = 0
        self._unindex(entry)

    def _unindex(self, entry: TrackedCase) -> None:
        for subject in entry.subjects:
            if self._by_subject.get(subject) is entry:
                del self._by_subject[subject]

    def _close(self, entry: TrackedCase, ts: float) -> None:
        if not entry.closed:
            # If time steps back, the kernels go on adding to the case; its next query then reopens it.
            entry.closed, self._tables.totals["notify_at"][entry.slot] = True, 0
            self._notify(CaseEvent.CLOSED, ts, entry)

    def _grow(self, entry: TrackedCase, ts: float) -> None:
        if entry.closed:
            self._revive(entry, ts)
            self._announce(entry, CaseEvent.REOPENED, ts)
        else:
            kind, entry.blocked = CaseEvent.WENT_ON_AFTER_BLOCK if entry.blocked else CaseEvent.GREW, False
            self._announce(entry, kind, ts)

    def _announce(self, entry: TrackedCase, kind: CaseEvent, ts: float) -> None:
        totals = self._tables.totals[entry.slot]
        totals["notify_at"] = 0 if entry.blocked else max(totals["queries"], _FIRST_NOTICE) * _GROWTH
        self._notify(kind, ts, entry)

    def _notify_clients(self, entry: TrackedCase, known: int, ts: float) -> None:
        if known < len(entry.clients) and known < _NOTIFIED_CLIENTS:
            self._notify(CaseEvent.GAINED_CLIENT, ts, entry)

    def _notify(self, kind: CaseEvent, ts: float, entry: TrackedCase) -> None:
        if not entry.dismissed:
            self.notices.append(Notice(kind, ts, self._describe(entry)))

    def _first_samples(self, entry: TrackedCase) -> NDArray[Any]:
        return self.first_samples[entry.slot * SHOWN :][:SHOWN]

    def _describe(self, entry: TrackedCase) -> Case:
        return entry.to_case(self._tables, self._first_samples(entry), self.forest, self._aliases)
