"""Queries in, features out."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.domains import scratch, split, suffix_table
from exfilwatch.sensor.features.history import CHANNEL, DOMAIN, Counters, follow
from exfilwatch.sensor.features.lexical import describe
from exfilwatch.sensor.features.novelty import FACTS, Indexes, place
from exfilwatch.sensor.features.registry import WIDTH
from exfilwatch.sensor.features.saved_tables import Arrays, restore_together
from exfilwatch.sensor.features.trigrams import SYMBOLS, Trigrams
from exfilwatch.sensor.kernels.compile import kernel
from exfilwatch.sensor.kernels.hashing import Bytes, host_key, mix, suffix_keys
from exfilwatch.sensor.kernels.lru_index import table

Matrix = NDArray[np.float32]  # a row for each query, a column for each of `registry.FEATURES`

NAMES_KEPT = 1 << 21
CHANNELS_KEPT = 1 << 19
DOMAINS_KEPT = 1 << 18
_RELAYS_KEPT = 1 << 15
_NO_COSTS = np.zeros(SYMBOLS**3, np.uint8)


class Extracted(NamedTuple):
    features: Matrix
    facts: NDArray[Any]  # of `novelty.FACTS`


class _Queries(NamedTuple):
    names: Bytes
    offsets: NDArray[np.int64]
    clients: NDArray[np.int64]
    servers: NDArray[np.int64]


class Extractor:
    """Holds the history of channels and domains. A secret `seed` stops crafted hash collisions."""

    def __init__(self, trigrams: Trigrams, seed: int = 0) -> None:
        self.trigrams = trigrams
        self.seed = seed
        self._indexes = Indexes(
            sent=table(NAMES_KEPT),
            seen=table(NAMES_KEPT),
            asked=table(_RELAYS_KEPT),
            channels=table(CHANNELS_KEPT),
            domains=table(DOMAINS_KEPT),
        )
        self._counters = Counters(table(CHANNELS_KEPT, CHANNEL), table(DOMAINS_KEPT, DOMAIN))

    def extract(self, batch: Batch) -> Extracted:
        features, facts = read_names(batch, self.trigrams, self.seed)
        place(facts, batch.ts, self._indexes)
        follow(
            facts, batch.ts, batch.names, batch.offsets, self.trigrams, self._counters, scratch()[0], features
        )
        return Extracted(features, facts)

    def save(self) -> dict[str, NDArray[Any]]:
        """Live views of all its state."""
        return self._indexes._asdict() | {
            "channel_counters": self._counters.channels,
            "domain_counters": self._counters.domains,
        }

    def restore(self, saved: Arrays) -> None:
        restore_together(self.save(), saved)


def read_names(batch: Batch, trigrams: Trigrams, seed: int = 0) -> Extracted:
    """Only what needs no history: the name features, the keys and the offsets. The rest is unset."""
    features = np.empty((len(batch), WIDTH), np.float32)
    facts = np.empty(len(batch), FACTS)
    queries = _Queries(batch.names, batch.offsets, batch.client.view(np.int64), batch.server.view(np.int64))
    _read(queries, seed, suffix_table(seed), trigrams, scratch(), np.zeros(256, np.uint8), facts, features)
    return Extracted(features, facts)


def read_keys(batch: Batch, seed: int = 0) -> NDArray[Any]:
    """Only the facts' keys and offsets."""
    return read_names(batch, _NO_COSTS, seed).facts


@kernel
def _read(
    queries: _Queries,
    seed: int,
    suffixes: NDArray[np.int64],
    trigrams: Trigrams,
    room: NDArray[np.int64],
    counts: Bytes,
    facts: NDArray[Any],
    features: Matrix,
) -> None:
    names, offsets, clients, servers = queries
    starts, keys = room[0], room[1]
    for row in range(len(facts)):
        name, fact = names[offsets[row] : offsets[row + 1]], facts[row]
        labels = suffix_keys(seed, name, starts, keys)
        data_labels, domain = split(suffixes, name, labels, starts, keys)
        domain = labels if domain < 0 else domain
        fact["name"], fact["domain"] = keys[0], keys[domain]
        fact["data_end"], fact["domain_start"] = starts[data_labels], starts[domain]
        fact["client"] = host_key(seed, clients, row)
        fact["server"] = host_key(seed, servers, row) if servers[row, 0] | servers[row, 1] else 0
        fact["channel"] = mix(fact["client"], fact["domain"])
        describe(name[: starts[data_labels]], trigrams, counts, features[row])
