"""Pools gather suspicion across channels, so that spreading a tunnel thin doesn't hide it."""

from typing import Any

from exfilwatch.detector.evidence.tables import CASES_KEPT, Tables, add_totals, is_open
from exfilwatch.detector.rules.signals import Signal
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.sensor.features.history import fade
from exfilwatch.sensor.kernels.compile import inline
from exfilwatch.sensor.kernels.lru_index import NEVER, TOP_LEVEL, claim, find, to_ticks, touch

NO_POOL = -1
LISTED_CHANNELS = 1000  # of a case; more are counted and not named


@inline
def find_pool(tables: Tables, key: int) -> int:
    return find(tables.pool_index, key, 0)[0]


@inline
def open_pool(tables: Tables, key: int, ts: float) -> int:
    slot, age = claim(tables.pool_index, key, to_ticks(ts))
    pool = tables.pools[slot]
    if age == NEVER:
        pool["last"] = ts
        pool["case"] = 0
        _empty(pool)
    level = int(min(pool["progress"], 1.0) * 4 + pool["length"] * 2)
    touch(tables.pool_index, slot, to_ticks(ts), TOP_LEVEL if pool["case"] else level)
    return slot


@inline
def add_to_pool(tables: Tables, key: int, member: int, ts: float, suspicion: float) -> int:
    """Returns the pool's slot. A name from the same member as the last is that channel's own matter."""
    slot = open_pool(tables, key, ts)
    pool = tables.pools[slot]
    if ts - pool["last"] > 2 * THRESHOLDS.pool_memory:
        _empty(pool)
    pool["progress"] *= fade(ts - pool["last"], THRESHOLDS.pool_memory)
    pool["last"] = ts
    members = pool["members"]
    member |= 1  # 0 is no member
    if member != members[0]:
        pool["progress"] += min(suspicion, 1.0)
        if member != members[1]:
            members[2] = members[1]
        members[1] = members[0]
        members[0] = member
    return slot


@inline
def leave_idle_case(tables: Tables, key: int, ts: float) -> None:
    """What fills the pool after a long pause is then a case of its own."""
    slot = find_pool(tables, key)
    if slot >= 0 and ts - tables.pools[slot]["last"] > 2 * THRESHOLDS.pool_memory:
        tables.pools[slot]["case"] = 0


@inline
def is_full(pool: Any) -> bool:
    return bool(pool["members"][THRESHOLDS.fewest_members - 1] != 0 and pool["progress"] >= 1)


@inline
def tip_or_join(tables: Tables, evidence: Any, slot: int, ts: float, tipped: Signal) -> Signal:
    """For a channel that is part of this pool of its client's."""
    if not is_full(tables.pools[slot]):
        return Signal.NONE
    ref = tables.pools[slot]["case"]
    if evidence["case"] and tables.totals[evidence["case"] % CASES_KEPT]["is_flood"]:
        return Signal.NONE
    if not is_open(tables.totals, ref, ts) or (evidence["case"] and evidence["case"] != ref):
        return tipped
    return Signal.NONE if evidence["case"] else join(tables, evidence, ref)


@inline
def join(tables: Tables, evidence: Any, ref: int) -> Signal:
    """Add a channel to an open case."""
    case = tables.totals[ref % CASES_KEPT]
    evidence["case"] = ref
    case["alive"] = evidence["last"]
    case["channels"] += 1
    add_totals(case, evidence)
    return Signal.JOINED if case["channels"] <= LISTED_CHANNELS or case["is_flood"] else Signal.NONE


@inline
def _empty(pool: Any) -> None:
    pool["progress"] = pool["length"] = 0
    for at in range(len(pool["members"])):
        pool["members"][at] = 0
