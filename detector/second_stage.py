"""Stage two: scored queries in, evidence and cases out. Live, rescored and fleet traffic all pass here."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.cases.case import Origin
from exfilwatch.detector.cases.tracker import CaseTracker
from exfilwatch.detector.evidence.queries import Queries
from exfilwatch.detector.evidence.store import EvidenceStore
from exfilwatch.detector.evidence.suppression import Behaviour, Suppression
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.model.shapes import shape
from exfilwatch.detector.model.suspicion import INPUTS
from exfilwatch.detector.policy import Policy
from exfilwatch.detector.rules import non_dns
from exfilwatch.detector.rules.dispatch import NO_CHANNEL, Site, dispatch
from exfilwatch.detector.rules.rescore import rescore
from exfilwatch.detector.rules.sensitivity import gains_of
from exfilwatch.detector.rules.signals import Signal
from exfilwatch.sensor import hosts, names
from exfilwatch.sensor.batch import Batch, Query
from exfilwatch.sensor.domains import scratch
from exfilwatch.sensor.features.extractor import read_keys


class SecondStage:
    def __init__(self, model: Model, policy: Policy, seed: int) -> None:
        self.evidence = EvidenceStore(seed)
        self.cases = CaseTracker(self.evidence, model.forest)
        self.policy = policy
        self._model = model
        self.quiet: Sequence[Behaviour] = ()
        self._sites: Sequence[str] = ()
        self._site = self._compile()

    def configure(
        self,
        policy: Policy | None = None,
        quiet: Sequence[Behaviour] | None = None,
        sites: Sequence[str] | None = None,
    ) -> None:
        """Replace the policy, the behaviour that was labelled, or the names of a fleet's sites."""
        self.policy = policy or self.policy
        self.quiet = self.quiet if quiet is None else quiet
        self._sites = self._sites if sites is None else sites
        self._site = self._compile()

    def judge(self, queries: Queries) -> None:
        _judge(queries, self._site, self.evidence, self.cases)

    def judge_strays(self, strays: NDArray[Any], addresses: NDArray[np.uint64]) -> None:
        """`addresses` are those of their clients, without any site."""
        strays = strays[~self._site.suppression.allows_hosts(addresses)]
        at = -1
        while True:
            at, signal, pool = non_dns.dispatch(at + 1, strays, self.evidence.seed, self.evidence.for_rules())
            if signal == Signal.NONE:
                return
            stray = strays[at]
            self.cases.act_on_streak(signal, pool, float(stray["ts"]), stray["client"], stray["server"], None)

    def swap(self, model: Model, now: float) -> None:
        """Take the last week's samples through the rules again, in a blank store, and adopt its cases."""
        self._model = model
        self.cases.forest = model.forest
        self._site = self._compile()
        rescored = rescore(self.evidence, model.forest, now)
        if not rescored:
            return
        trial = self.evidence.blank()
        trial_cases = CaseTracker(trial, model.forest)
        site = self._site._replace(suppression=self._site.suppression.without_limits())
        _judge(rescored.queries, site, trial, trial_cases)
        progress = trial.progress()
        slots = {self.evidence.key(slot): slot for slot in rescored.scores}
        for key, slot in slots.items():
            self.evidence.set_scores(slot, rescored.scores[slot], progress.get(key, 0.0))
        for group in filter(None, trial_cases.groups()):
            found = [slots[key] for key in map(trial.key, group) if key in slots]
            if found:
                self.cases.gather(found, now, Origin.RESCORED)

    def _compile(self) -> Site:
        seed = self.evidence.seed
        endings = ["", *(f"@{site}" for site in self._sites)]
        named = [Query(0, address + ending, ".") for address in self.policy.forwarders for ending in endings]
        self.evidence.named_forwarders = read_keys(Batch.from_queries(named), seed)["client"].copy()
        suppression = Suppression.of(self.policy.allowed, self.quiet, seed)
        suppression.count_on(self.cases.dismissed_refs())
        suppression.lift(self.cases.outgrown)
        return Site(
            suppression,
            self.evidence.named_forwarders,
            gains_of(self.policy),
            self._model.known_shapes,
            self._model.suspicion,
            inputs=np.zeros(len(INPUTS)),
        )


def _judge(queries: Queries, site: Site, store: EvidenceStore, cases: CaseTracker) -> None:
    room = scratch()
    at = -1
    while True:
        at, signal, slot, pool = dispatch(at + 1, queries, site, store.for_rules(), cases.flood, room)
        if signal == Signal.NONE:
            return
        ts = float(queries.ts[at])
        if signal in (Signal.QUIET_CHANNEL, Signal.OUTGREW_LABEL):
            label = store.label_of_pool(pool)
            cases.list_quiet(label, *_channel_at(queries, at, store))
            if signal == Signal.OUTGREW_LABEL:
                cases.outgrow(label, ts)
                site.suppression.lift(cases.outgrown)
        elif slot == NO_CHANNEL:
            name = queries.names[queries.offsets[at] : queries.offsets[at + 1]].tobytes()
            client = queries.client[at].view(np.uint64)
            cases.act_on_streak(signal, pool, ts, client, queries.server[at].view(np.uint64), name)
        else:
            cases.act(signal, slot, pool, ts, shape(queries.features[at]))


def _channel_at(queries: Queries, at: int, store: EvidenceStore) -> tuple[str, str | None]:
    """The query's client and domain, as text."""
    high, low = queries.client[at].view(np.uint64).tolist()
    start = queries.offsets[at] + queries.facts[at]["domain_start"]
    domain = queries.names[start : queries.offsets[at + 1]].tobytes().lower()
    return hosts.to_text((high, low), store.aliases), names.to_text(domain) if domain else None
