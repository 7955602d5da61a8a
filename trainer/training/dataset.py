"""Labelled rows of features: what a forest is fitted on and judged by."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from exfilwatch.detector.evidence.allowlist import reputation_services
from exfilwatch.detector.evidence.suppression import Suppression
from exfilwatch.sensor.batch import BENIGN, EXFIL, UNLABELLED, Batch
from exfilwatch.sensor.clock import Clock
from exfilwatch.sensor.features import registry
from exfilwatch.sensor.features.extractor import Extracted, Extractor
from exfilwatch.sensor.features.novelty import ORIGINAL
from exfilwatch.sensor.features.saved_tables import matrix_from
from exfilwatch.sensor.features.trigrams import Trigrams

BASE = Path(__file__).parent / "data" / "base.npz"

_EARLY = 10  # a channel's k-th query is kept with the chance _EARLY / k
_PLAIN_BITS, _PLAIN_KEPT = 60, 0.1  # benign rows with less new information than this are thinned
_POSITIVE = np.iinfo(np.int64).max
_GATE_SHARE = 0.15
_OWN_WEIGHT = 20
_KEPT_BITS = 0xFFFE0000  # of a stored float: two significant digits, which pack well


@dataclass(frozen=True, eq=False)
class TrainingSet:
    features: NDArray[np.float32]
    label: NDArray[np.int8]
    weight: NDArray[np.float32]
    group: NDArray[np.int64]  # rows of one group are never split between fitting and testing
    family: NDArray[np.str_]  # of exfiltration; "" for benign rows

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, chosen: NDArray[Any]) -> "TrainingSet":
        return TrainingSet(*(getattr(self, column.name)[chosen] for column in fields(self)))

    @classmethod
    def join(cls, parts: Sequence["TrainingSet"]) -> "TrainingSet":
        return cls(
            *(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls))
        )

    def scaled_to(self, total: float) -> "TrainingSet":
        """The same rows, with weights that add up to this."""
        return replace(self, weight=self.weight * np.float32(total / max(self.weight.sum(), 1e-9)))

    def added_to(self, base: "TrainingSet") -> "TrainingSet":
        """With the base set, weighted so that a few of these rows count and many don't swamp it."""
        total = min(self.weight.sum() * _OWN_WEIGHT, base.weight.sum())
        return TrainingSet.join([base, self.scaled_to(total)])

    def split(self) -> tuple["TrainingSet", "TrainingSet"]:
        """By group, into rows to fit on and rows kept for the gate."""
        held = self.group % 1000 < _GATE_SHARE * 1000
        return self[~held], self[held]

    def rounded(self) -> "TrainingSet":
        """As `to_bytes` stores them, and with group numbers from which no name can be guessed."""
        features = ((self.features.view(np.uint32) + 0x10000) & _KEPT_BITS).view(np.float32)
        return replace(self, features=features, group=self.group % 1000)

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        families, family = np.unique(self.family, return_inverse=True)
        halves = (self.features.view(np.uint32) >> 16).astype("<u2")
        stored: dict[str, Any] = {
            name: halves[:, [at]].view(np.uint8).T.copy() for at, name in enumerate(registry.FEATURES)
        }
        stored |= {"label": self.label, "weight": self.weight, "group": self.group.astype("<u2")}
        np.savez_compressed(
            buffer, allow_pickle=False, families=families, family=family.astype("<u2"), **stored
        )
        return buffer.getvalue()

    @classmethod
    def load(cls, path: Path = BASE) -> "TrainingSet":
        with np.load(path) as stored:
            known = [name for name in registry.FEATURES if name in stored]
            halves = np.hstack([stored[name].T.copy().view("<u2") for name in known])
            features = matrix_from((halves.astype(np.uint32) << 16).view(np.float32), known)
            group, family = stored["group"].astype(np.int64), stored["families"][stored["family"]]
            return cls(features, stored["label"], stored["weight"], group, family)


def extracted(batches: Iterable[Batch], trigrams: Trigrams) -> Iterator[tuple[Batch, Extracted]]:
    """One stream's features, as the pipeline would compute them."""
    clock = Clock()
    extractor = Extractor(trigrams)
    for batch in batches:
        settled = clock.admit(batch)
        yield settled, extractor.extract(settled)
    settled = clock.admit(Batch.empty(), flush=True)
    yield settled, extractor.extract(settled)


def sample_rows(batch: Batch, found: Extracted, family: str, seed: int, rng: Generator) -> TrainingSet:
    """Grouped by channel, or by domain for a tunnel.

    A channel's first queries are all kept and its later ones ever fewer, so one loud tunnel doesn't
    drown the rest, and the forest learns most from the moment at which a case should open.
    """
    features, facts = found
    distinct = features[:, registry.DISTINCT_NAMES]
    repeats = features[:, registry.NOVELTY] == registry.REPEATED
    queries = distinct / np.maximum(features[:, registry.DISTINCT_SHARE], 1e-4)
    position = np.where(repeats, queries, distinct)
    is_plain = (batch.label == BENIGN) & ((features[:, registry.NEW_BITS] < _PLAIN_BITS) | repeats)
    chance = np.minimum(_EARLY / np.maximum(position, 1), 1) * np.where(is_plain, _PLAIN_KEPT, 1)
    kept = (rng.random(len(batch)) < chance) & (facts["copy"] == ORIGINAL) & (batch.label != UNLABELLED)
    kept &= (facts["data_end"] > 0) | (batch.label == BENIGN)
    label = batch.label[kept]
    weight = np.where(is_plain[kept], _PLAIN_KEPT**-0.5, 1).astype(np.float32)
    group = np.where(label == EXFIL, facts["domain"][kept], facts["channel"][kept] ^ seed) & _POSITIVE
    return TrainingSet(features[kept], label, weight, group, np.where(label == EXFIL, family, ""))


def without_reputation(batch: Batch) -> Batch:
    """Those lookups are tunnels in all but intent. The allow-list covers them; a forest that had to
    call them benign would miss real ones."""
    is_allowed = Suppression.of(reputation_services()).allows(batch)
    return batch.take(~is_allowed | (batch.label == EXFIL))
