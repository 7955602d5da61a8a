"""When cases open too fast for anyone to handle, so that further ones should make one case."""

from collections import deque
from collections.abc import Iterable

from exfilwatch.detector.thresholds import THRESHOLDS


class FloodGauge:
    def __init__(self, earlier: Iterable[float] = ()) -> None:
        self.tipped = deque(earlier, maxlen=THRESHOLDS.flood_cases)  # when the latest would-be cases did

    def tips_in_flood(self, ts: float) -> bool:
        """Count one more would-be case, and say whether it is part of a flood."""
        is_flood = (
            len(self.tipped) == THRESHOLDS.flood_cases and abs(ts - self.tipped[0]) <= THRESHOLDS.flood_time
        )
        self.tipped.append(ts)
        return is_flood
