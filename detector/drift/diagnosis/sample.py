"""A bounded sample of scored queries that doesn't depend on where batches are cut.

Each query comes with a rank and a draw. A channel keeps its queries of lowest draw, and of those
the sample keeps the lowest ranks. What is put out by either rule could never have come back.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.pipeline import Scored
from exfilwatch.sensor import hosts, names
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.features.registry import WIDTH
from exfilwatch.sensor.features.saved_tables import copy_fields

Numbers = NDArray[np.int64]

ROW = np.dtype(
    [
        ("channel", "i8"),
        ("domain", "i8"),
        ("rank", "i8"),
        ("draw", "i8"),
        ("features", "f4", (WIDTH,)),
        ("score", "f4"),
        ("data_end", "u1"),
        ("domain_start", "u1"),
        ("is_evidence", "?"),
    ]
)
_NO_BAR = np.iinfo(np.int64).max
_MOST_WAITING = 256  # batches


class Drawn(NamedTuple):
    batch: Batch
    rows: NDArray[Any]  # of ROW

    def take(self, chosen: NDArray[Any]) -> "Drawn":
        return Drawn(self.batch.take(chosen), self.rows[chosen])

    @classmethod
    def join(cls, parts: list["Drawn"]) -> "Drawn":
        return cls(Batch.join([part.batch for part in parts]), np.concatenate([part.rows for part in parts]))

    @property
    def channels(self) -> int:
        return len(np.unique(self.rows["channel"]))

    def domains(self) -> list[str]:
        """As text, which is empty for a name with no domain."""
        wires = [self.batch.name(at)[start:].lower() for at, start in enumerate(self.rows["domain_start"])]
        texts = {wire: names.to_text(wire) if wire else "" for wire in set(wires)}
        return [texts[wire] for wire in wires]

    def clients(self) -> list[str]:
        return [hosts.to_text(client, self.batch.aliases) for client in self.batch.client.tolist()]

    def balanced(self) -> "Drawn":
        """Equally many rows of each channel, so that each counts once; short ones are repeated."""
        order = np.lexsort((self.rows["draw"], self.rows["channel"]))
        _, starts, sizes = np.unique(self.rows["channel"][order], return_index=True, return_counts=True)
        turns = np.arange(int(sizes.max(initial=0)))
        return self.take(order[(starts[:, None] + turns % sizes[:, None]).ravel()])


class Sample:
    """At most `size` queries. A channel may hold an even part of them, but `fewest` to `most`."""

    def __init__(self, size: int, fewest: int, most: int) -> None:
        self._size, self._fewest, self._most = size, fewest, most
        self._bar = _NO_BAR
        self._kept = Drawn(Batch.empty(), np.zeros(0, ROW))
        self._waiting: list[Drawn] = []
        self._waiting_rows = 0

    def add(self, scored: Scored, eligible: NDArray[np.bool_], rank: Numbers, draw: Numbers) -> None:
        chosen = np.flatnonzero(eligible & (rank <= self._bar))
        if len(chosen) > self._size:
            chosen = chosen[self._choose(scored.facts["channel"][chosen], rank[chosen], draw[chosen])]
        if not len(chosen):
            return
        rows = np.empty(len(chosen), ROW)
        for field in ("channel", "domain", "data_end", "domain_start"):
            rows[field] = scored.facts[field][chosen]
        rows["rank"], rows["draw"], rows["features"] = rank[chosen], draw[chosen], scored.features[chosen]
        rows["score"], rows["is_evidence"] = scored.scores[chosen], scored.evidence[chosen] != 0
        self._waiting.append(Drawn(scored.batch.take(chosen).with_own_aliases(), rows))
        self._waiting_rows += len(rows)
        if self._waiting_rows > self._size or len(self._waiting) > _MOST_WAITING:
            self.drawn()

    def drawn(self) -> Drawn:
        """The sample, in the order in which its queries came."""
        if self._waiting:
            pool = Drawn.join([self._kept, *self._waiting])
            batch, rows = pool.take(self._choose(pool.rows["channel"], pool.rows["rank"], pool.rows["draw"]))
            self._kept, self._waiting, self._waiting_rows = Drawn(batch.with_own_aliases(), rows), [], 0
        return self._kept

    def save(self, prefix: str) -> dict[str, NDArray[Any]]:
        batch, rows = self.drawn()
        return batch.to_arrays(f"{prefix}_") | {
            f"{prefix}_rows": rows,
            f"{prefix}_alias_numbers": np.array(list(batch.aliases), np.uint64),
            f"{prefix}_alias_texts": np.array(list(batch.aliases.values()), str),
        }

    def restore(self, saved: Mapping[str, NDArray[Any]], prefix: str, features: Sequence[str]) -> None:
        """`features` names the columns that were saved."""
        numbers, texts = (saved[f"{prefix}_alias_{part}"].tolist() for part in ("numbers", "texts"))
        batch = Batch.from_arrays(saved, f"{prefix}_")
        batch.aliases.update(zip(numbers, texts, strict=True))
        rows = np.zeros(len(batch), ROW)
        copy_fields(rows, saved[f"{prefix}_rows"], features)
        self._kept = Drawn(batch, rows)

    def _choose(self, channel: Numbers, rank: Numbers, draw: Numbers) -> NDArray[np.intp]:
        order = np.lexsort((draw, channel))
        _, starts, sizes = np.unique(channel[order], return_index=True, return_counts=True)
        each = min(max(self._size // len(starts), self._fewest), self._most)
        kept = np.sort(order[np.arange(len(order)) - starts.repeat(sizes) < each])
        if len(kept) > self._size:
            kept = kept[np.argsort(rank[kept], kind="stable")[: self._size]]
            self._bar = min(self._bar, int(rank[kept[-1]]))
        return np.sort(kept)
