"""What a character costs in bits after the two before it, in ordinary subdomains."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor import domains, names

Trigrams = NDArray[np.uint8]  # cost of c after a, b at [(a * SYMBOLS + b) * SYMBOLS + c]

_ALPHABET = b"abcdefghijklmnopqrstuvwxyz0123456789-_"
OTHER, BOUNDARY = len(_ALPHABET), len(_ALPHABET) + 1
SYMBOLS = len(_ALPHABET) + 2
STEPS_PER_BIT = 16
SYMBOL_OF = np.array([_ALPHABET.find(bytes([byte]).lower()) % (OTHER + 1) for byte in range(256)], np.int64)

_MOST_BITS = 12  # keeps one odd character from outweighing a name
_PRIOR = 8.0  # pseudo-counts that a context borrows from the shorter one


def fit(ordinary: Iterable[bytes]) -> Trigrams:
    """Each domain weighs the root of its number of labels, so that no one CDN sets the norm."""
    by_domain: dict[bytes, set[bytes]] = defaultdict(set)
    for name in ordinary:
        if domain := domains.domain_of(name):
            by_domain[domain].update(names.to_labels(name[: -len(domain)].lower()))
    counts = np.zeros((SYMBOLS,) * 3)
    for labels in by_domain.values():
        for label in sorted(labels):
            text = np.concatenate([[BOUNDARY] * 2, SYMBOL_OF[list(label)], [BOUNDARY]])
            np.add.at(counts, (text[:-2], text[1:-1], text[2:]), len(labels) ** -0.5)
    chance = np.full(SYMBOLS, 1 / SYMBOLS)
    for seen in (counts.sum((0, 1)), counts.sum(0), counts):
        chance = (seen + _PRIOR * chance) / (seen.sum(-1, keepdims=True) + _PRIOR)
    return np.array(np.round(np.minimum(-np.log2(chance), _MOST_BITS) * STEPS_PER_BIT), np.uint8).ravel()
