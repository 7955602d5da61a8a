"""Cases open too fast for anyone to handle, so further ones make one case.

Once that case lists all the domains that it can, a further channel only adds to its totals. That is done
here, since stopping for the tracker at each would slow scoring thirtyfold.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.evidence.tables import CASES_KEPT, Tables, is_open, may_have_risen
from exfilwatch.detector.rules.pools import NO_POOL, join
from exfilwatch.detector.rules.signals import Signal
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.sensor.kernels import bloom
from exfilwatch.sensor.kernels.compile import inline, kernel

_STATE = np.dtype([("oldest", "i8"), ("full_case", "i8")])  # a place among the tips, and a `ref` or 0
_SUBJECT_WORDS = 1 << 15


class Flood(NamedTuple):
    tips: NDArray[np.float64]  # a ring of the times of the latest would-be cases
    state: NDArray[Any]
    subjects: bloom.Bloom  # the keys of those that any case has listed, which are the tracker's to find

    @classmethod
    def empty(cls) -> "Flood":
        tips = np.full(THRESHOLDS.flood_cases, -np.inf)
        return cls(tips, np.zeros(1, _STATE), np.zeros(_SUBJECT_WORDS, np.int64))

    def save(self) -> list[float]:
        tips = np.roll(self.tips, -self.state["oldest"][0])
        return list(tips[np.isfinite(tips)].tolist())

    def restore(self, tips: Iterable[float]) -> None:
        for ts in tips:
            tips_in_flood(self, ts)

    def note_listed(self, subject: int) -> None:
        bloom.add(self.subjects, subject)

    def note_full(self, ref: int) -> None:
        """With 0, the flood has room again."""
        self.state["full_case"] = ref


@kernel
def tips_in_flood(flood: Flood, ts: float) -> bool:
    """Count one more would-be case, and say whether it is part of a flood."""
    is_part = _is_flooding(flood, ts)
    state = flood.state[0]
    flood.tips[state["oldest"]] = ts
    state["oldest"] = (state["oldest"] + 1) % len(flood.tips)
    return is_part


@inline
def absorb(flood: Flood, tables: Tables, signal: Signal, slot: int, pool: int, ts: float) -> Signal:
    """Put the channel that gave this signal in the full flood, if it belongs there. Returns what is left
    for the tracker to do."""
    ref = flood.state[0]["full_case"]
    case = tables.totals[ref % CASES_KEPT]
    if not is_open(tables.totals, ref, ts) or not case["notify_at"]:  # which is 0 once it was told as closed
        return signal
    evidence = tables.evidence[slot]
    subject = evidence["domain"] if evidence["has_domain"] else evidence["client"]
    if (
        signal == Signal.CHANNEL_TIPPED
        and _is_flooding(flood, ts)
        and not bloom.holds(flood.subjects, subject)
    ):
        tips_in_flood(flood, ts)
        join(tables, evidence, ref)
    elif signal != Signal.JOINED or evidence["case"] != ref:
        return signal
    if pool != NO_POOL:
        tables.pools[pool]["case"] = ref
    return Signal.JOINED if may_have_risen(case) else Signal.NONE


@inline
def _is_flooding(flood: Flood, ts: float) -> bool:
    return bool(abs(ts - flood.tips[flood.state[0]["oldest"]]) <= THRESHOLDS.flood_time)
