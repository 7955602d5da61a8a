"""What a wild time is, and how one is kept from moving the stream's time.

A query within `LATENESS` of the one before is believed. A leap is believed only if the stream goes
on from there, so it waits for a few more queries. A wild query is kept, at the stream's time.
"""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.kernels.compile import kernel

LATENESS = 3600.0  # seconds
LATEST = 7e9  # in the year 2191; tables hold no later time
WITNESSES = 9  # consecutive times, of which the `typical` one outvotes a few wild ones

_CONFIRMING = 4  # queries after a leap, of which the last must lie nearer to it than to the time before
_YEAR = 365 * 86_400.0  # at either end of a stream, where one side can't confirm, only this much is wild
_LONG_LEAP = 86_400.0  # seconds; nothing is closed or deleted on the strength of such a leap alone
_BEARING_OUT = 100  # queries, over at least LATENESS, after which such a leap is trusted
_AHEAD = 600.0  # seconds after its arrival, beyond which a live query's time is wild


def typical(times: NDArray[np.float64]) -> float:
    """The lower median, which is always one of the times."""
    middle = (len(times) - 1) // 2
    return float(np.partition(times, middle)[middle])


def is_possible(times: NDArray[np.float64]) -> NDArray[np.bool_]:
    return (times >= 0) & (times <= LATEST)


def hold_to_arrival(batch: Batch, arrived: float) -> int:
    """Give what claims to be from the future the time of its arrival. Returns how many queries did."""
    wild = batch.ts > arrived + _AHEAD
    batch.ts[wild] = arrived
    batch.strays["ts"][batch.strays["ts"] > arrived + _AHEAD] = arrived
    return int(np.count_nonzero(wild))


class Leap(NamedTuple):
    """A long leap forward that the stream has not borne out yet."""

    before: float
    after: float
    queries: int  # since


class Clock:
    def __init__(self) -> None:
        self.now = float("nan")  # of the last query let through
        self.wild = 0
        self.held = Batch.empty()
        self.leap: Leap | None = None

    @property
    def trusted(self) -> float:
        """The latest time by which things may be closed or deleted. A few lines dated 2036 don't move it."""
        return self.leap.before if self.leap else self.now

    def advance(self, ts: NDArray[np.float64]) -> None:
        """Move on to the last of these times, which are settled."""
        if not len(ts):
            return
        steps = np.diff(ts, prepend=self.now)
        leaps = np.flatnonzero(np.abs(steps) > _LONG_LEAP).tolist()
        for start, end in pairwise([0, *leaps, len(ts)]):
            if start == end:
                continue
            if abs(steps[start]) > _LONG_LEAP:
                is_ahead = ts[start] - self.trusted > _LONG_LEAP
                self.leap = Leap(self.trusted, float(ts[start]), 0) if is_ahead else None
            self.now = float(ts[end - 1])
            if self.leap:
                self.leap = self.leap._replace(queries=self.leap.queries + end - start)
                if self.leap.queries >= _BEARING_OUT and self.now - self.leap.after >= LATENESS:
                    self.leap = None

    def admit(self, batch: Batch, flush: bool = False) -> Batch:
        """The queries whose time is settled, and the strays whose time is possible.

        With `flush`, none is held back.
        """
        if len(self.held):
            batch = Batch.join([self.held, batch])
        ts = batch.ts.copy()
        settled, wild = _settle(ts, self.now, flush)
        self.advance(ts[:settled])
        self.wild += wild
        self.held = batch.take(np.arange(settled, len(batch)))
        strays = batch.strays[is_possible(batch.strays["ts"])]
        return replace(batch, ts=ts).slice(0, settled).with_strays(strays)


@kernel
def _settle(ts: NDArray[np.float64], now: float, flush: bool) -> tuple[int, int]:
    """Mend wild times in place. Returns how many are settled, and how many were wild."""
    wild = 0
    for row in range(len(ts)):
        if not abs(ts[row] - now) <= LATENESS:
            if row + _CONFIRMING >= len(ts) and not flush:
                return row, wild
            later = ts[min(row + _CONFIRMING, len(ts) - 1)]
            if np.isnan(now):
                if abs(ts[row] - later) > _YEAR and abs(ts[row + 1] - later) < _YEAR and 0 <= later <= LATEST:
                    ts[row] = ts[row + 1]
                    wild += 1
            elif abs(later - now) < abs(later - ts[row]) or (row + 1 == len(ts) and abs(later - now) > _YEAR):
                ts[row] = now
                wild += 1
        if not 0 <= ts[row] <= LATEST:
            ts[row] = 0.0 if np.isnan(now) else now
            wild += 1
        now = ts[row]
    return len(ts), wild
