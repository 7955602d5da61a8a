"""The life of cases: opening, joining, merging, growing, closing and reopening."""

import hashlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector import strays, weighing
from exfilwatch.detector.case import Case, Notice, severity
from exfilwatch.detector.evidence import channel_of
from exfilwatch.detector.forest import Forest
from exfilwatch.detector.model import FLAGGED
from exfilwatch.detector.reasons import explain
from exfilwatch.detector.tables import (
    CASE_SERIAL,
    CASES_KEPT,
    IDLE,
    SAMPLE,
    Tables,
    add_totals,
    name_of,
    samples_of,
)
from exfilwatch.sensor import hosts, names
from exfilwatch.sensor.recent import table

_SHOWN = 8  # sample queries of a case
_SAMPLED_CHANNELS = 4
_LONG_AGO = 1.0  # and not 0, which marks a free slot
_GROWTH = 10
_FIRST_NOTICE = 10  # growth is counted from at least this many queries
_NOTIFIED_CLIENTS = 20  # after these, new clients are listed without a notice each

NOT_DNS = "sustained traffic to port 53 that is not DNS"
RESCORED = "found when a new model scored earlier queries again"
LABELLED = "an analyst labelled it exfil"


@dataclass
class Entry:
    """What the kernels don't hold of a case. The dictionaries are ordered sets."""

    id: str
    ref: int
    opened: float
    origin: str  # a reason that isn't the forest's, or ""
    subjects: dict[str, None] = field(default_factory=dict)  # its domains, and clients that use none
    domains: dict[str, None] = field(default_factory=dict)
    clients: dict[str, None] = field(default_factory=dict)
    members: list[tuple[int, int]] = field(default_factory=list)  # slot and serial of its evidence
    closed: bool = False
    blocked: bool = False
    dismissed: bool = False

    @property
    def slot(self) -> int:
        return self.ref % CASES_KEPT


