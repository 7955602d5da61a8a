"""Whether a subdomain is made of words, addresses and region names, or of opaque tokens.

A token is what stands between dots, hyphens and underscores. It is plain if it is a small number, or a
word with at most a few digits after it, such as `eu`, `west`, `1` and `web01`.
"""

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.features import registry as c
from exfilwatch.sensor.features.characters import classify, part_size
from exfilwatch.sensor.features.trigrams import BOUNDARY, STEPS_PER_BIT, SYMBOL_OF, SYMBOLS, Trigrams
from exfilwatch.sensor.features.world import key_of
from exfilwatch.sensor.kernels.bloom import Bloom, holds
from exfilwatch.sensor.kernels.compile import inline
from exfilwatch.sensor.kernels.hashing import Bytes
from exfilwatch.sensor.kernels.lanes import first_one

_MOST_DIGITS = 3  # of a plain token
_ABBREVIATION = 2  # letters that are a word, whichever they are
_PRONOUNCEABLE = (5, 24)  # letters, between which a word that is on no list is known by its spelling
_WORD_BITS = 4.4  # a character, at most, of such a word
_SHORTEST_ID = 4  # characters


@inline
def describe(subdomain: Bytes, words: Bloom, trigrams: Trigrams, row: NDArray[np.float32]) -> int:
    """Fill in the features of its tokens. Returns the key of the longest opaque one, or 0."""
    plain = opaque = longest = longest_at = 0
    has_service = False
    at = 0
    while at < len(subdomain):
        label = subdomain[at + 1 : at + 1 + subdomain[at]]
        classes = classify(label)
        is_service = label[0] == ord("_")
        start = 0
        while start < len(label):
            size = part_size(label, classes.hyphens | classes.underscores, start)
            letters = first_one(~(classes.letters >> start))
            digits = first_one(~(classes.digits >> (start + letters)))
            has_form = letters + digits == size and digits <= _MOST_DIGITS
            if has_form and _is_word(label[start : start + letters], words, trigrams):
                plain += size
            else:
                opaque += size
                is_service = False
                if size > longest:
                    longest = size
                    longest_at = at + 1 + start
            start += size + 1
        has_service |= is_service
        at += 1 + len(label)
    row[c.WORD_SHARE] = 1 - opaque / max(plain + opaque, 1)
    row[c.SERVICE_LABEL] = has_service
    return key_of(subdomain[longest_at : longest_at + longest]) if longest >= _SHORTEST_ID else 0


@inline
def _is_word(letters: Bytes, words: Bloom, trigrams: Trigrams) -> bool:
    if len(letters) <= _ABBREVIATION or holds(words, key_of(letters)):
        return True
    return _PRONOUNCEABLE[0] <= len(letters) <= _PRONOUNCEABLE[1] and _is_pronounceable(letters, trigrams)


@inline
def _is_pronounceable(letters: Bytes, trigrams: Trigrams) -> bool:
    before = last = BOUNDARY
    cost = 0
    for at in range(len(letters)):
        symbol = SYMBOL_OF[letters[at]]
        cost += trigrams[(before * SYMBOLS + last) * SYMBOLS + symbol]
        before = last
        last = symbol
    return cost <= _WORD_BITS * STEPS_PER_BIT * len(letters)
