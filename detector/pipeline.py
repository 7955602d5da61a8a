"""Batch in, scores and notices out. Replay, the study and the service all drive this one object.

It does no I/O and reads no clock, and its results don't depend on where batches are cut.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.cases.case import Notice, Origin
from exfilwatch.detector.cases.tracker import CaseTracker
from exfilwatch.detector.evidence.allowlist import Allow, refuse_whole_forwarders, reputation_services
from exfilwatch.detector.evidence.collect import Rows
from exfilwatch.detector.evidence.forwarders import classify
from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.evidence.suppression import Behaviour, compile_rules
from exfilwatch.detector.evidence.tables import ALLOWED_COUNT, CASES_KEPT, QUIET_COUNT, empty_tables, name_of
from exfilwatch.detector.model.file import FLAGGED, Model
from exfilwatch.detector.model.shapes import shape
from exfilwatch.detector.rules import dispatch, signals
from exfilwatch.detector.rules.non_dns import weigh_strays
from exfilwatch.detector.rules.rescore import rescore
from exfilwatch.sensor import hosts, names
from exfilwatch.sensor.batch import Batch, Query
from exfilwatch.sensor.clock import LATEST, Clock
from exfilwatch.sensor.domains import scratch
from exfilwatch.sensor.features.extractor import Extractor, read_names
from exfilwatch.sensor.features.novelty import ECHO, RELAYED

STATE_FORMAT = 1
_CHANNELS_OF_CASE = 32
_ALIASES_KEPT = 1 << 17


@dataclass(frozen=True)
class Policy:
    """What a site's settings say. By default, only the shipped reputation services are allowed."""

    allowed: Sequence[Allow] = tuple(reputation_services())
    forwarders: Sequence[str] = ()

    def __post_init__(self) -> None:
        refuse_whole_forwarders(self.allowed, self.forwarders)


class Scored(NamedTuple):
    """The queries that a call settled, which lag those given while a timestamp is in doubt."""

    batch: Batch
    features: NDArray[np.float32]
    facts: NDArray[Any]
    scores: NDArray[np.float32]
    evidence: NDArray[np.int64]  # see `Pipeline.evidence_in_cases`
    notices: list[Notice]


