"""What a benign label keeps quiet is still counted, over all clients, and comes back when it grows."""

from typing import Any

from exfilwatch.detector.evidence import collect
from exfilwatch.detector.evidence.queries import Queries
from exfilwatch.detector.evidence.tables import CASES_KEPT, Tables
from exfilwatch.detector.rules.pools import NO_POOL, open_pool
from exfilwatch.detector.rules.signals import Signal
from exfilwatch.detector.thresholds import DAY, SUSPECT
from exfilwatch.sensor.features.history import fade
from exfilwatch.sensor.kernels.compile import kernel
from exfilwatch.sensor.kernels.hashing import mix

_MEMORY = DAY  # seconds in which a label's count fades to 1/e, so that steady traffic never outgrows it


@kernel
def count(queries: Queries, at: int, tables: Tables, entry: Any) -> tuple[Signal, int]:
    """Count a query that this entry of `Suppression.quiet` covers. The pool returned names the label."""
    ts = queries.ts[at]
    case = tables.totals[entry["case"] % CASES_KEPT]
    has_case = entry["case"] != 0 and case["ref"] == entry["case"]
    if has_case:
        collect.count(case, queries, at)
    key = mix(~entry["label"], entry["label"])
    slot = open_pool(tables, key, ts)
    tally = tables.pools[slot]
    tally["label"] = entry["label"]
    tally["length"] *= fade(max(ts - tally["last"], 0.0), _MEMORY)
    tally["last"] = ts
    if queries.scores[at] >= SUSPECT:
        tally["length"] += 1
    if tally["length"] > entry["most_queries"]:
        return Signal.OUTGREW_LABEL, slot
    if not has_case:
        return Signal.NONE, NO_POOL
    slot = open_pool(tables, mix(key, queries.facts[at]["channel"]), ts)
    seen = tables.pools[slot]
    if seen["progress"]:
        return Signal.NONE, NO_POOL
    seen["progress"] = 1
    seen["label"] = entry["label"]
    return Signal.QUIET_CHANNEL, slot
