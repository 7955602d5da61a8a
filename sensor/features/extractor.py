"""Queries in, features out: the one implementation that training and scoring share.

Three passes run over a batch: `_read` splits and spells each name, `sightings.place` finds its
channel and whether it is new, and `history.follow` updates the counters. Each pass takes the
queries in order and reads nothing that a later pass writes, so batch cuts change nothing.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.domains import scratch, split, suffix_table
from exfilwatch.sensor.features.history import CHANNEL, DOMAIN, follow
from exfilwatch.sensor.features.lexical import describe
from exfilwatch.sensor.features.novelty import FACTS, Indexes, place
from exfilwatch.sensor.features.registry import WIDTH
from exfilwatch.sensor.features.trigrams import Trigrams
from exfilwatch.sensor.kernels.compile import kernel
from exfilwatch.sensor.kernels.hashing import Bytes, host_key, mix, suffix_keys
from exfilwatch.sensor.kernels.lru_index import table

Matrix = NDArray[np.float32]  # a row for each query, a column for each of `columns.FEATURES`

NAMES_KEPT = 1 << 21
CHANNELS_KEPT = 1 << 19
DOMAINS_KEPT = 1 << 18
_RELAYS_KEPT = 1 << 15


class Extracted(NamedTuple):
    features: Matrix
    facts: NDArray[Any]  # of `sightings.FACTS`


class Extractor:
    """Holds the history of channels and domains. A secret `seed` stops crafted hash collisions."""

    def __init__(self, trigrams: Trigrams, seed: int = 0) -> None:
        self.trigrams, self.seed = trigrams, seed
        sizes = NAMES_KEPT, NAMES_KEPT, _RELAYS_KEPT, CHANNELS_KEPT, DOMAINS_KEPT
        self._indexes = Indexes(*map(table, sizes))
        self._channels, self._domains = table(CHANNELS_KEPT, CHANNEL), table(DOMAINS_KEPT, DOMAIN)

    def extract(self, batch: Batch) -> Extracted:
        features, facts = read_names(batch, self.trigrams, self.seed)
        place(facts, batch.ts, self._indexes)
        tables = self.trigrams, self._channels, self._domains
        follow(facts, batch.ts, batch.names, batch.offsets, *tables, scratch()[0], features)
        return Extracted(features, facts)

    def tables(self) -> dict[str, NDArray[Any]]:
        """All the state, to be saved or overwritten in place."""
        return self._indexes._asdict() | {
            "channel_counters": self._channels,
            "domain_counters": self._domains,
        }


def read_names(batch: Batch, trigrams: Trigrams, seed: int = 0) -> Extracted:
    """Only what needs no history: the name features, the keys and the offsets. The rest is unset."""
    features, facts = np.empty((len(batch), WIDTH), np.float32), np.empty(len(batch), FACTS)
    hosts = batch.client.view(np.int64), batch.server.view(np.int64)
    room = scratch(), np.zeros(256, np.uint8)
    _read(batch.names, batch.offsets, *hosts, seed, suffix_table(seed), trigrams, *room, facts, features)
    return Extracted(features, facts)


@kernel
def _read(
    names: Bytes,
    offsets: NDArray[np.int64],
    clients: NDArray[np.int64],
    servers: NDArray[np.int64],
    seed: int,
    suffixes: NDArray[np.int64],
    trigrams: Trigrams,
    room: NDArray[np.int64],
    counts: Bytes,
    facts: NDArray[Any],
    features: Matrix,
) -> None:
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
