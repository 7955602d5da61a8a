"""Whether a subdomain is made of words, addresses and region names, or of opaque tokens.

A token is what stands between dots, hyphens and underscores. It is plain if it is a small number, or a
word with at most a few digits after it, such as `eu`, `west`, `1` and `web01`.
"""

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.features import registry as c
from exfilwatch.sensor.features.trigrams import BOUNDARY, STEPS_PER_BIT, SYMBOL_OF, SYMBOLS, Trigrams
from exfilwatch.sensor.features.world import key_of
from exfilwatch.sensor.kernels.bloom import Bloom, holds
from exfilwatch.sensor.kernels.compile import inline
from exfilwatch.sensor.kernels.hashing import Bytes

_OTHER, _LETTER, _DIGIT, _SEPARATOR = range(4)
_KINDS = np.full(256, _OTHER, np.uint8)
_KINDS[[byte for byte in range(256) if bytes([byte]).isalpha()]] = _LETTER
_KINDS[list(b"0123456789")] = _DIGIT
_KINDS[list(b"-_")] = _SEPARATOR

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
        start = at + 1
        end = start + subdomain[at]
        is_service = subdomain[start] == ord("_")
        while start < end:
            size = _token_size(subdomain[start:end])
            if _is_plain(subdomain[start : start + size], words, trigrams):
                plain += size
            else:
                opaque += size
                is_service = False
                if size > longest:
                    longest = size
                    longest_at = start
            start += size + 1
        has_service |= is_service
        at = end
    row[c.WORD_SHARE] = 1 - opaque / max(plain + opaque, 1)
    row[c.SERVICE_LABEL] = has_service
    return key_of(subdomain[longest_at : longest_at + longest]) if longest >= _SHORTEST_ID else 0


@inline
def _token_size(text: Bytes) -> int:
    size = 0
    while size < len(text) and _KINDS[text[size]] != _SEPARATOR:
        size += 1
    return size


@inline
def _is_plain(token: Bytes, words: Bloom, trigrams: Trigrams) -> bool:
    letters = 0
    while letters < len(token) and _KINDS[token[letters]] == _LETTER:
        letters += 1
    if len(token) - letters > _MOST_DIGITS:
        return False
    for at in range(letters, len(token)):
        if _KINDS[token[at]] != _DIGIT:
            return False
    if letters <= _ABBREVIATION or holds(words, key_of(token[:letters])):
        return True
    return _PRONOUNCEABLE[0] <= letters <= _PRONOUNCEABLE[1] and _is_pronounceable(token[:letters], trigrams)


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
