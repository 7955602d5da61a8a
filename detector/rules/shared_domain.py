"""Many clients each send a little to one domain."""

from typing import Any

from exfilwatch.detector.evidence.queries import Queries
from exfilwatch.detector.evidence.tables import Tables, is_open
from exfilwatch.detector.rules import channel
from exfilwatch.detector.rules.pools import NO_POOL, add_to_pool, is_full, join
from exfilwatch.detector.rules.signals import Signal
from exfilwatch.detector.thresholds import SUSPECT, THRESHOLDS
from exfilwatch.sensor.kernels.compile import inline


@inline
def add(queries: Queries, at: int, tables: Tables, evidence: Any, suspicion: float) -> int:
    """Returns the domain's pool, or NO_POOL."""
    if not evidence["has_domain"]:
        return NO_POOL
    fact = queries.facts[at]
    return add_to_pool(tables, fact["domain"], fact["client"], queries.ts[at], queries.scores[at], suspicion)


@inline
def judge(
    queries: Queries, at: int, tables: Tables, evidence: Any, slot: int, is_little_used: bool
) -> Signal:
    """Of a channel that is in no case."""
    if slot == NO_POOL or queries.scores[at] < SUSPECT:
        return Signal.NONE
    pool = tables.pools[slot]
    is_part = is_little_used and channel.may_be_part(evidence)
    if is_open(tables.totals, pool["case"], queries.ts[at]) and (is_part or channel.tips(evidence)):
        return join(tables, evidence, pool["case"])
    if is_part and is_full(pool, THRESHOLDS.domain_suspicion):
        return Signal.DOMAIN_TIPPED
    return Signal.NONE
