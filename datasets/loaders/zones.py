"""Which queries of a batch lie in some zones."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.domains import scratch
from exfilwatch.sensor.kernels.compile import kernel
from exfilwatch.sensor.kernels.hashing import Bytes, suffix_keys

Keys = NDArray[np.int64]


class Zones:
    """`names.is_under` for whole batches. Zones are in wire form."""

    def __init__(self, zones: Iterable[bytes]) -> None:
        room = scratch()
        keys = [_key(np.frombuffer(bytearray(zone), np.uint8), room) for zone in zones]
        self._keys = np.unique(np.array(keys, np.int64))

    def hold(self, batch: Batch) -> NDArray[np.bool_]:
        """For each query, whether its name lies under one of the zones."""
        found = np.zeros(len(batch), np.bool_)
        if len(self._keys):
            _find(batch.names, batch.offsets, self._keys, scratch(), found)
        return found


@kernel
def _key(name: Bytes, room: Keys) -> int:
    suffix_keys(0, name, room[0], room[1])
    return int(room[1, 0])


@kernel
def _find(names: Bytes, offsets: Keys, zones: Keys, room: Keys, found: NDArray[np.bool_]) -> None:
    """Look up each suffix of each name among the sorted keys of the zones."""
    for row in range(len(found)):
        labels = suffix_keys(0, names[offsets[row] : offsets[row + 1]], room[0], room[1])
        for at in range(labels + 1):
            low = 0
            high = len(zones) - 1
            while low < high:
                middle = (low + high) // 2
                if zones[middle] < room[1, at]:
                    low = middle + 1
                else:
                    high = middle
            found[row] |= zones[low] == room[1, at]
