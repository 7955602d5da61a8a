"""Queries in, features out."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.domains import SuffixTable, scratch, split, suffix_table
from exfilwatch.sensor.features import decoding, lexical, tokens
from exfilwatch.sensor.features import registry as c
from exfilwatch.sensor.features.characters import padded
from exfilwatch.sensor.features.context import is_outside, record_kind
from exfilwatch.sensor.features.history import CHANNEL, DOMAIN, Counters, follow
from exfilwatch.sensor.features.novelty import AHEAD, FACTS, Indexes, Names, place
from exfilwatch.sensor.features.registry import WIDTH
from exfilwatch.sensor.features.saved_tables import Arrays, restore_together
from exfilwatch.sensor.features.trigrams import Trigrams
from exfilwatch.sensor.features.world import UNKNOWN, World, expect, key_of, renown, shipped
from exfilwatch.sensor.kernels.compile import kernel
from exfilwatch.sensor.kernels.hashing import Bytes, host_key, mix, suffix_keys
from exfilwatch.sensor.kernels.lru_index import table

Matrix = NDArray[np.float32]  # a row for each query, a column for each of `registry.FEATURES`

NAMES_KEPT = 1 << 21
CHANNELS_KEPT = 1 << 19
DOMAINS_KEPT = 1 << 18
_RELAYS_KEPT = 1 << 15
_LATEST = 1 << 10  # names of a batch that are not described again
_NAME_COLUMNS = len(c.NAME_FEATURES)


class Extracted(NamedTuple):
    features: Matrix
    facts: NDArray[Any]  # of `novelty.FACTS`


class _Queries(NamedTuple):
    names: Bytes
    offsets: NDArray[np.int64]
    qtypes: NDArray[np.uint16]
    servers: NDArray[np.int64]
    facts: NDArray[Any]


class _Room(NamedTuple):
    counts: Bytes  # for `lexical.describe`
    latest: NDArray[np.int32]  # by a name's key, the row of the batch that may have had it last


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

    def extract(self, batch: Batch, keyed: Batch | None = None) -> Extracted:
        """In a fleet, `keyed` is the batch with hosts that differ from site to site, to make keys from."""
        facts = read_keys(batch if keyed is None else keyed, self.seed)
        features = _name_features(batch, facts, self.trigrams)
        place(facts, batch.ts, Names(batch.names, batch.offsets, self.seed, scratch()), self._indexes)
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
    """Only what needs no history: the name features, the keys and the offsets. The rest is zero."""
    facts = read_keys(batch, seed)
    features = _name_features(batch, facts, trigrams)
    features[:, _NAME_COLUMNS:] = 0
    return Extracted(features, facts)


def _name_features(batch: Batch, facts: NDArray[Any], trigrams: Trigrams) -> Matrix:
    features = np.empty((len(batch), WIDTH), np.float32)
    queries = _Queries(padded(batch.names), batch.offsets, batch.qtype, batch.server.view(np.int64), facts)
    room = _Room(counts=np.zeros(256, np.uint8), latest=np.zeros(_LATEST, np.int32))
    _describe(queries, trigrams, shipped(), room, features)
    _look_up_domains(queries, shipped(), np.empty(len(batch), np.int64), features)
    return features


def read_keys(batch: Batch, seed: int = 0) -> NDArray[Any]:
    """Only the facts' keys and offsets. The rest is zero."""
    facts = np.zeros(len(batch), FACTS)
    clients = batch.client.view(np.int64)
    servers = batch.server.view(np.int64)
    _split(batch.names, batch.offsets, clients, servers, seed, suffix_table(seed), scratch(), facts)
    return facts


@kernel
def _split(
    names: Bytes,
    offsets: NDArray[np.int64],
    clients: NDArray[np.int64],
    servers: NDArray[np.int64],
    seed: int,
    suffixes: SuffixTable,
    room: NDArray[np.int64],
    facts: NDArray[Any],
) -> None:
    starts = room[0]
    keys = room[1]
    for at in range(len(facts)):
        name = names[offsets[at] : offsets[at + 1]]
        fact = facts[at]
        labels = suffix_keys(seed, name, starts, keys)
        data_labels, domain, is_public = split(suffixes, name, labels, starts, keys)
        if domain < 0:
            domain = labels
        fact["name"] = keys[0]
        fact["domain"] = keys[domain]
        fact["data_end"] = starts[data_labels]
        fact["domain_start"] = starts[domain]
        fact["client"] = host_key(seed, clients, at)
        fact["server"] = host_key(seed, servers, at) if servers[at, 0] | servers[at, 1] else 0
        fact["channel"] = mix(fact["client"], fact["domain"])
        fact["is_public"] = is_public


@kernel
def _describe(queries: _Queries, trigrams: Trigrams, world: World, room: _Room, features: Matrix) -> None:
    for at in range(len(features)):
        fact = queries.facts[at]
        row = features[at]
        subdomain = queries.names[queries.offsets[at] : queries.offsets[at] + fact["data_end"]]
        latest = fact["name"] & (_LATEST - 1)
        earlier = room.latest[latest]
        room.latest[latest] = at
        if earlier < at and queries.facts[earlier]["name"] == fact["name"]:
            for column in range(_NAME_COLUMNS):
                row[column] = features[earlier, column]
            fact["token"] = queries.facts[earlier]["token"]
        else:
            lexical.describe(subdomain, trigrams, room.counts, row)
            fact["token"] = tokens.describe(subdomain, world.words, trigrams, row)
        # The rest can differ between queries of one name: decoding goes by letter case.
        may_decode = row[c.LONGEST_LABEL] >= decoding.SHORTEST and row[c.WORD_SHARE] < 1
        row[c.DECODED_BITS] = decoding.decoded_bits(subdomain) if may_decode else 0
        row[c.RECORD_KIND] = record_kind(queries.qtypes[at])
        row[c.LOCAL] = not fact["is_public"] and not is_outside(
            queries.servers[at, 0], queries.servers[at, 1]
        )


@kernel
def _look_up_domains(queries: _Queries, world: World, keys: NDArray[np.int64], features: Matrix) -> None:
    """`keys` is room for one of each query."""
    for at in range(len(keys)):
        start = queries.offsets[at] + queries.facts[at]["domain_start"]
        domain = queries.names[start : queries.offsets[at + 1]]
        keys[at] = key_of(domain) if len(domain) else 0
    for at in range(len(keys)):
        expect(world, keys[min(at + AHEAD, len(keys) - 1)])
        features[at, c.RENOWN] = renown(world, keys[at]) if keys[at] else UNKNOWN
