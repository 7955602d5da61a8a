"""What the second stage is fitted on: bags of names, each labelled as a whole.

A label says that a channel was a tunnel, not that any one name was enough. So a bag is what one sum of
suspicion takes in. A benign bag is that sum at its highest, which should stay under 1. A tunnel gives
several bags, its first few names and ever more, each of which should reach 1.
"""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from exfilwatch.detector.model.shapes import bytes_carried, shape
from exfilwatch.detector.model.suspicion import WIDTH, Sum, inputs_of
from exfilwatch.detector.thresholds import SUSPECT, THRESHOLDS
from exfilwatch.sensor.features.history import fade
from exfilwatch.sensor.kernels.compile import kernel

BASE = Path(__file__).parent / "data" / "bags.npz"

# A tunnel's bags: after how many names, and what each weighs. To catch it at all matters most.
_PREFIXES = {1: 0.05, 2: 0.1, 3: 0.25, 6: 0.3, 15: 0.4, 40: 0.5, 120: 1.0}
_SECRET_BYTES = 60  # a bag that has carried this much weighs double
_FEWEST_OF_SPREAD = 10  # names, under which a channel of a wider campaign is no tunnel by itself
_FORGOTTEN = 0.02  # the fading under which a name is left out of a benign bag
_MOST_NAMES = 48  # of a benign bag; more are thinned, and the rest count for them


@dataclass(frozen=True, eq=False)
class Names:
    """Distinct names with a subdomain, in time order within each stream."""

    features: NDArray[np.float32]
    is_known: NDArray[np.bool_]  # it has a known shape
    ts: NDArray[np.float64]
    client: NDArray[np.int64]  # these keys differ from stream to stream
    domain: NDArray[np.int64]
    is_exfil: NDArray[np.bool_]
    is_spread: NDArray[np.bool_]  # its campaign has several channels
    weight: NDArray[np.float32]  # of each bag that it is in

    def __getitem__(self, chosen: NDArray[Any]) -> "Names":
        return Names(*(getattr(self, column.name)[chosen] for column in fields(self)))

    @classmethod
    def join(cls, parts: Sequence["Names"]) -> "Names":
        return cls(
            *(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls))
        )


