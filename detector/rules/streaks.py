"""A streak: what one client keeps sending to one server outside any channel. It is counted, not scored."""

from typing import Any

from exfilwatch.detector.evidence.tables import CASES_KEPT, Tables, is_due, is_open, note_server
from exfilwatch.detector.rules.signals import Signal
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.sensor.features.history import fade
from exfilwatch.sensor.kernels.compile import inline


@inline
def extend(
    tables: Tables, slot: int, ts: float, size: int, server: Any, fewest_bytes: int, weight: float
) -> Signal:
    """Add one packet or query to the streak in this pool, or to its case."""
    streak = tables.pools[slot]
    streak["length"] = streak["length"] * fade(ts - streak["last"], THRESHOLDS.streak_memory) + weight
    streak["last"] = ts
    if is_open(tables.totals, streak["case"], ts):
        case = tables.totals[streak["case"] % CASES_KEPT]
        case["last"] = case["alive"] = max(case["last"], ts)
        case["queries"] += 1
        case["bytes"] += size
        note_server(case, server[0], server[1])
        return Signal.GREW if is_due(case) else Signal.NONE
    if streak["length"] < THRESHOLDS.streak_restart * weight or streak["case"] or not streak["queries"]:
        streak["first"] = ts
        streak["queries"] = streak["bytes"] = streak["case"] = 0
    streak["queries"] += 1
    streak["bytes"] += size
    if streak["length"] >= THRESHOLDS.streak_length and streak["bytes"] >= fewest_bytes:
        return Signal.STREAK_TIPPED
    return Signal.NONE
