"""Sustained traffic to port 53 that isn't DNS, such as a VPN or a raw tunnel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.evidence.tables import Tables
from exfilwatch.detector.rules.signals import DONE
from exfilwatch.detector.rules.streaks import extend
from exfilwatch.detector.rules.suspicion import open_pool
from exfilwatch.sensor.kernels.compile import kernel
from exfilwatch.sensor.kernels.hashing import mix

_FEWEST_BYTES = 1000  # a port scan or a health check sends less
_SMALLEST = 16  # bytes of a packet that counts


@kernel
def weigh_strays(start: int, strays: NDArray[Any], seed: int, tables: Tables) -> tuple[int, int, int]:
    """As `weighing.weigh`: return the stray stopped at, why, and its pool's slot."""
    for at in range(start, len(strays)):
        stray, key = strays[at], ~seed
        if stray["size"] < _SMALLEST:
            continue
        for half in range(2):
            key = mix(mix(key, int(np.int64(stray["client"][half]))), int(np.int64(stray["server"][half])))
        slot, server = (
            open_pool(tables, key, stray["ts"]),
            (np.int64(stray["server"][0]), np.int64(stray["server"][1])),
        )
        signal = extend(tables, slot, stray["ts"], stray["size"], server, _FEWEST_BYTES)
        if signal != DONE:
            return at, signal, slot
    return len(strays), DONE, -1
