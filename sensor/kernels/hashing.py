"""Seeded 64-bit hashes of names and hosts, which key every table. Letter case is ignored."""

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.kernels.compile import inline

Bytes = NDArray[np.uint8]

_ODD = 0x2545F4914F6CDD1D
_LOW_HALF = 0xFFFFFFFF
LOWER = np.frombuffer(bytes(range(256)).lower(), np.uint8).astype(np.int64)
MAX_LABELS = 128


@inline
def times(key: int, factor: int) -> int:
    """The product's low 64 bits. With a plain `*`, the compiler may assume that no product overflows."""
    return int(np.int64(np.uint64(key) * np.uint64(factor)))


@inline
def mix(key: int, value: int) -> int:
    key = times(key ^ value, _ODD)
    key = times(key ^ ((key >> 32) & _LOW_HALF), _ODD)
    return key ^ ((key >> 32) & _LOW_HALF)


@inline
def host_key(seed: int, hosts: NDArray[np.int64], row: int) -> int:
    return mix(mix(seed, hosts[row, 0]), hosts[row, 1])


@inline
def suffix_keys(seed: int, name: Bytes, starts: NDArray[np.int64], keys: NDArray[np.int64]) -> int:
    """Return the number of labels, n. For k from 0 to n, the name without its first k labels
    begins at `starts[k]` and hashes to `keys[k]`."""
    labels, at = 0, 0
    while at < len(name):
        size = name[at]
        label = name[at + 1 : at + 1 + size]
        key = seed ^ (size << 8)
        for index in range(len(label)):
            key = times(key ^ LOWER[label[index]], _ODD)
        starts[labels], keys[labels] = at, key
        labels, at = labels + 1, at + 1 + size
    starts[labels], keys[labels] = at, seed
    for index in range(labels - 1, -1, -1):
        keys[index] = mix(times(keys[index + 1], _ODD), keys[index])
    return labels


@inline
def first_not_below(keys: NDArray[np.int64], key: int) -> int:
    """Binary search of sorted keys. Gives their number if all are below."""
    first = 0
    count = len(keys)
    while count > 1:
        half = count // 2
        first += half if keys[first + half - 1] < key else 0
        count -= half
    return first + int(count == 1 and keys[first] < key)
