"""Analysts' labels, and the rows that they give a forest."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.evidence.sample import name_of
from exfilwatch.detector.evidence.suppression import Behaviour
from exfilwatch.sensor import names
from exfilwatch.sensor.batch import BENIGN, EXFIL, Batch, Query
from exfilwatch.sensor.features.extractor import read_names
from exfilwatch.sensor.features.registry import NAME_FEATURES
from exfilwatch.sensor.features.trigrams import Trigrams
from exfilwatch.trainer.training.dataset import TrainingSet

Verdict = Literal["exfil", "benign", "unsure", "withdrawn"]

SITE_FAMILY = "labelled here"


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
        """What a benign label keeps quiet: such names under the domain, from any client unless narrowed."""
        return [
            Behaviour.of(
                [name_of(sample) for sample in evidence.samples],
                evidence.features,
                names.from_text(self.zone or evidence.domain or "."),
                evidence.client if self.clients or not evidence.domain else None,
            )
            for evidence in self.covered()
        ]


def rows_from(labels: Iterable[Label], trigrams: Trigrams) -> Iterator[tuple[Label, TrainingSet]]:
    """Each label's samples, grouped by channel, of which a later label takes any that both cover.

    Name features are computed afresh from the raw queries. Each channel's rows weigh 1 together.
    """
    taken: set[tuple[str, float]] = set()
    for label in sorted(labels, key=lambda label: -label.id):
        parts = []
        for evidence in label.covered():
            samples = evidence.samples[
                [(evidence.client, ts) not in taken for ts in evidence.samples["ts"].tolist()]
            ]
            taken |= {(evidence.client, ts) for ts in samples["ts"].tolist()}
            if size := len(samples):
                batch = Batch.from_queries(
                    Query(0, "::1", names.to_text(name_of(sample)), sample["qtype"]) for sample in samples
                )
                features = np.ascontiguousarray(samples["features"])
                features[:, : len(NAME_FEATURES)] = read_names(batch, trigrams).features[
                    :, : len(NAME_FEATURES)
                ]
                is_exfil, group = label.verdict == "exfil", zlib.crc32(str(evidence.channel).encode())
                columns = (
                    np.full(size, EXFIL if is_exfil else BENIGN, np.int8),
                    np.full(size, 1 / size, np.float32),
                )
                parts.append(
                    TrainingSet(
                        features, *columns, np.full(size, group), np.full(size, SITE_FAMILY * is_exfil)
                    )
                )
        if parts:
            yield label, TrainingSet.join(parts)
