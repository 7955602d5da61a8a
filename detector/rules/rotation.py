"""One client spreads names of one shape over many domains that have little other use."""

from typing import Any

from exfilwatch.detector.evidence.queries import Queries
from exfilwatch.detector.evidence.tables import Tables, is_open
from exfilwatch.detector.model.shapes import SHAPES, shape
from exfilwatch.detector.rules import channel
from exfilwatch.detector.rules.pools import NO_POOL, add_to_pool, find_pool, is_full, join, open_pool
from exfilwatch.detector.rules.signals import Signal
from exfilwatch.detector.thresholds import SUSPECT, THRESHOLDS
from exfilwatch.sensor.kernels.compile import inline
from exfilwatch.sensor.kernels.hashing import mix

# In place of a shape, for the pool that only names a client's rotation. Some of its domains may get
# names of another shape, and too few of them to tip alone.
_ANY_SHAPE = SHAPES


@inline
def add(queries: Queries, at: int, tables: Tables, evidence: Any, suspicion: float) -> int:
    """Returns the pool of the client and the name's shape, or NO_POOL."""
    fact = queries.facts[at]
    score = queries.scores[at]
    key = mix(fact["client"], shape(queries.features[at]))
    return add_to_pool(tables, key, fact["domain"], queries.ts[at], score, _share(suspicion, score, evidence))


@inline
def _share(suspicion: float, score: float, evidence: Any) -> float:
    """Rotation keeps each channel short and its scores middling, so a name that is merely suspect
    counts too, when the client comes back with it to a domain that has had little else."""
    if score < SUSPECT:
        return -THRESHOLDS.rotation_relief
    suspect = evidence["suspect_names"]
    if suspect >= 2 and suspect >= THRESHOLDS.pure_share * evidence["names"]:
        return max(suspicion, 0.0) + score * THRESHOLDS.rotation_margin_weight
    return max(suspicion, 0.0)


@inline
def judge(queries: Queries, at: int, tables: Tables, evidence: Any, slot: int) -> Signal:
    ts = queries.ts[at]
    any_shape = mix(queries.facts[at]["client"], _ANY_SHAPE)
    is_part = queries.scores[at] >= SUSPECT and channel.may_be_part(evidence)
    if is_part and is_full(tables.pools[slot], THRESHOLDS.rotation_suspicion):
        ref = tables.pools[slot]["case"]
        if not is_open(tables.totals, ref, ts) or (evidence["case"] and evidence["case"] != ref):
            return Signal.ROTATION_TIPPED
        tables.pools[open_pool(tables, any_shape, ts)]["case"] = ref
        if not evidence["case"]:
            return join(tables, evidence, ref)
    if not evidence["case"] and evidence["flagged_names"] >= THRESHOLDS.fewest_names:
        rotation = find_pool(tables, any_shape)
        if rotation != NO_POOL and is_open(tables.totals, tables.pools[rotation]["case"], ts):
            return join(tables, evidence, tables.pools[rotation]["case"])
    return Signal.NONE
