"""Runs the forest and the baselines over labelled streams, and measures them alike."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.datasets.loaders import ziza
from exfilwatch.detector.cases.case import Case, CaseEvent
from exfilwatch.detector.evidence.suppression import Suppression
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Pipeline, Scored
from exfilwatch.detector.policy import Policy
from exfilwatch.detector.thresholds import FLAGGED
from exfilwatch.sensor.batch import BENIGN, EXFIL, UNLABELLED, Batch, Query
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.features import registry
from exfilwatch.sensor.features.extractor import read_names
from exfilwatch.trainer.evaluation.baselines import BASELINES, Counting
from exfilwatch.trainer.evaluation.ground_truth import ANTIVIRUS, MOST_CLAIMS, ROW, Claim, Truth
from exfilwatch.trainer.evaluation.metrics import Evaluation, Measures, Point, Rates, Ratio

FOREST = "forest"
DETECTORS = (FOREST, *(baseline.name for baseline in BASELINES))

_STEPS = 100  # of the curve
_THRESHOLDS = (np.arange(_STEPS + 1) / _STEPS).astype(np.float32)
_LABELS = (EXFIL, BENIGN, ANTIVIRUS, UNLABELLED)


class Stream(NamedTuple):
    name: str
    family: str
    batches: Iterable[Batch]


def evaluate(streams: Iterable[Stream], model: Model, policy: Policy | None = None) -> Evaluation:
    """Measure every detector, by family and over all. Each stream starts with no history."""
    by_family: dict[str, list[dict[str, Measures]]] = defaultdict(list)
    histograms = {label: np.zeros(len(_THRESHOLDS), np.int64) for label in _LABELS}
    for stream in streams:
        by_family[stream.family].append(_measure(stream, Pipeline(model, policy), histograms))
    families = {family: _total(by_family[family]) for family in sorted(by_family)}
    return Evaluation(
        model=model.checksum,
        files=sum(map(len, by_family.values())),
        exfil=int(histograms[EXFIL].sum()),
        benign=int(histograms[BENIGN].sum()),
        antivirus=int(histograms[ANTIVIRUS].sum()),
        unlabelled=int(histograms[UNLABELLED].sum()),
        overall=_total(list(families.values())),
        families=families,
        curve=_curve(histograms[EXFIL], histograms[BENIGN]),
    )


def _total(parts: Sequence[dict[str, Measures]]) -> dict[str, Measures]:
    return {detector: Measures.total([part[detector] for part in parts]) for detector in DETECTORS}


def _curve(exfil: NDArray[np.int64], benign: NDArray[np.int64]) -> list[Point]:
    def from_up(histogram: NDArray[np.int64], step: int) -> Ratio:
        return Ratio(int(histogram[step:].sum()), int(histogram.sum()))

    return [
        Point(step / _STEPS, Rates.of_queries(from_up(exfil, step), from_up(benign, step)))
        for step in range(_STEPS + 1)
    ]


def _measure(
    stream: Stream, pipeline: Pipeline, histograms: dict[int, NDArray[np.int64]]
) -> dict[str, Measures]:
    """Each detector's measures on one stream. Adds the forest's scores to the histogram of each label."""
    trial = _Trial(stream.name, pipeline)
    for scored in pipeline.run(stream.batches):
        labels = trial.add(scored)
        steps = np.searchsorted(_THRESHOLDS[1:], scored.scores, "right")
        for label, histogram in histograms.items():
            histogram += np.bincount(steps[labels == label], minlength=len(histogram))
    return trial.finish()


class _Trial:
    """All the detectors on one stream."""

    def __init__(self, name: str, pipeline: Pipeline) -> None:
        self._name = name
        self._pipeline = pipeline
        self._truth = Truth(name)
        self._allowed = Suppression.of(pipeline.policy.allowed)
        self._baselines = {baseline.name: Counting(baseline) for baseline in BASELINES}
        self._queries: Counter[int] = Counter()  # by label
        self._flagged: dict[str, Counter[int]] = {detector: Counter() for detector in DETECTORS}
        self._retired: list[Claim] = []
        self._spans: dict[str, dict[int, tuple[float, float]]] = {name: {} for name in self._baselines}

    def add(self, scored: Scored) -> NDArray[np.int8]:
        """Returns each query's label, or ANTIVIRUS."""
        batch = scored.batch
        facts = scored.facts
        size = np.maximum(facts["data_end"].astype(np.int64) - 1, 0)
        labels = np.where(ziza.is_antivirus(batch), ANTIVIRUS, batch.label).astype(np.int8)
        domain = _domains(batch, facts)
        rows = np.empty(len(batch), ROW)
        rows["domain"] = domain
        rows["client"] = facts["client"]
        rows["ts"] = batch.ts
        rows["label"] = labels
        rows["sent"] = np.where(scored.features[:, registry.NOVELTY] == registry.NEW, size, 0)
        self._truth.add(rows)
        self._queries.update(_by_label(labels))
        self._flagged[FOREST].update(_by_label(labels[scored.scores >= FLAGGED]))
        self._retired += [
            self._claim(notice.case) for notice in scored.notices if notice.kind == CaseEvent.RETIRED
        ]
        # Allow-listed queries are counted apart, so that they open no case on the rest of their domain.
        allowed = self._allowed.allows(batch)
        counted = np.where(allowed, ~domain, domain)
        names = facts["name"].copy()
        for name, counting in self._baselines.items():
            flagged = counting.flag(batch.ts, counted, names, size)
            self._flagged[name].update(_by_label(labels[flagged]))
            _extend_spans(self._spans[name], domain[flagged & ~allowed], batch.ts[flagged & ~allowed])
        if max(len(self._retired), *map(len, self._spans.values())) > MOST_CLAIMS:
            raise InputError(f"{self._name}: more than {MOST_CLAIMS:,} cases; split the file")
        return labels

    def finish(self) -> dict[str, Measures]:
        found = {}
        for detector, flagged in self._flagged.items():
            share = {label: Ratio(flagged[label], self._queries[label]) for label in _LABELS}
            found[detector] = replace(
                self._truth.judge(self._claims(detector)),
                per_query=Rates.of_queries(share[EXFIL], share[BENIGN]),
                antivirus_flagged=share[ANTIVIRUS],
            )
        return found

    def _claims(self, detector: str) -> list[Claim]:
        if detector == FOREST:
            return [*self._retired, *map(self._claim, self._pipeline.cases.all())]
        return [
            Claim([key], None, first, first, last) for key, (first, last) in self._spans[detector].items()
        ]

    def _claim(self, case: Case) -> Claim:
        """From the case as an analyst sees it. Only its samples tell that some names have no domain."""
        _, roots = self._read(Query(0, client, ".") for client in case.clients)
        _, listed = self._read(Query(0, "::", domain) for domain in case.domains)
        domains = listed["name"].tolist()
        samples, facts = self._read(Query(0, "::", name) for name in case.samples)
        if not _has_domain(samples, facts).all():
            domains += roots["channel"].tolist()
        elif not domains:  # a run of throwaway domains, which the case doesn't list
            domains = np.unique(facts["domain"]).tolist()
        return Claim(domains, roots["client"].tolist(), case.opened, case.first, case.last)

    def _read(self, queries: Iterable[Query]) -> tuple[Batch, NDArray[Any]]:
        batch = Batch.from_queries(queries)
        return batch, read_names(batch, self._pipeline.model.trigrams).facts


def _has_domain(batch: Batch, facts: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(facts["domain_start"] < np.diff(batch.offsets))


def _domains(batch: Batch, facts: NDArray[Any]) -> NDArray[np.int64]:
    """A client's names that have no domain count as one domain."""
    return np.where(_has_domain(batch, facts), facts["domain"], facts["channel"])


def _by_label(labels: NDArray[np.int8]) -> dict[int, int]:
    return {label: int(np.count_nonzero(labels == label)) for label in _LABELS}


def _extend_spans(
    spans: dict[int, tuple[float, float]], domains: NDArray[np.int64], ts: NDArray[np.float64]
) -> None:
    """Keep the times of each domain's first and latest flagged query."""
    keys, firsts, groups = np.unique(domains, return_index=True, return_inverse=True)
    lasts = np.full(len(keys), -np.inf)
    np.maximum.at(lasts, groups, ts)
    for key, first, last in zip(keys.tolist(), ts[firsts].tolist(), lasts.tolist(), strict=True):
        opened, latest = spans.get(key, (first, last))
        spans[key] = opened, max(latest, last)