class Pipeline:
    def __init__(self, model: Model, policy: Policy | None = None, seed: int = 0) -> None:
        self.model = model
        self.tables = empty_tables()
        self.aliases: dict[int, str] = {}
        self.cases = CaseTracker(self.tables, model.forest, self.aliases)
        self._clock, self._extractor = Clock(), Extractor(model.trigrams, seed)
        self._counts: Counter[str] = Counter()
        self.sites: list[str] = []  # of a fleet; a change counts from the next `configure`
        self.configure(policy or Policy(), ())

    @property
    def now(self) -> float:
        """The time of the last query scored; not a number before the first."""
        return self._clock.now

    @property
    def seed(self) -> int:
        """Of the keys in `Scored.facts`."""
        return self._extractor.seed

    @property
    def forwarders(self) -> list[str]:
        """Those named in the policy, at every site."""
        endings = ["", *(f"@{site}" for site in self.sites)]
        return [address + ending for address in self.policy.forwarders for ending in endings]

    def configure(self, policy: Policy | None = None, quiet: Sequence[Behaviour] | None = None) -> None:
        """Replace the policy, or the behaviour that was labelled benign, or both."""
        self.policy: Policy = policy or self.policy
        self._quiet: Sequence[Behaviour] = self._quiet if quiet is None else quiet
        seed = self._extractor.seed
        named = Batch.from_queries(Query(0, address, ".") for address in self.forwarders)
        keys = read_names(named, self.model.trigrams, seed).facts["client"].copy()
        rules = compile_rules(self.policy.allowed, self._quiet, seed)
        self._site = dispatch.Site(seed, rules, keys, self.model.familiar)

    def process(self, batch: Batch) -> Scored:
        self._remember(batch.aliases)
        return self._score(self._clock.admit(batch))

    def flush(self) -> Scored:
        """Score the few queries held after a leap in time: at the end of a stream, or when it is idle."""
        return self._score(self._clock.admit(Batch.empty(), flush=True))

    def run(self, batches: Iterable[Batch]) -> Iterator[Scored]:
        """A whole stream, to its end."""
        yield from map(self.process, batches)
        yield self.flush()

    def weigh(
        self,
        batch: Batch,
        features: NDArray[np.float32],
        facts: NDArray[Any],
        scores: NDArray[np.float32],
        addresses: NDArray[np.uint64],
        stray_addresses: NDArray[np.uint64],
    ) -> Scored:
        """The second stage alone, for queries that a fleet's workers have scored; `count` takes their
        counts. The addresses are the clients' without their sites. A late site doesn't turn time back."""
        self._remember(batch.aliases)
        self._clock.now = float(np.fmax.reduce(batch.ts, initial=self.now))
        clients = np.hstack([batch.client, addresses])
        return self._second_stage(batch, features, facts, scores, clients, stray_addresses)

    def count(self, counts: Mapping[str, int]) -> None:
        self._counts.update(counts)

    def counts(self) -> Counter[str]:
        """Queries scored and flagged, and those that were scored but are no evidence, by reason."""
        counters = self.tables.counters
        return self._counts + Counter(
            {
                "flagged but allow-listed": int(counters[ALLOWED_COUNT]),
                "flagged but like a benign label": int(counters[QUIET_COUNT]),
                "wild timestamps set aside": self._clock.wild,
            }
        )

    def evidence(self, slot: int) -> Evidence:
        return Evidence.from_tables(self.tables, slot, self.aliases)

    def evidence_of_case(self, case_id: str) -> list[Evidence]:
        """Of its busiest channels, with as many of its domains among them as can be."""
        evidence, turns = self.tables.evidence, Counter[int]()
        ranked: list[tuple[int, int, int]] = []
        for slot in sorted(self.cases.slots_of(case_id), key=lambda slot: -evidence["queries"][slot]):
            turns[evidence["domain"][slot]] += 1
            ranked.append((turns[evidence["domain"][slot]], len(ranked), slot))
        return [self.evidence(slot) for *_, slot in sorted(ranked)[:_CHANNELS_OF_CASE]]

    def slot_of(self, evidence: Evidence) -> int | None:
        """Where that channel's evidence is now, if it is still kept."""
        query = Query(0, evidence.client, names.to_text(name_of(evidence.samples[0])))
        facts = read_names(Batch.from_queries([query]), self.model.trigrams, self._site.seed).facts
        slots = np.flatnonzero(self.tables.evidence["channel"] == facts["channel"][0])
        return int(slots[0]) if len(slots) else None

    def evidence_in_cases(self) -> dict[int, str]:
        """The case of each value of `Scored.evidence` that is in one now."""
        serials, slots = self.tables.evidence["serial"], np.flatnonzero(self.in_case()).tolist()
        return {int(serials[slot]): case_id for slot in slots if (case_id := self.cases.id_of(slot))}

    def in_case(self) -> NDArray[np.bool_]:
        """For each slot of the evidence, whether its channel is in a case."""
        refs = self.tables.evidence["case"]
        return np.asarray((refs != 0) & (self.tables.totals["ref"][refs % CASES_KEPT] == refs))

    def swap(self, model: Model) -> None:
        """Score with another model from now on, and score the last week's evidence again with it."""
        self.model, self.cases.forest, self._extractor.trigrams = model, model.forest, model.trigrams
        self._site = self._site._replace(familiar=model.familiar)
        for slots in rescore(self.tables, model.forest, self.now, self.is_forwarder):
            self.cases.gather(slots, self.now, Origin.RESCORED)

    def is_forwarder(self, slot: int) -> bool:
        """Whether the client of that channel's evidence asks for other hosts."""
        return classify(self.tables, self._site.forwarders, self.tables.evidence["client"][slot])[1]

    def take_notices(self) -> list[Notice]:
        notices, self.cases.notices = self.cases.notices, []
        return notices

    def save(self) -> dict[str, NDArray[Any]]:
        """All that was learned from traffic, as arrays for `numpy.savez`. Most are live views."""
        clock = self._clock
        rest = {
            "format": STATE_FORMAT,
            "seed": self._extractor.seed,
            "clock": [clock.now, clock.wild],
            "counts": self._counts,
            "aliases": list(self.aliases.items()),
            "cases": self.cases.to_list(),
        }
        held = clock.held.to_arrays("held_")
        return self._arrays() | held | {"rest": np.frombuffer(json.dumps(rest).encode(), np.uint8)}

    @classmethod
    def restore(
        cls, saved: Mapping[str, NDArray[Any]], model: Model, policy: Policy | None = None
    ) -> "Pipeline":
        """Raises ValueError for state in another format."""
        rest = json.loads(saved["rest"].tobytes())
        if rest["format"] != STATE_FORMAT:
            raise ValueError(
                f"saved state has format {rest['format']}, and this release reads {STATE_FORMAT}"
            )
        pipeline = cls(model, policy, rest["seed"])
        for name, array in pipeline._arrays().items():
            array[:] = saved[name]
        pipeline._clock.now, pipeline._clock.wild = rest["clock"]
        pipeline._clock.held = Batch.from_arrays(saved, "held_")
        pipeline._counts.update(rest["counts"])
        pipeline.aliases.update(rest["aliases"])
        pipeline.cases.restore(rest["cases"])
        return pipeline

    def _arrays(self) -> dict[str, NDArray[Any]]:
        return self._extractor.tables() | self.tables._asdict() | {"first_samples": self.cases.first_samples}

    def _remember(self, aliases: Mapping[int, str]) -> None:
        for number, text in aliases.items():
            self.aliases.pop(number, None)
            self.aliases[number] = text
        for number in list(islice(self.aliases, max(len(self.aliases) - _ALIASES_KEPT, 0))):
            del self.aliases[number]

    def _score(self, batch: Batch) -> Scored:
        features, facts = self._extractor.extract(batch)
        scores = self.model.forest.score(features)
        copies = np.bincount(facts["copy"], minlength=RELAYED + 1).tolist()
        flagged = int(np.count_nonzero(scores >= FLAGGED))
        self._counts.update(scored=len(batch), flagged=flagged, echoes=copies[ECHO], relayed=copies[RELAYED])
        return self._second_stage(batch, features, facts, scores, batch.client, batch.strays["client"])

    def _second_stage(
        self,
        batch: Batch,
        features: NDArray[np.float32],
        facts: NDArray[Any],
        scores: NDArray[np.float32],
        clients: NDArray[np.uint64],
        stray_addresses: NDArray[np.uint64],
    ) -> Scored:
        evidence = np.zeros(len(batch), np.int64)
        addresses = clients.view(np.int64), batch.server.view(np.int64)
        queries = batch.ts, *addresses, batch.qtype, batch.names, batch.offsets
        self._weigh(batch, Rows(*queries, facts, features, scores, evidence))
        if len(batch.strays):
            self._weigh_strays(batch.strays, stray_addresses)
        self.cases.close_idle(self.now)
        return Scored(batch, features, facts, scores, evidence, self.take_notices())

    def _weigh(self, batch: Batch, rows: Rows) -> None:
        at, room = -1, scratch()
        while True:
            at, signal, slot, pool = dispatch.weigh(at + 1, rows, self._site, self.tables, room)
            if signal == signals.DONE:
                return
            ts = float(batch.ts[at])
            if slot < 0:
                self.cases.act_on_run(signal, pool, ts, batch.client[at], batch.server[at], batch.name(at))
            else:
                self.cases.act(signal, slot, pool, ts, shape(rows.features[at]))

    def _weigh_strays(self, strays: NDArray[Any], addresses: NDArray[np.uint64]) -> None:
        counted = (strays["ts"] >= 0) & (strays["ts"] <= LATEST)
        for entry in self.policy.allowed:
            if entry.network and not entry.zone:
                counted &= ~hosts.within(addresses, entry.network)
        at, strays = -1, strays[counted]
        while True:
            at, signal, pool = weigh_strays(at + 1, strays, self._site.seed, self.tables)
            if signal == signals.DONE:
                return
            stray = strays[at]
            self.cases.act_on_run(signal, pool, float(stray["ts"]), stray["client"], stray["server"], None)
