"""What is known of each channel, and the only way to it from Python."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.evidence import tables
from exfilwatch.detector.evidence.forwarders import Keys, is_likely_forwarder, stands_in
from exfilwatch.detector.evidence.lookup import Lookup
from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.evidence.sample import SAMPLES, name_of
from exfilwatch.detector.evidence.tables import CASES_KEPT, EVIDENCE_KEPT, Tables
from exfilwatch.detector.thresholds import FLAGGED, MARGIN, SUSPECT, THRESHOLDS
from exfilwatch.sensor import hosts, names
from exfilwatch.sensor.batch import Batch, Query
from exfilwatch.sensor.features.extractor import read_keys
from exfilwatch.sensor.features.registry import NOVELTY, REPEATED
from exfilwatch.sensor.features.saved_tables import Arrays, restore_together

Slots = NDArray[np.intp]

_ALIASES_KEPT = 1 << 17
_RESTORED_TOGETHER = (
    ("evidence_index", "evidence", "samples"),
    ("pool_index", "pools"),
    ("client_index", "clients"),
    ("counters",),
)


class Channels(NamedTuple):
    """A copy of some channels' counts, as columns."""

    slot: Slots
    serial: NDArray[np.int64]  # rises with each channel's start, and is never used again
    client: Keys
    domain: Keys
    case: NDArray[np.int64]  # the `ref` of the case that it is in, or 0
    progress: NDArray[np.float64]  # toward a case of its own, which 1 opens
    first: NDArray[np.float64]
    last: NDArray[np.float64]
    queries: NDArray[np.int64]
    flagged: NDArray[np.int64]  # queries
    names: NDArray[np.int64]  # distinct ones, as are the next three
    flagged_names: NDArray[np.int32]
    suspect_names: NDArray[np.int32]
    margin_names: NDArray[np.int32]

    def where(self, chosen: NDArray[Any]) -> "Channels":
        return Channels._make(column[chosen] for column in self)


class Profiles(NamedTuple):
    """What some channels' samples are like."""

    latest: NDArray[np.float32]  # the features of the latest
    usual: NDArray[np.float32]  # their mean features
    score: NDArray[np.float32]  # their mean score
    known_share: NDArray[np.float64]  # of them that have a known shape


