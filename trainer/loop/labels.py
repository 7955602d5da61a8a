"""Analysts' labels, and the queries that each covers."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.evidence.sample import name_of
from exfilwatch.detector.evidence.suppression import Behaviour
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.sensor import names
from exfilwatch.sensor.batch import BENIGN, EXFIL, Batch, Query

Verdict = Literal["exfil", "benign", "unsure", "withdrawn"]


@dataclass(frozen=True, eq=False)
class Label:
    """Labels are only ever added. A later one with the same `scope` corrects or withdraws it."""

    id: int  # rising
    subject: str  # the id of a case or a review
    of_case: bool
    verdict: Verdict
    who: str
    ts: float
    evidence: tuple[Evidence, ...]  # the subject's, when it was labelled
    clients: tuple[str, ...] = ()  # if any, it covers only these
    zone: str = ""  # if set, it covers only names under this
    queries: int = 0  # of the whole case then, which may have more channels than `evidence` keeps
    restores: int | None = None  # of an undo: the earlier label that is in force again

    @property
    def scope(self) -> tuple[str, tuple[str, ...], str]:
        return self.subject, tuple(sorted(self.clients)), self.zone.lower()

    @property
    def is_whole(self) -> bool:
        return not self.clients and not self.zone

    def covered(self) -> Iterator[Evidence]:
        """Its evidence, narrowed to its clients and zone."""
        zone = names.from_text(self.zone or ".")
        for evidence in self.evidence:
            samples = evidence.samples
            if zone:
                samples = samples[[names.is_under(name_of(sample), zone) for sample in samples]]
            if len(samples) and (not self.clients or evidence.client in self.clients):
                yield replace(evidence, samples=samples)

    def behaviours(self) -> list[Behaviour]:
        """One for each covered channel: such names under its domain.

        A benign label keeps them quiet, from any client unless narrowed, until they grow tenfold. An
        exfil label shields them from benign labels, for the clients that sent them.
        """
        covered = list(self.covered())
        queries = max(sum(evidence.queries for evidence in covered), THRESHOLDS.fewest_noticed_queries)
        if self.is_whole:
            queries = max(queries, self.queries)
        return [self._behaviour(evidence, queries * THRESHOLDS.quiet_growth) for evidence in covered]

    def _behaviour(self, evidence: Evidence, most_queries: float) -> Behaviour:
        sent = [name_of(sample) for sample in evidence.samples]
        zone = names.from_text(self.zone or evidence.domain or ".")
        own = Behaviour.of(sent, evidence.features, zone, evidence.client)
        if self.verdict == "exfil":
            return replace(own, new_bits=math.inf, is_exfil=True)
        client = evidence.client if self.clients or not evidence.domain else None
        return replace(own, client=client, label=self.restores or self.id, most_queries=most_queries)


def own_evidence(labels: Iterable[Label]) -> Iterator[tuple[Label, list[Evidence]]]:
    """What each label covers, with each query given to one label: an exfil one first, and then the latest."""
    taken: set[tuple[str, float, bytes]] = set()
    for label in sorted(labels, key=lambda label: (label.verdict != "exfil", -label.id)):
        own = []
        for evidence in label.covered():
            keys = [(evidence.client, float(sample["ts"]), name_of(sample)) for sample in evidence.samples]
            samples = evidence.samples[[key not in taken for key in keys]]
            taken.update(keys)
            if len(samples):
                own.append(replace(evidence, samples=samples))
        if own:
            yield label, own


def queries_of(labels: Iterable[Label]) -> Batch:
    """The kept queries of exfil and benign labels, in time order, each once and with its label."""
    return Batch.from_queries(
        Query(
            float(sample["ts"]),
            evidence.client,
            names.to_text(name_of(sample)),
            int(sample["qtype"]),
            label=EXFIL if label.verdict == "exfil" else BENIGN,
        )
        for label, own in own_evidence(labels)
        for evidence in own
        for sample in evidence.samples
    ).in_time_order()
