"""Shapes of name that a popular domain is publicly known to have, such as a CDN's host names.

One desktop can meet dozens of these in an hour, and each looks random. They are scored like any
other name, but the second stage needs more of them for a case. Any other shape under the same domain
gets no such allowance. Reverse lookups of IPv6 addresses, which hosts draw at random, count too.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.model.shapes import BINARY, HEX, alphabet
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.domains import scratch
from exfilwatch.sensor.features import registry as c
from exfilwatch.sensor.features.extractor import read_names
from exfilwatch.sensor.features.trigrams import Trigrams
from exfilwatch.sensor.kernels.compile import inline, kernel
from exfilwatch.sensor.kernels.hashing import LOWER, Bytes, first_not_below, mix, suffix_keys

KnownShapes = NDArray[np.int64]  # sorted keys, each of a domain and a shape

_FEWEST_NAMES = 2  # of one shape in the list of popular names
_LENGTH_STEP = 4
_IP6_ARPA = np.frombuffer(b"\x03ip6\x04arpa", np.uint8)
_REVERSE6_DOMAIN = 24 + len(_IP6_ARPA)  # twelve nibbles more, which only a well-formed name's domain has


def fit(popular: Batch, trigrams: Trigrams) -> KnownShapes:
    features, facts = read_names(popular, trigrams)
    keys = np.zeros(len(popular), np.int64)
    _keys(popular.names, popular.offsets, facts, features, scratch(), keys)
    has_both = (facts["data_end"] > 0) & (facts["domain_start"] < np.diff(popular.offsets))
    found, counts = np.unique(keys[has_both & (features[:, c.LENGTH] >= _LENGTH_STEP)], return_counts=True)
    return found[counts >= _FEWEST_NAMES]


def find_known(
    known: KnownShapes, batch: Batch, facts: NDArray[Any], features: NDArray[np.float32]
) -> NDArray[np.bool_]:
    found = np.zeros(len(batch), np.bool_)
    _find(known, batch.names, batch.offsets, facts, features, scratch(), found)
    return found


@kernel
def _find(
    known: KnownShapes,
    names: Bytes,
    offsets: NDArray[np.int64],
    facts: NDArray[Any],
    features: NDArray[np.float32],
    room: NDArray[np.int64],
    found: NDArray[np.bool_],
) -> None:
    for at in range(len(found)):
        domain = names[offsets[at] + facts[at]["domain_start"] : offsets[at + 1]]
        found[at] = has_known_shape(known, domain, features[at], room)


@inline
def has_known_shape(
    known: KnownShapes, domain: Bytes, row: NDArray[np.float32], room: NDArray[np.int64]
) -> bool:
    if len(domain) == _REVERSE6_DOMAIN and domain[0] == 1 and _is_reverse6(domain):
        return True
    key = _key(domain, row, room)
    at = first_not_below(known, key)
    return bool(at < len(known) and known[at] == key)


@inline
def _is_reverse6(domain: Bytes) -> bool:
    matches = 0
    for at in range(len(_IP6_ARPA)):
        matches += LOWER[domain[len(domain) - len(_IP6_ARPA) + at]] == _IP6_ARPA[at]
    return matches == len(_IP6_ARPA)


@inline
def _key(domain: Bytes, row: NDArray[np.float32], room: NDArray[np.int64]) -> int:
    suffix_keys(0, domain, room[0], room[1])
    kind = alphabet(row)
    outline = int(row[c.SUBDOMAINS]) << 16 | int(row[c.LENGTH]) // _LENGTH_STEP << 8
    return mix(room[1, 0], outline | (kind <= HEX) | (kind == BINARY) << 1)


@kernel
def _keys(
    names: Bytes,
    offsets: NDArray[np.int64],
    facts: NDArray[Any],
    features: NDArray[np.float32],
    room: NDArray[np.int64],
    keys: NDArray[np.int64],
) -> None:
    for at in range(len(keys)):
        keys[at] = _key(names[offsets[at] + facts[at]["domain_start"] : offsets[at + 1]], features[at], room)
