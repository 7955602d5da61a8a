"""A Bloom filter whose bits for one key lie in one word, so that a test costs one read of memory."""

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.kernels.compile import inline, kernel
from exfilwatch.sensor.kernels.lru_index import prefetch

Bloom = NDArray[np.int64]  # its length is a power of two

_BITS = 6  # of each key; with 16 bits of filter for a key, about one other in 250 passes


def of_keys(keys: NDArray[np.int64], words: int) -> Bloom:
    bloom = np.zeros(words, np.int64)
    _fill(bloom, keys)
    return bloom


@inline
def add(bloom: Bloom, key: int) -> None:
    bloom[_word(bloom, key)] |= _mask(key)


@inline
def holds(bloom: Bloom, key: int) -> bool:
    mask = _mask(key)
    return bool(bloom[_word(bloom, key)] & mask == mask)


@inline
def expect(bloom: Bloom, key: int) -> None:
    prefetch(bloom, _word(bloom, key))


@inline
def _word(bloom: Bloom, key: int) -> int:
    return (key >> 6 * _BITS) & (len(bloom) - 1)


@inline
def _mask(key: int) -> int:
    mask = 0
    for at in range(_BITS):
        mask |= 1 << ((key >> 6 * at) & 63)
    return mask


@kernel
def _fill(bloom: Bloom, keys: NDArray[np.int64]) -> None:
    for key in keys:
        add(bloom, key)