class EvidenceStore:
    """A channel's evidence lies in a slot, until it is evicted or starts over; its serial tells which."""

    slots = EVIDENCE_KEPT

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.aliases: dict[int, str] = {}
        self.named_forwarders: Keys = np.zeros(0, np.int64)
        self._tables = tables.empty_tables()

    def for_rules(self) -> Tables:
        """For the kernels of `rules`, which fill the tables."""
        return self._tables

    def lookup(self, presumed_forwarders: Keys) -> Lookup:
        return Lookup(self._tables, np.concatenate([self.named_forwarders, presumed_forwarders]))

    def blank(self) -> "EvidenceStore":
        """A store that knows this one's clients, and no evidence."""
        other = EvidenceStore(self.seed)
        other.aliases = self.aliases
        other.named_forwarders = self.named_forwarders
        other._tables = other._tables._replace(
            client_index=self._tables.client_index, clients=self._tables.clients
        )
        return other

    def remember(self, aliases: Mapping[int, str]) -> None:
        """Keep the text of hosts that have no address. Those unseen longest are forgotten."""
        for number, text in aliases.items():
            self.aliases.pop(number, None)
            self.aliases[number] = text
        for number in list(islice(self.aliases, max(len(self.aliases) - _ALIASES_KEPT, 0))):
            del self.aliases[number]

    def suppressed(self) -> tuple[int, int]:
        """How many flagged queries were allow-listed, and how many were like a benign label."""
        counters = self._tables.counters
        return int(counters[tables.ALLOWED_COUNT]), int(counters[tables.QUIET_COUNT])

    # Reading channels.

    def channels(self, slots: Iterable[int] | None = None) -> Channels:
        """These, or else all, the oldest first."""
        evidence = self._tables.evidence
        if slots is None:
            used = np.flatnonzero(evidence["serial"])
            chosen = used[np.argsort(evidence["serial"][used])]
        else:
            chosen = np.fromiter(slots, np.intp)
        columns = {name: evidence[name][chosen] for name in Channels._fields[1:]}
        refs = columns["case"]
        refs[self._tables.totals["ref"][refs % CASES_KEPT] != refs] = 0
        return Channels(chosen, **columns)

    def keys_in_cases(self) -> tuple[Keys, Keys]:
        """Of the domains and of the channels that are in cases."""
        evidence = self._tables.evidence
        slots = np.flatnonzero(evidence["case"])
        refs = evidence["case"][slots]
        slots = slots[self._tables.totals["ref"][refs % CASES_KEPT] == refs]
        return evidence["domain"][slots], evidence["channel"][slots]

    def profiles(self, slots: Slots) -> Profiles:
        samples = self._tables.samples.reshape(-1, SAMPLES)
        is_kept = np.arange(SAMPLES) < self._tables.evidence["queries"][slots, None]
        latest = np.where(is_kept, samples["ts"][slots], -np.inf).argmax(1)
        return Profiles(
            latest=samples["features"][slots, latest],
            usual=np.asarray(
                np.mean(samples["features"][slots], axis=1, where=is_kept[..., None]), np.float32
            ),
            score=np.mean(samples["score"][slots], axis=1, where=is_kept),
            known_share=np.mean(samples["familiar"][slots], axis=1, where=is_kept),
        )

    def latest_samples(self, slots: Slots, count: int) -> NDArray[Any]:
        """A copy of each channel's last `count` samples, in time order. Each must have so many."""
        samples = self._tables.samples.reshape(-1, SAMPLES)
        is_kept = np.arange(SAMPLES) < self._tables.evidence["queries"][slots, None]
        order = np.where(is_kept, samples["ts"][slots], -np.inf).argsort(axis=1, kind="stable")
        return np.take(self._tables.samples, slots[:, None] * SAMPLES + order[:, -count:])

    def get(self, slot: int) -> Evidence:
        record = self._tables.evidence[slot]
        samples = self.samples(slot)
        client, domain = self.channel(slot)
        return Evidence(
            client,
            domain,
            first=float(record["first"]),
            last=float(record["last"]),
            queries=int(record["queries"]),
            names=int(record["names"]),
            bytes=int(record["bytes"]),
            samples=samples[np.argsort(samples["ts"], kind="stable")],
        )

    def samples(self, slot: int) -> NDArray[Any]:
        """A view, in no order."""
        return tables.samples_of(self._tables, slot)

    def channel(self, slot: int) -> tuple[str, str | None]:
        """The client and the domain, as text."""
        sample = self.samples(slot)[0]
        domain = name_of(sample)[sample["domain_start"] :].lower()
        return hosts.to_text(self.client(slot), self.aliases), names.to_text(domain) if domain else None

    def client(self, slot: int) -> hosts.Host:
        high, low = self._tables.evidence["address"][slot].view(np.uint64).tolist()
        return high, low

    def serial(self, slot: int) -> int:
        """0 for a slot that holds nothing."""
        return int(self._tables.evidence["serial"][slot]) if slot < self.slots else 0

    def find(self, evidence: Evidence) -> int | None:
        """The slot of that channel's evidence now, if it is still kept."""
        [channel] = read_keys(_first_query(evidence), self.seed)["channel"]
        slot = tables.slot_of_channel(self._tables, channel)
        return slot if slot >= 0 else None

    def put(self, evidence: Evidence, ts: float) -> int:
        """Take back evidence that was evicted, from the copy that a label kept. Returns its slot."""
        query = _first_query(evidence)
        self.remember(query.aliases)
        [keys] = read_keys(query, self.seed)
        slot = tables.claim_for_case(self._tables, keys["channel"], ts)
        self._tables.counters[tables.EVIDENCE_SERIAL] += 1
        self._tables.evidence[slot] = 0
        record = self._tables.evidence[slot]
        record["serial"] = self._tables.counters[tables.EVIDENCE_SERIAL]
        for name in ("channel", "domain", "client"):
            record[name] = keys[name]
        for name in ("first", "last", "queries", "names", "bytes"):
            record[name] = getattr(evidence, name)
        record["address"] = query.client[0].view(np.int64)
        record["has_domain"] = evidence.domain is not None
        samples = self.samples(slot)
        samples[:] = np.resize(evidence.samples, len(samples))
        return slot

    def is_of_forwarder(self, slot: int) -> bool:
        return is_likely_forwarder(self._tables, self.named_forwarders, self._tables.evidence["client"][slot])

    def pooled_by_domain(self, slot: int, ts: float) -> list[int]:
        """The channels that have lately brought suspicion to this one's domain, the oldest first."""
        slots, records = self._lately_sharing("domain", slot, ts)
        return list(slots[records["domain_part"] >= THRESHOLDS.least_part].tolist())

    def pooled_by_shape(self, slot: int, ts: float, shape: int) -> list[int]:
        """The channels in which this one's client has lately sent suspect names of this shape."""
        slots, records = self._lately_sharing("client", slot, ts)
        is_part = (records["shapes"] >> shape & 1 == 1) & (records["rotation_part"] >= THRESHOLDS.least_part)
        if stands_in(self._tables, self.named_forwarders, records["client"][0]):
            is_part &= records["case"] == 0
        return list(slots[is_part].tolist())

    def pooled_by_token(self, slot: int, ts: float) -> list[int]:
        """The channels in which this one's client has lately sent its latest odd token."""
        slots, records = self._lately_sharing("client", slot, ts)
        token = self._tables.evidence["tokens"][slot, 0]
        return list(slots[(records["tokens"] == token).any(axis=1)].tolist())

    def _lately_sharing(self, key: str, slot: int, ts: float) -> tuple[Slots, NDArray[Any]]:
        evidence = self._tables.evidence
        slots = np.flatnonzero(evidence[key] == evidence[key][slot])
        slots = slots[ts - evidence["last"][slots] <= 2 * THRESHOLDS.pool_memory]
        slots = slots[np.argsort(evidence["serial"][slots])]
        return slots, evidence[slots]

    # After a swap.

    def set_scores(self, slot: int, scores: NDArray[np.float32], progress: float) -> None:
        """Give a channel's samples another model's scores, and estimate its counts of names from them."""
        record = self._tables.evidence[slot]
        samples = self.samples(slot)
        samples["score"] = scores
        distinct = scores[samples["features"][:, NOVELTY] != REPEATED]
        stands_for = record["names"] / max(len(distinct), 1)
        record["progress"] = progress
        record["flagged_names"] = np.count_nonzero(distinct >= FLAGGED)
        record["suspect_names"] = round(stands_for * np.count_nonzero(distinct >= SUSPECT))
        record["margin_names"] = round(
            stands_for * np.count_nonzero((distinct >= MARGIN[0]) & (distinct <= MARGIN[1]))
        )

    def progress(self) -> dict[int, float]:
        """How far each channel is toward a case, by its key."""
        evidence = self._tables.evidence
        return dict(zip(evidence["channel"].tolist(), evidence["progress"].tolist(), strict=True))

    def key(self, slot: int) -> int:
        return int(self._tables.evidence["channel"][slot])

    def subject_key(self, slot: int) -> int:
        """The key of the channel's domain, or else of its client."""
        record = self._tables.evidence[slot]
        return int(record["domain" if record["has_domain"] else "client"])

    def subject_keys(self, domains: Iterable[str], clients: Iterable[str]) -> list[int]:
        """The same from their text, for channels that may have been evicted."""
        named = read_keys(Batch.from_queries(Query(0, "::1", domain) for domain in domains), self.seed)
        asking = read_keys(Batch.from_queries(Query(0, client, ".") for client in clients), self.seed)
        return [*named["name"].tolist(), *asking["client"].tolist()]

    # Cases. A case is named by its `ref`; `cases.tracker` keeps the rest of it.

    @property
    def case_totals(self) -> NDArray[Any]:
        """Of `tables.TOTALS`, by `ref % CASES_KEPT`. The kernels add to them as queries come."""
        return self._tables.totals

    def new_ref(self, case_slot: int) -> int:
        self._tables.counters[tables.CASE_SERIAL] += 1
        return int(self._tables.counters[tables.CASE_SERIAL]) * CASES_KEPT + case_slot

    def case_of(self, slot: int) -> int:
        return int(self._tables.evidence["case"][slot])

    def put_in_case(self, slot: int, ref: int) -> None:
        record = self._tables.evidence[slot]
        record["case"] = ref
        self._add_to_case(ref, record, channels=1)

    def take_from_case(self, slot: int) -> None:
        record = self._tables.evidence[slot]
        case = self._tables.totals[record["case"] % CASES_KEPT]
        for name in ("queries", "names", "flagged", "score_sum", "bytes", "responses", "received"):
            case[name] -= record[name]
        case["channels"] -= 1
        record["case"] = 0

    def merge_cases(self, ref: int, into: int) -> None:
        totals = self._tables.totals[ref % CASES_KEPT]
        self._add_to_case(into, totals, totals["channels"])
        for refs in (self._tables.evidence["case"], self._tables.pools["case"]):
            refs[refs == ref] = into

    def case_of_pool(self, pool: int) -> int:
        return int(self._tables.pools["case"][pool])

    def label_of_pool(self, pool: int) -> int:
        return int(self._tables.pools["label"][pool])

    def put_pool_in_case(self, pool: int, ref: int) -> None:
        self._tables.pools["case"][pool] = ref

    def forget_members(self, pool: int) -> None:
        self._tables.pools["members"][pool] = 0

    def put_streak_in_case(self, pool: int, ref: int, server: NDArray[np.uint64]) -> None:
        streak = self._tables.pools[pool]
        streak["case"] = ref
        totals = np.zeros(1, tables.TOTALS)[0]
        for name in ("first", "last", "queries", "bytes"):
            totals[name] = streak[name]
        totals["servers"][:2] = server.view(np.int64)
        self._add_to_case(ref, totals, channels=1)

    def _add_to_case(self, ref: int, totals: Any, channels: int) -> None:
        case = self._tables.totals[ref % CASES_KEPT]
        tables.add_totals(case, totals)
        case["channels"] += channels

    # Checkpoints.

    def save(self) -> dict[str, NDArray[Any]]:
        """Live views."""
        return {name: getattr(self._tables, name) for group in _RESTORED_TOGETHER for name in group}

    def restore(self, saved: Arrays) -> None:
        for group in _RESTORED_TOGETHER:
            restore_together({name: getattr(self._tables, name) for name in group}, saved)


def _first_query(evidence: Evidence) -> Batch:
    return Batch.from_queries([Query(0, evidence.client, names.to_text(name_of(evidence.samples[0])))])
