"""Features of a subdomain's own characters, whatever their letter case."""

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.features import registry as c
from exfilwatch.sensor.features.trigrams import BOUNDARY, STEPS_PER_BIT, SYMBOL_OF, SYMBOLS, Trigrams
from exfilwatch.sensor.kernels.compile import inline
from exfilwatch.sensor.kernels.hashing import LOWER, Bytes

SKETCH_WORDS = 8

# Adding up a byte's entry counts all the classes at once, eight bits to a class.
_DIGIT, _VOWEL, _HEX, _LETTER = 0, 8, 16, 24
_CLASSES = np.array(
    [
        char.isdigit() << _DIGIT
        | (char in b"aeiou") << _VOWEL
        | (char in b"0123456789abcdef") << _HEX
        | char.isalpha() << _LETTER
        for char in (bytes([byte]).lower() for byte in range(256))
    ]
)
_LOG2 = np.log2(np.maximum(np.arange(257), 1))
_ENTROPY_STEP = np.diff(np.arange(257) * _LOG2)
_START = BOUNDARY * SYMBOLS + BOUNDARY


@inline
def describe(subdomain: Bytes, trigrams: Trigrams, counts: Bytes, row: NDArray[np.float32]) -> None:
    """Fill in the name features. `counts` is 256 zeros, and is left so."""
    at = labels = longest = classes = switches = cost = 0
    repeats = 0.0
    while at < len(subdomain):
        label = subdomain[at + 1 : at + 1 + subdomain[at]]
        context, symbol, before = _START, BOUNDARY, _CLASSES[label[0]]
        for index in range(len(label)):
            byte = np.uint8(LOWER[label[index]])
            repeats += _ENTROPY_STEP[counts[byte]]
            counts[byte] += 1
            classes += _CLASSES[byte]
            switches += (_CLASSES[byte] ^ before) & 1
            before = _CLASSES[byte]
            cost += trigrams[np.uint64(context * SYMBOLS + SYMBOL_OF[byte])]
            context, symbol = symbol * SYMBOLS + SYMBOL_OF[byte], SYMBOL_OF[byte]
        cost += trigrams[context * SYMBOLS + BOUNDARY]
        at, labels, longest = at + 1 + len(label), labels + 1, max(longest, len(label))
    for index in range(len(subdomain)):
        counts[np.uint8(LOWER[subdomain[index]])] = 0
    chars = len(subdomain) - labels
    each = 1 / max(chars, 1)
    digits, letters = (classes >> _DIGIT) & 255, (classes >> _LETTER) & 255
    row[c.LENGTH] = max(len(subdomain) - 1, 0)
    row[c.ENTROPY] = max(_LOG2[chars] - repeats * each, 0.0)
    row[c.SUBDOMAINS] = labels
    row[c.LONGEST_LABEL] = longest
    row[c.DIGIT_SHARE] = digits * each
    row[c.VOWEL_SHARE] = ((classes >> _VOWEL) & 255) * each
    row[c.HEX_SHARE] = ((classes >> _HEX) & 255) * each
    row[c.SYMBOL_SHARE] = (chars - digits - letters) * each
    row[c.SWITCH_SHARE] = switches * each
    row[c.ADDRESS] = digits >= 4 and _holds_address(subdomain)
    row[c.BITS] = cost / STEPS_PER_BIT
    row[c.BITS_PER_CHAR] = cost / STEPS_PER_BIT / max(len(subdomain), 1)


@inline
def _holds_address(subdomain: Bytes) -> bool:
    """Whether exactly four numbers under 256 stand in a row, as labels or between hyphens."""
    next_label = run = found = 0
    number = -1  # so far in this word; 256 once it can't be an octet
    for at in range(len(subdomain) + 1):
        if at == next_label or subdomain[at] == ord("-"):
            found += run == 4 and not 0 <= number < 256
            run, number = run + 1 if 0 <= number < 256 else 0, -1
            if at == next_label and at < len(subdomain):
                next_label += 1 + subdomain[at]
        elif ord("0") <= subdomain[at] <= ord("9"):
            number = min(max(number, 0) * 10 + int(subdomain[at]) - ord("0"), 256)
        else:
            number = 256
    return found + (run == 4) == 1


@inline
def compare(
    subdomain: Bytes, trigrams: Trigrams, sketch: NDArray[np.int64], room: NDArray[np.int64]
) -> tuple[float, int]:
    """The bits of the characters that the previous name didn't have, and the number that it had.

    `sketch` is a Bloom filter of the previous name's trigrams, and becomes this name's. A character
    counts as old when its trigram and the one before are both in it.
    """
    for word in range(SKETCH_WORDS):
        room[word], sketch[word] = sketch[word], 0
    at = cost = fixed = 0
    while at < len(subdomain):
        label = subdomain[at + 1 : at + 1 + subdomain[at]]
        context, symbol, was_old = _START, BOUNDARY, 1
        for index in range(len(label)):
            trigram = context * SYMBOLS + SYMBOL_OF[label[index]]
            place = (trigram * 0x9E3779B1) >> 20
            at_word, bit = np.uint64((place >> 6) & (SKETCH_WORDS - 1)), place & 63
            is_old = (room[at_word] >> bit) & 1
            sketch[at_word] |= 1 << bit
            fixed += is_old & was_old
            cost += trigrams[np.uint64(trigram)] * (1 - (is_old & was_old))
            context, symbol = symbol * SYMBOLS + SYMBOL_OF[label[index]], SYMBOL_OF[label[index]]
            was_old = is_old
        at += 1 + len(label)
    return cost / STEPS_PER_BIT, fixed
