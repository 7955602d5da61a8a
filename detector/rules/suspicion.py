"""Suspicion: a fading sum over distinct names, to which a high score adds and a low one takes away
a little. Each channel has its own, and pools gather it across channels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.evidence.tables import Tables
from exfilwatch.detector.model.file import FLAGGED, MARGIN
from exfilwatch.detector.model.shapes import bytes_carried
from exfilwatch.sensor.features import registry as c
from exfilwatch.sensor.features.history import fade
from exfilwatch.sensor.kernels.compile import inline
from exfilwatch.sensor.kernels.lru_index import NEVER, TOP_LEVEL, claim, find, to_ticks, touch

CHANNEL_MEMORY, POOL_MEMORY = 2 * 86_400.0, 12 * 3600.0

_USUAL_BITS, _LEAST_SIZE, _MOST_SIZE = 300, 0.35, 3.0
# Web pages name a few hosts at a time that hold a SHA-256 and a tag, so such a size adds nothing.
_DIGEST_BYTES = 44
_BROWSER_TYPES = (0, 1, 28, 65)  # unknown, A, AAAA and HTTPS
_FAMILIAR_SCORE, _FAMILIAR_WEIGHT = 0.85, 0.2
_MOST_RELIEF = 0.1  # that one ordinary name gives, so that padding a tunnel with them doesn't pay
_POOLED_RELIEF = 0.05  # the same, in a client's pool
_POOLED_MARGIN = 0.4  # what a name in the margin adds to its client's pool
_PURE = 0.6  # the share of a channel's names that must be suspect for that
_SAME_MEMBER = 0.1  # the weight in a pool of a name from the same channel as the one before


@inline
def suspicion_of(score: float, row: NDArray[np.float32], qtype: int, familiar: bool) -> float:
    """What one distinct name adds: the more, the surer the forest is and the more the name can carry."""
    if familiar:
        return max((score - _FAMILIAR_SCORE) / (1 - _FAMILIAR_SCORE), -_MOST_RELIEF) * _FAMILIAR_WEIGHT
    lead = (score - FLAGGED) / (1 - FLAGGED)
    most = 1.0 if qtype in _BROWSER_TYPES and bytes_carried(row) <= _DIGEST_BYTES else _MOST_SIZE
    size = min(max(float(row[c.FRESH_BITS] + row[c.BITS]) / _USUAL_BITS, _LEAST_SIZE), most)
    return lead**3 * size if lead > 0 else max(lead, -_MOST_RELIEF)


@inline
def pooled(added: float, score: float, evidence: Any) -> float:
    """Rotation keeps each channel short and its scores middling, so a name that is merely suspect
    counts too, when the client comes back with it to a domain that has had little else."""
    if score < MARGIN[0]:
        return -_POOLED_RELIEF
    returns = evidence["suspect_names"] >= 2 and evidence["suspect_names"] >= _PURE * evidence["names"]
    return max(added, 0.0) + bool(returns) * score * _POOLED_MARGIN


@inline
def add_to_pool(tables: Tables, key: int, member: int, ts: float, score: float, suspicion: float) -> int:
    """Add to a pool, which only a suspect name can start. Return its slot, or -1."""
    if score < MARGIN[0] and find(tables.pool_index, key, 0)[0] < 0:
        return -1
    slot = open_pool(tables, key, ts)
    pool, members = tables.pools[slot], tables.pools[slot]["members"]
    if member | 1 == members[0]:  # a run in one channel is that channel's own matter
        suspicion = min(suspicion, suspicion * _SAME_MEMBER)
    pool["suspicion"] = max(pool["suspicion"] * fade(ts - pool["last"], POOL_MEMORY) + suspicion, 0.0)
    if ts - pool["last"] > 2 * POOL_MEMORY:
        members[0] = members[1] = members[2] = pool["suspicion"] = 0
    pool["last"] = ts
    if score >= MARGIN[0] and member | 1 != members[0] and member | 1 != members[1]:
        members[0], members[1], members[2] = member | 1, members[0], members[1]
    return slot


@inline
def open_pool(tables: Tables, key: int, ts: float) -> int:
    slot, age = claim(tables.pool_index, key, to_ticks(ts))
    pool = tables.pools[slot]
    if age == NEVER:
        pool["last"], pool["suspicion"], pool["case"] = ts, 0, 0
        pool["members"][0] = pool["members"][1] = pool["members"][2] = 0
    touch(tables.pool_index, slot, to_ticks(ts), TOP_LEVEL if pool["case"] else int(pool["suspicion"] * 2))
    return slot