@dataclass(frozen=True, eq=False)
class Bags:
    inputs: NDArray[np.float64]  # a row for each name
    counts: sparse.csr_array  # how much each name counts in each bag
    is_exfil: NDArray[np.bool_]
    weight: NDArray[np.float64]

    def sums(self, terms: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(self.counts @ np.exp(self.inputs @ terms.T).sum(axis=1))

    def where(self, chosen: NDArray[Any]) -> "Bags":
        counts = self.counts[chosen]
        used = np.unique(counts.indices)
        return Bags(self.inputs[used], counts[:, used], self.is_exfil[chosen], self.weight[chosen])

    def scaled(self, factor: float) -> "Bags":
        return replace(self, weight=self.weight * factor)

    @classmethod
    def join(cls, parts: Sequence["Bags"]) -> "Bags":
        return cls(
            np.concatenate([part.inputs for part in parts]),
            sparse.csr_array(sparse.block_diag([part.counts for part in parts], "csr")),
            np.concatenate([part.is_exfil for part in parts]),
            np.concatenate([part.weight for part in parts]),
        )

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez_compressed(
            buffer,
            inputs=self.inputs.T.astype(np.float16),
            counts=self.counts.data.astype(np.float16),
            indices=self.counts.indices,
            indptr=self.counts.indptr,
            is_exfil=self.is_exfil,
            weight=self.weight.astype(np.float32),
        )
        return buffer.getvalue()

    @classmethod
    def load(cls, path: Path = BASE) -> "Bags":
        """By default, the channels that the shipped second stage found hardest."""
        with np.load(path) as stored:
            known = stored["inputs"].T
            inputs = np.zeros((len(known), WIDTH))  # inputs are only ever added at the end
            inputs[:, : known.shape[1]] = known
            parts = stored["counts"].astype(float), stored["indices"], stored["indptr"]
            counts = sparse.csr_array(parts, shape=(len(stored["weight"]), len(inputs)))
            return cls(inputs, counts, stored["is_exfil"], stored["weight"].astype(float))


class Grouping:
    """The names that one kind of sum takes in, gathered by the sum that each goes to."""

    def __init__(self, names: Names, scores: NDArray[np.float32], kind: Sum) -> None:
        self._kind = kind
        rows = np.arange(len(scores)) if kind is Sum.CHANNEL else np.flatnonzero(scores >= SUSPECT)
        keys, members = _keys(names[rows], kind)
        order = np.argsort(keys, kind="stable")
        rows, keys, members = rows[order], keys[order], members[order]
        if kind is not Sum.CHANNEL:
            counted = _counted_in_pools(keys, members)
            rows, keys = rows[counted], keys[counted]
        self._names = names[rows]
        self._inputs = inputs_of(scores[rows], self._names.features, self._names.is_known)
        pauses = np.abs(np.diff(self._names.ts, prepend=0))
        longest = THRESHOLDS.longest_pause if kind is Sum.CHANNEL else THRESHOLDS.idle
        self._ages = np.cumsum(np.minimum(pauses, longest))  # the time by which the sums fade
        self._edges = np.append(np.flatnonzero(np.diff(keys, prepend=~keys[:1])), len(keys))

    def tunnels(self) -> Bags:
        found = []
        for start, end in self._spans(self._names.is_exfil[self._edges[:-1]]):
            is_part = self._kind is Sum.CHANNEL and self._names.is_spread[start]
            if is_part and end - start < _FEWEST_OF_SPREAD:
                continue
            fewest = 1 if self._kind is Sum.CHANNEL else THRESHOLDS.fewest_members
            carried = np.cumsum(
                [bytes_carried(row) for row in self._names.features[start : min(end, start + max(_PREFIXES))]]
            )
            weights: dict[int, float] = {}
            for prefix, weight in _PREFIXES.items():
                size = min(max(prefix, fewest), end - start)
                weights[size] = weights.get(size, 0) + weight * (
                    2 if carried[size - 1] >= _SECRET_BYTES else 1
                )
            found += [(*self._faded(start, start + size), weight) for size, weight in weights.items()]
        return self._bags(found, is_exfil=True)

    def hardest_benign(self, terms: NDArray[np.float64], count: int) -> Bags:
        """Those whose sums these weights bring highest."""
        peaks = np.zeros(len(self._edges) - 1)
        ends = np.zeros(len(peaks), np.int64)
        suspicion = np.exp(self._inputs @ terms.T).sum(axis=1)
        _find_peaks(self._edges, self._ages, suspicion, self._memory, peaks, ends)
        peaks[self._names.is_exfil[self._edges[:-1]]] = 0
        found = []
        for group in np.argsort(-peaks, kind="stable")[: min(count, np.count_nonzero(peaks))]:
            rows, counts = self._faded(self._edges[group], ends[group])
            step = (len(rows) - 1) // _MOST_NAMES + 1
            found.append((rows[::step], counts[::step] * len(rows) / len(rows[::step]), 1.0))
        return self._bags(found, is_exfil=False)

    @property
    def _memory(self) -> float:
        return THRESHOLDS.channel_memory if self._kind is Sum.CHANNEL else THRESHOLDS.pool_memory

    def _spans(self, chosen: NDArray[np.bool_]) -> Iterator[tuple[int, int]]:
        return zip(self._edges[:-1][chosen].tolist(), self._edges[1:][chosen].tolist(), strict=True)

    def _faded(self, start: int, end: int) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """These names, and how much of each is left at the last."""
        left = np.exp((self._ages[start:end] - self._ages[end - 1]) / self._memory)
        return np.arange(start, end)[left >= _FORGOTTEN], left[left >= _FORGOTTEN]

    def _bags(self, found: list[tuple[NDArray[np.intp], NDArray[np.float64], float]], is_exfil: bool) -> Bags:
        rows = np.concatenate([np.zeros(0, np.intp), *(rows for rows, _, _ in found)])
        used, columns = np.unique(rows, return_inverse=True)
        left = np.concatenate([np.zeros(0), *(left for _, left, _ in found)])
        edges = np.cumsum([0, *(len(rows) for rows, _, _ in found)])
        counts = sparse.csr_array((left, columns, edges), shape=(len(found), len(used)))
        weights = np.array([weight * self._names.weight[rows[0]] for rows, _, weight in found], float)
        return Bags(self._inputs[used], counts, np.full(len(found), is_exfil), weights)


def _keys(names: Names, kind: Sum) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Of each name's sum, and of its member in that. A tunnel's names are kept apart from benign ones."""
    if kind is Sum.CHANNEL:
        keys, members = names.client * 3 + names.domain, names.client
    elif kind is Sum.DOMAIN:
        keys, members = names.domain, names.client
    else:
        shapes = np.zeros(len(names.ts), np.int64)
        _find_shapes(names.features, shapes)
        keys, members = names.client + shapes, names.domain
    return keys * 2 + names.is_exfil, members


def _counted_in_pools(keys: NDArray[np.int64], members: NDArray[np.int64]) -> NDArray[np.bool_]:
    """As `rules.pools`: a name from another member than the last, in a pool that has enough members."""
    pools, sizes = np.unique(np.unique(np.stack([keys, members], axis=1), axis=0)[:, 0], return_counts=True)
    is_turn = (np.diff(keys, prepend=0) != 0) | (np.diff(members, prepend=0) != 0)
    return np.asarray(is_turn & np.isin(keys, pools[sizes >= THRESHOLDS.fewest_members]))


@kernel
def _find_shapes(features: NDArray[np.float32], shapes: NDArray[np.int64]) -> None:
    for at in range(len(shapes)):
        shapes[at] = shape(features[at])


@kernel
def _find_peaks(
    edges: NDArray[np.int64],
    ts: NDArray[np.float64],
    suspicion: NDArray[np.float64],
    memory: float,
    peaks: NDArray[np.float64],
    ends: NDArray[np.int64],
) -> None:
    for group in range(len(peaks)):
        total = 0.0
        for at in range(edges[group], edges[group + 1]):
            total = total * fade(ts[at] - ts[max(at - 1, edges[group])], memory) + suspicion[at]
            if total > peaks[group]:
                peaks[group] = total
                ends[group] = at + 1
