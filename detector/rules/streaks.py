"""Runs: what one client keeps sending to one server that belongs to no channel. They are counted,
not scored."""

from typing import Any

from exfilwatch.detector.evidence.tables import CASES_KEPT, Tables, is_open, note_server
from exfilwatch.detector.rules.signals import DONE, GREW, RUN_TIPPED
from exfilwatch.sensor.features.history import fade
from exfilwatch.sensor.kernels.compile import inline

# The pool of a run keeps these in place of members.
COUNT, BYTES, SINCE = range(3)

_MEMORY = 3600.0
_FEWEST = 19.5  # within about that time


@inline
def extend(tables: Tables, slot: int, ts: float, size: int, server: Any, fewest_bytes: int) -> int:
    """Add one packet or query to the run in this pool, or to its case. Return a signal."""
    pool, run = tables.pools[slot], tables.pools[slot]["members"]
    pool["suspicion"] = pool["suspicion"] * fade(ts - pool["last"], _MEMORY) + 1
    pool["last"] = ts
    if is_open(tables.totals, pool["case"], ts):
        case = tables.totals[pool["case"] % CASES_KEPT]
        case["last"] = case["alive"] = max(case["last"], ts)
        case["queries"] += 1
        case["bytes"] += size
        note_server(case, server[0], server[1])
        return GREW if case["queries"] >= case["notify_at"] else DONE
    if pool["suspicion"] < 1.1 or pool["case"]:
        run[COUNT], run[BYTES], run[SINCE], pool["case"] = 0, 0, int(ts * 1e6), 0
    run[COUNT] += 1
    run[BYTES] += size
    return RUN_TIPPED if pool["suspicion"] >= _FEWEST and run[BYTES] >= fewest_bytes else DONE
