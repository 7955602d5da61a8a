"""What a subdomain looks like, coarsely: its alphabet, its labels and its size."""

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.features import registry as c
from exfilwatch.sensor.kernels.compile import inline

DIGITS, HEX, LETTERS, ALPHANUMERIC, BINARY = range(5)
_BITS_PER_CHAR = np.array([3.3, 4.0, 4.7, 5.5, 7.0])
_LABEL_CLASSES = 3
_SIZE_CLASSES = 4
SHAPES = 64  # every shape is below this, so a set of them fits in one word


@inline
def alphabet(row: NDArray[np.float32]) -> int:
    """Judged on most of the characters, so that separators and a short tag don't matter."""
    plain = 1 - row[c.SYMBOL_SHARE]
    if plain < 0.7 and row[c.ENTROPY] > 4:
        return BINARY
    if row[c.DIGIT_SHARE] >= 0.9 * plain:
        return DIGITS
    if row[c.HEX_SHARE] >= 0.9 * plain:
        return HEX
    return LETTERS if row[c.DIGIT_SHARE] == 0 else ALPHANUMERIC


@inline
def shape(row: NDArray[np.float32]) -> int:
    """A number that is the same for most names of one tool."""
    labels = int(row[c.SUBDOMAINS] > 2) + int(row[c.SUBDOMAINS] > 5)
    size = int(row[c.LENGTH] > 24) + int(row[c.LENGTH] > 72) + int(row[c.LENGTH] > 150)
    return (alphabet(row) * _LABEL_CLASSES + labels) * _SIZE_CLASSES + size


@inline
def bytes_carried(row: NDArray[np.float32]) -> float:
    """What the characters that changed since the channel's previous name could hold."""
    changed = row[c.LENGTH] + 1 - row[c.SUBDOMAINS] - row[c.FIXED_CHARS]
    return float(min(row[c.FRESH_BITS], changed * _BITS_PER_CHAR[alphabet(row)])) / 8
