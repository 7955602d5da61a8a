"""Features of a subdomain's own characters, whatever their letter case."""

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.features import registry as c
from exfilwatch.sensor.features.characters import classify, part_size
from exfilwatch.sensor.features.trigrams import BOUNDARY, STEPS_PER_BIT, SYMBOL_OF, SYMBOLS, Trigrams
from exfilwatch.sensor.kernels import lanes
from exfilwatch.sensor.kernels.compile import inline
from exfilwatch.sensor.kernels.hashing import LOWER, Bytes
from exfilwatch.sensor.kernels.lanes import count_ones

SKETCH_WORDS = 8

_BYTES = 256
_CLEARED = 64  # counts at once
_LOG2 = np.log2(np.maximum(np.arange(257), 1))
_ENTROPY_STEP = np.diff(np.arange(257) * _LOG2)
_START = BOUNDARY * SYMBOLS + BOUNDARY
_SPREAD = 0x9E3779B1  # hashes a trigram


@inline
def describe(subdomain: Bytes, trigrams: Trigrams, counts: Bytes, row: NDArray[np.float32]) -> None:
    """Fill in the name features. `counts` is room for one of each byte."""
    for start in range(0, _BYTES, _CLEARED):
        lanes.store(counts, start, lanes.load(counts, start, _CLEARED) & 0)
    labels = longest = digits = letters = vowels = hexadecimal = switches = cost = 0
    repeats = 0.0
    at = 0
    while at < len(subdomain):
        label = subdomain[at + 1 : at + 1 + subdomain[at]]
        classes = classify(label)
        digits += count_ones(classes.digits)
        letters += count_ones(classes.letters)
        vowels += count_ones(classes.vowels)
        hexadecimal += count_ones(classes.hexadecimal)
        has_next = (1 << (len(label) - 1)) - 1
        switches += count_ones((classes.digits ^ classes.digits >> 1) & has_next)
        context = _START
        symbol = BOUNDARY
        for index in range(len(label)):
            byte = np.uint8(LOWER[label[index]])
            repeats += _ENTROPY_STEP[counts[byte]]
            counts[byte] += 1
            before = symbol
            symbol = SYMBOL_OF[byte]
            cost += trigrams[np.uint64(context * SYMBOLS + symbol)]
            context = before * SYMBOLS + symbol
        cost += trigrams[context * SYMBOLS + BOUNDARY]
        labels += 1
        longest = max(longest, len(label))
        at += 1 + len(label)
    chars = len(subdomain) - labels
    each = 1 / max(chars, 1)
    row[c.LENGTH] = max(len(subdomain) - 1, 0)
    row[c.ENTROPY] = max(_LOG2[chars] - repeats * each, 0.0)
    row[c.SUBDOMAINS] = labels
    row[c.LONGEST_LABEL] = longest
    row[c.DIGIT_SHARE] = digits * each
    row[c.VOWEL_SHARE] = vowels * each
    row[c.HEX_SHARE] = hexadecimal * each
    row[c.SYMBOL_SHARE] = (chars - digits - letters) * each
    row[c.SWITCH_SHARE] = switches * each
    row[c.ADDRESS] = digits >= 4 and _holds_address(subdomain)
    row[c.BITS] = cost / STEPS_PER_BIT
    row[c.BITS_PER_CHAR] = cost / STEPS_PER_BIT / max(len(subdomain), 1)


@inline
def _holds_address(subdomain: Bytes) -> bool:
    """Whether exactly four numbers under 256 stand in a row, as labels or between hyphens."""
    run = found = 0
    at = 0
    while at < len(subdomain):
        label = subdomain[at + 1 : at + 1 + subdomain[at]]
        hyphens = classify(label).hyphens
        start = 0
        while start <= len(label):
            size = part_size(label, hyphens, start)
            if _is_octet(label[start : start + size]):
                run += 1
            else:
                found += int(run == 4)
                run = 0
            start += size + 1
        at += 1 + len(label)
    return found + int(run == 4) == 1


@inline
def _is_octet(text: Bytes) -> bool:
    number = 0
    for byte in text:
        digit = int(byte) - ord("0")
        number = number * 10 + digit
        if not (0 <= digit <= 9 and number < 256):
            return False
    return len(text) > 0


@inline
def compare(
    subdomain: Bytes, trigrams: Trigrams, sketch: NDArray[np.int64], room: NDArray[np.int64]
) -> tuple[float, int]:
    """The bits of the characters that the previous name didn't have, and the number that it had.

    `sketch` is a Bloom filter of the previous name's trigrams, and becomes this name's. A character
    counts as old when its trigram and the one before are both in it.
    """
    previous = lanes.load(sketch, 0, SKETCH_WORDS)
    lanes.store(room, 0, previous)
    lanes.store(sketch, 0, previous & 0)
    cost = fixed = 0
    at = 0
    while at < len(subdomain):
        label = subdomain[at + 1 : at + 1 + subdomain[at]]
        context = _START
        symbol = BOUNDARY
        was_known = 1
        for index in range(len(label)):
            before = symbol
            symbol = SYMBOL_OF[label[index]]
            trigram = np.uint64(context * SYMBOLS + symbol)
            place = (int(np.int64(trigram)) * _SPREAD) >> 20
            word = np.uint64((place >> 6) & (SKETCH_WORDS - 1))
            is_known = (room[word] >> (place & 63)) & 1
            sketch[word] |= 1 << (place & 63)
            is_old = is_known & was_known
            fixed += is_old
            cost += trigrams[trigram] & (is_old - 1)  # nothing if it is old; a branch would be mispredicted
            context = before * SYMBOLS + symbol
            was_known = is_known
        at += 1 + len(label)
    return cost / STEPS_PER_BIT, fixed