class Cases:
    def __init__(self, tables: Tables, forest: Forest, aliases: dict[int, str]) -> None:
        self.forest = forest
        self.notices: list[Notice] = []
        self.first_samples = table(CASES_KEPT * _SHOWN, SAMPLE)  # shown if its channels are evicted
        self._tables, self._aliases = tables, aliases
        self._entries: dict[int, Entry] = {}  # by slot
        self._by_subject: dict[str, Entry] = {}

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
        return self._slots(entry) if entry else []

    def id_of(self, slot: int) -> str | None:
        """The case that a channel's evidence is in."""
        entry = self._entry(self._tables.evidence["case"][slot])
        return entry.id if entry else None

    def act(self, signal: int, slot: int, pool: int, ts: float, shape: int) -> None:
        """Carry out what `weighing.weigh` stopped for."""
        evidence = self._tables.evidence
        if signal == weighing.GREW:
            self._grow(self._entries[evidence["case"][slot] % CASES_KEPT], ts)
            return
        if signal == weighing.JOINED:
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

    def act_on_stray(self, signal: int, stray: Any, pool_slot: int) -> None:
        pool, ts = self._tables.pools[pool_slot], float(stray["ts"])
        if signal == weighing.GREW:
            self._grow(self._entries[pool["case"] % CASES_KEPT], ts)
            return
        client = hosts.to_text(stray["client"], self._aliases)
        subject = f"strays from {client}"
        earlier = self._by_subject.get(subject)
        entry = earlier or self._create(subject, ts, NOT_DNS)
        entry.subjects[subject] = entry.clients[client] = None
        self._by_subject[subject], pool["case"] = entry, entry.ref
        run = np.zeros(1, self._tables.totals.dtype)[0]
        run["first"], run["last"] = pool["members"][strays.SINCE] / 1e6, ts
        run["queries"], run["bytes"] = pool["members"][strays.PACKETS], pool["members"][strays.BYTES]
        run["servers"][:2] = stray["server"].view(np.int64)
        was_closed = self._revive(entry, ts)
        self._add(entry, run, 1)
        if was_closed or not earlier:
            self._announce(entry, "reopened" if earlier else "opened", ts)

    def gather(self, slots: list[int], ts: float, origin: str = "") -> Entry:
        """Put these channels in one case, with any case that they or their domains are in."""
        evidence = self._tables.evidence
        subjects = [_subject(*channel_of(self._tables, slot, self._aliases)) for slot in slots]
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
            self.first_samples[entry.slot * _SHOWN :][:_SHOWN] = np.resize(self._samples(entry), _SHOWN)
            self._announce(entry, "reopened" if earlier else "opened", ts)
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
            if entry.origin != NOT_DNS:  # strays have no shape to keep quiet, so it goes on taking them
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
        self._entries = {entry.slot: entry for entry in (Entry(**fields) for fields in stored)}
        self._by_subject = {
            subject: entry
            for entry in self._entries.values()
            if not entry.dismissed
            for subject in entry.subjects
        }

    def _find(self, case_id: str) -> Entry | None:
        return next((entry for entry in self._entries.values() if entry.id == case_id), None)

    def _entry(self, ref: int) -> Entry | None:
        entry = self._entries.get(ref % CASES_KEPT)
        return entry if entry and entry.ref == ref and not entry.dismissed else None

    def _alike(self, signal: int, slot: int, ts: float, shape: int) -> list[int]:
        """The channel that tipped, and the others that filled the same pool."""
        if signal == weighing.CHANNEL_TIPPED:
            return [slot]
        evidence = self._tables.evidence
        key = "domain" if signal == weighing.DOMAIN_TIPPED else "client"
        slots = np.flatnonzero(evidence[key] == evidence[key][slot])
        mates = evidence[slots]
        fits = (ts - mates["last"] <= 2 * weighing.POOL_MEMORY) & (mates["suspect_names"] > 0)
        if signal == weighing.CLIENT_TIPPED:
            fits &= (mates["shapes"] >> shape & 1 == 1) & (
                (mates["flagged_names"] > 0) | (mates["suspect_names"] > 1)
            )
        slots = slots[fits][np.argsort(mates["serial"][fits])]
        return slots.tolist() if len(slots) >= weighing.FEWEST_NAMES else []

    def _create(self, subject: str, ts: float, origin: str) -> Entry:
        totals, counters = self._tables.totals, self._tables.counters
        slot = int(np.argmin(totals["alive"]))  # a free slot, or else the case that has been quiet longest
        if oldest := self._entries.get(slot):
            oldest.closed = True
            self._notify("retired", ts, oldest)
            self._remove(oldest)
        counters[CASE_SERIAL] += 1
        case_id = hashlib.sha256(f"{subject} {ts:.6f}".encode()).hexdigest()[:12]
        entry = self._entries[slot] = Entry(
            case_id, int(counters[CASE_SERIAL]) * CASES_KEPT + slot, ts, origin
        )
        totals["ref"][slot], totals["alive"][slot], totals["first"][slot] = entry.ref, ts, ts
        return entry

    def _revive(self, entry: Entry, ts: float) -> bool:
        alive = float(self._tables.totals["alive"][entry.slot])
        if ts - alive > IDLE:
            self._close(entry, alive + IDLE)
        was_closed, entry.closed = entry.closed, False
        self._tables.totals["alive"][entry.slot] = max(ts, _LONG_AGO)
        return was_closed

    def _add(self, entry: Entry, totals: Any, channels: int) -> None:
        add_totals(self._tables.totals[entry.slot], totals)
        self._tables.totals["channels"][entry.slot] += channels

    def _list(self, entry: Entry, slot: int) -> None:
        if len(entry.members) >= weighing.LISTED_CHANNELS:
            entry.members = [(at, int(self._tables.evidence["serial"][at])) for at in self._slots(entry)]
        client, domain = channel_of(self._tables, slot, self._aliases)
        if max(len(entry.members), len(entry.clients), len(entry.subjects)) < weighing.LISTED_CHANNELS:
            entry.members.append((slot, int(self._tables.evidence["serial"][slot])))
            entry.clients[client] = entry.subjects[_subject(client, domain)] = None
            entry.domains |= {domain: None} if domain else {}
            self._by_subject[_subject(client, domain)] = entry

    def _merge(self, other: Entry, entry: Entry, ts: float) -> None:
        tables = self._tables
        self.notices.append(
            Notice("merged", ts, replace(self._describe(other), state="merged", merged_into=entry.id))
        )
        self._add(entry, tables.totals[other.slot], tables.totals["channels"][other.slot])
        self._remove(other)
        for refs in (tables.evidence["case"], tables.pools["case"]):
            refs[refs == other.ref] = entry.ref
        entry.subjects |= other.subjects
        entry.domains |= other.domains
        entry.clients |= other.clients
        entry.members += other.members
        self._by_subject |= dict.fromkeys(other.subjects, entry)

    def _remove(self, entry: Entry) -> None:
        del self._entries[entry.slot]
        self._tables.totals[entry.slot] = 0
        self._unindex(entry)

    def _unindex(self, entry: Entry) -> None:
        for subject in entry.subjects:
            if self._by_subject.get(subject) is entry:
                del self._by_subject[subject]

    def _close(self, entry: Entry, ts: float) -> None:
        if not entry.closed:
            entry.closed = True
            self._notify("closed", ts, entry)

    def _grow(self, entry: Entry, ts: float) -> None:
        self._announce(entry, "went on after a block" if entry.blocked else "grew tenfold", ts)
        entry.blocked = False

    def _announce(self, entry: Entry, kind: str, ts: float) -> None:
        totals = self._tables.totals[entry.slot]
        totals["notify_at"] = max(totals["queries"], _FIRST_NOTICE) * _GROWTH
        self._notify(kind, ts, entry)

    def _notify_clients(self, entry: Entry, known: int, ts: float) -> None:
        if known < len(entry.clients) and known < _NOTIFIED_CLIENTS:
            self._notify("gained a client", ts, entry)

    def _notify(self, kind: str, ts: float, entry: Entry) -> None:
        if not entry.dismissed:
            self.notices.append(Notice(kind, ts, self._describe(entry)))

    def _slots(self, entry: Entry) -> list[int]:
        serials = self._tables.evidence["serial"]
        return [slot for slot, serial in entry.members if serials[slot] == serial]

    def _samples(self, entry: Entry) -> NDArray[Any]:
        """Flagged queries, spread over the time of its busiest channels."""
        slots = sorted(self._slots(entry), key=lambda slot: -self._tables.evidence["flagged"][slot])
        kept = [samples_of(self._tables, slot) for slot in slots[:_SAMPLED_CHANNELS]]
        samples = np.concatenate(kept, dtype=SAMPLE) if len(kept) > 1 else kept[0] if kept else None
        if samples is None:
            return self.first_samples[entry.slot * _SHOWN :][:_SHOWN]
        flagged = np.flatnonzero(samples["score"] >= min(FLAGGED, samples["score"].max()))
        flagged = flagged[np.argsort(samples["ts"][flagged], kind="stable")]
        shown = min(len(flagged), _SHOWN)
        return samples[flagged[np.arange(shown) * len(flagged) // shown]]

    def _describe(self, entry: Entry) -> Case:
        totals = self._tables.totals[entry.slot]
        reasons, shown, score = [entry.origin] if entry.origin else [], [], 1.0
        if entry.origin != NOT_DNS:
            samples = self._samples(entry)
            shown = list(dict.fromkeys(names.to_text(name_of(sample)) for sample in samples))
            score = totals["score_sum"] / totals["flagged"] if totals["flagged"] else samples["score"].mean()
            reasons += [*_spread(entry), *explain(self.forest, samples["features"])]
        servers = totals["servers"].view(np.uint64).reshape(-1, 2).tolist()
        return Case(
            entry.id,
            "closed" if entry.closed else "open",
            severity(float(score), float(totals["bytes"])),
            list(entry.domains),
            list(entry.clients),
            [hosts.to_text(server, self._aliases) for server in servers if any(server)],
            entry.opened,
            float(totals["first"]),
            float(totals["last"]),
            round(float(score), 3),
            int(totals["queries"]),
            int(totals["names"]),
            int(totals["channels"]),
            int(totals["bytes"]),
            shown,
            reasons,
        )


def _subject(client: str, domain: str | None) -> str:
    return domain or f"no domain from {client}"  # names are escaped, so none holds a space


def _spread(entry: Entry) -> list[str]:
    if len(entry.domains) > 1:
        return [f"names of one shape are spread over {len(entry.domains)} domains"]
    if not entry.domains:
        return ["the names have no registered domain, so they are meant for the server asked"]
    return [f"{len(entry.clients)} clients send such names to the domain"] if len(entry.clients) > 1 else []
