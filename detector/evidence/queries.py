"""Scored queries as the second stage's kernels take them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.kernels.hashing import Bytes
from exfilwatch.sensor.kernels.views import array_view


class Queries(NamedTuple):
    ts: NDArray[np.float64]
    client: NDArray[np.int64]  # in a fleet, with its site
    address: NDArray[np.int64]  # the client's without its site, by which the allow-list goes
    server: NDArray[np.int64]
    qtype: NDArray[np.uint16]
    rcode: NDArray[np.int8]
    answer_bytes: NDArray[np.uint16]
    process: NDArray[np.uint64]
    names: Bytes
    offsets: NDArray[np.int64]
    facts: NDArray[Any]
    features: NDArray[np.float32]
    scores: NDArray[np.float32]
    weights: NDArray[np.float32]  # how many names each stands for: 1, unless it is a kept sample
    evidence: NDArray[np.int64]  # output: the serial of the evidence that each went into

    @classmethod
    def of(
        cls,
        batch: Batch,
        addresses: NDArray[np.uint64],
        facts: NDArray[Any],
        features: NDArray[np.float32],
        scores: NDArray[np.float32],
    ) -> "Queries":
        return cls(
            batch.ts,
            batch.client.view(np.int64),
            addresses.view(np.int64),
            batch.server.view(np.int64),
            batch.qtype,
            batch.rcode,
            batch.answer_bytes,
            batch.process,
            batch.names,
            batch.offsets,
            facts,
            features,
            scores,
            weights=np.ones(len(batch), np.float32),
            evidence=np.zeros(len(batch), np.int64),
        )


@array_view
def name_at(queries: Queries, at: int) -> Bytes:
    return queries.names[queries.offsets[at] : queries.offsets[at + 1]]


@array_view
def domain_at(queries: Queries, at: int) -> Bytes:
    """Empty if the name has no domain."""
    return queries.names[queries.offsets[at] + queries.facts[at]["domain_start"] : queries.offsets[at + 1]]
