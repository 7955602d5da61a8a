"""Many clients each send a little to one domain."""

from typing import Any

from exfilwatch.detector.evidence.tables import Tables, is_open
from exfilwatch.detector.rules.pools import NO_POOL, add_to_pool, is_full, join
from exfilwatch.detector.rules.signals import Signal
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.sensor.kernels.compile import inline


@inline
def judge(tables: Tables, evidence: Any, ts: float, suspicion: float, is_telling: bool) -> tuple[Signal, int]:
    """At a suspect name. Returns a signal, and the domain's pool.

    Once the domain is in a case, one name that `is_telling` puts another client in it too.
    """
    if not evidence["has_domain"]:
        return Signal.NONE, NO_POOL
    evidence["domain_part"] += suspicion
    slot = add_to_pool(tables, evidence["domain"], evidence["client"], ts, suspicion)
    pool = tables.pools[slot]
    if evidence["case"]:
        return Signal.NONE, slot
    is_part = is_full(pool) and evidence["domain_part"] >= THRESHOLDS.least_part
    if not is_open(tables.totals, pool["case"], ts):
        return Signal.DOMAIN_TIPPED if is_part else Signal.NONE, slot
    if is_part or is_telling or evidence["progress"] >= THRESHOLDS.joining_part:
        return join(tables, evidence, pool["case"]), slot
    return Signal.NONE, slot
