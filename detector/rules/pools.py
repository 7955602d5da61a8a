"""Pools gather suspicion across channels, so that spreading a tunnel thin doesn't hide it."""

from typing import Any

from exfilwatch.detector.evidence.tables import CASES_KEPT, Tables, add_totals
from exfilwatch.detector.rules.signals import Signal
from exfilwatch.detector.thresholds import SUSPECT, THRESHOLDS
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
    touch(tables.pool_index, slot, to_ticks(ts), TOP_LEVEL if pool["case"] else int(pool["suspicion"] * 2))
    return slot


@inline
def add_to_pool(tables: Tables, key: int, member: int, ts: float, score: float, suspicion: float) -> int:
    """Add to a pool, which only a suspect name can start. Returns its slot, or NO_POOL."""
    if score < SUSPECT and find_pool(tables, key) == NO_POOL:
        return NO_POOL
    slot = open_pool(tables, key, ts)
    pool = tables.pools[slot]
    members = pool["members"]
    member |= 1  # 0 is no member
    if member == members[0]:  # a burst in one channel is that channel's own matter
        suspicion = min(suspicion, suspicion * THRESHOLDS.same_member_weight)
    faded = pool["suspicion"] * fade(ts - pool["last"], THRESHOLDS.pool_memory)
    pool["suspicion"] = max(faded + suspicion, 0.0)
    if ts - pool["last"] > 2 * THRESHOLDS.pool_memory:
        _empty(pool)
    pool["last"] = ts
    if score >= SUSPECT and member != members[0] and member != members[1]:
        members[2] = members[1]
        members[1] = members[0]
        members[0] = member
    return slot


@inline
def is_full(pool: Any, suspicion: float) -> bool:
    return bool(pool["members"][THRESHOLDS.fewest_names - 1] != 0 and pool["suspicion"] >= suspicion)


@inline
def join(tables: Tables, evidence: Any, ref: int) -> Signal:
    """Add a channel to an open case."""
    case = tables.totals[ref % CASES_KEPT]
    evidence["case"] = ref
    case["alive"] = evidence["last"]
    case["channels"] += 1
    add_totals(case, evidence)
    return Signal.JOINED if case["channels"] <= LISTED_CHANNELS else Signal.NONE


@inline
def _empty(pool: Any) -> None:
    pool["suspicion"] = 0
    for at in range(len(pool["members"])):
        pool["members"][at] = 0
