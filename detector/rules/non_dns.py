"""Sustained traffic to port 53 that isn't DNS, such as a VPN or a raw tunnel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.evidence.tables import Tables
from exfilwatch.detector.rules import streaks
from exfilwatch.detector.rules.pools import NO_POOL, open_pool
from exfilwatch.detector.rules.signals import Signal
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.sensor.kernels.compile import kernel
from exfilwatch.sensor.kernels.hashing import mix


@kernel
def dispatch(start: int, strays: NDArray[Any], seed: int, tables: Tables) -> tuple[int, Signal, int]:
    """Go from this stray to the next signal. Returns the stray stopped at, the signal, and its pool."""
    for at in range(start, len(strays)):
        stray = strays[at]
        if stray["size"] < THRESHOLDS.smallest_packet:
            continue
        server = np.int64(stray["server"][0]), np.int64(stray["server"][1])
        key = ~seed
        for half in range(2):
            key = mix(mix(key, int(np.int64(stray["client"][half]))), int(server[half]))
        pool = open_pool(tables, key, stray["ts"])
        signal = streaks.extend(
            tables, pool, stray["ts"], stray["size"], server, THRESHOLDS.non_dns_bytes, 1.0
        )
        if signal != Signal.NONE:
            return at, signal, pool
    return len(strays), Signal.NONE, NO_POOL
