"""Keeps one wild timestamp from moving the stream's time.

A query within `LATENESS` of the one before is believed. A leap is believed only if the stream goes
on from there, so it waits for a few more queries. A wild query is kept, at the stream's time.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.kernels.compile import kernel

LATENESS = 3600.0
_WITNESSES = 4
_YEAR = 365 * 86_400.0  # at either end of a stream, where one side can't witness, only this much is wild
LATEST = 7e9  # in the year 2191; tables hold no later time


class Clock:
    def __init__(self) -> None:
        self.now = float("nan")  # of the last query let through
        self.wild = 0
        self.held = Batch.empty()

    def admit(self, batch: Batch, flush: bool = False) -> Batch:
        """The queries whose time is settled. With `flush`, none is held back."""
        batch = Batch.join([self.held, batch]) if len(self.held) else batch
        ts = batch.ts.copy()
        settled, wild, self.now = _settle(ts, self.now, flush)
        self.wild += wild
        self.held = batch.take(np.arange(settled, len(batch)))
        return replace(batch, ts=ts).slice(0, settled).with_strays(batch.strays)


@kernel
def _settle(ts: NDArray[np.float64], now: float, flush: bool) -> tuple[int, int, float]:
    wild = 0
    for row in range(len(ts)):
        if not abs(ts[row] - now) <= LATENESS:
            if row + _WITNESSES >= len(ts) and not flush:
                return row, wild, now
            later = ts[min(row + _WITNESSES, len(ts) - 1)]
            if np.isnan(now):
                if abs(ts[row] - later) > _YEAR and abs(ts[row + 1] - later) < _YEAR and 0 <= later <= LATEST:
                    ts[row], wild = ts[row + 1], wild + 1
            elif abs(later - now) < abs(later - ts[row]) or (row + 1 == len(ts) and abs(later - now) > _YEAR):
                ts[row], wild = now, wild + 1
        if not 0 <= ts[row] <= LATEST:
            ts[row], wild = 0.0 if np.isnan(now) else now, wild + 1
        now = ts[row]
    return len(ts), wild, now
