"""Detectors that only count, to hold the forest against.

Each flags a query if, with it, its domain has reached a threshold, and opens a case on the domain
at the first such query.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.kernels.compile import kernel
from exfilwatch.sensor.kernels.hashing import mix
from exfilwatch.sensor.kernels.lru_index import NEVER, Index, claim, table, to_ticks, touch

_NAMES_KEPT = 1 << 21  # slots of the table of distinct names
_DOMAINS_KEPT = 1 << 19  # slots of the table of totals
_TOTAL = np.dtype([("window", "i8"), ("amount", "i8")])


class Baseline(NamedTuple):
    name: str
    threshold: int  # the least total that is flagged
    counts_bytes: bool  # of each distinct subdomain, and not just 1
    window: float  # seconds; totals start over at each multiple of it


BASELINES = (
    Baseline("100 subdomains", threshold=100, counts_bytes=False, window=math.inf),  # RITA's lowest threshold
    # The idea of Akamai's ibHH, with a quiet and a keen threshold.
    Baseline("over 1,588 B in 120 s", threshold=1589, counts_bytes=True, window=120.0),
    Baseline("over 84 B in 120 s", threshold=85, counts_bytes=True, window=120.0),
)


class _Tables(NamedTuple):
    names: Index
    domains: Index
    totals: NDArray[Any]


class Counting:
    """One baseline over one stream. In a flood it forgets domains with one name first."""

    def __init__(self, baseline: Baseline) -> None:
        self._baseline = baseline
        self._tables = _Tables(table(_NAMES_KEPT), table(_DOMAINS_KEPT), table(_DOMAINS_KEPT, _TOTAL))

    def flag(
        self,
        ts: NDArray[np.float64],
        domain: NDArray[np.int64],
        name: NDArray[np.int64],
        size: NDArray[np.int64],
    ) -> NDArray[np.bool_]:
        """Which queries are flagged. `domain` and `name` are keys, and `size` is bytes of subdomain."""
        amounts = size if self._baseline.counts_bytes else np.minimum(size, 1)
        windows = (ts / self._baseline.window).astype(np.int64)
        totals = np.empty(len(ts), np.int64)
        _count(ts, windows, domain, name, amounts, self._tables, totals)
        return totals >= self._baseline.threshold


@kernel
def _count(
    ts: NDArray[np.float64],
    windows: NDArray[np.int64],
    domains: NDArray[np.int64],
    names: NDArray[np.int64],
    amounts: NDArray[np.int64],
    tables: _Tables,
    totals: NDArray[np.int64],
) -> None:
    for row in range(len(ts)):
        now = to_ticks(ts[row])
        slot, age = claim(tables.domains, domains[row], now)
        total = tables.totals[slot]
        # A slightly late query counts in the window that has begun; one from long ago starts over.
        if age == NEVER or not 0 <= total["window"] - windows[row] <= 1:
            total["window"] = windows[row]
            total["amount"] = 0
        if amounts[row]:
            key = mix(mix(names[row], total["window"]), domains[row])
            name_slot, name_age = claim(tables.names, key, now)
            touch(tables.names, name_slot, now, 0)
            if name_age == NEVER:
                total["amount"] += amounts[row]
        touch(tables.domains, slot, now, int(total["amount"] > amounts[row]))
        totals[row] = total["amount"]
