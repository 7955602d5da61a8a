"""One client spreads names of one shape over many domains."""

from typing import Any

from exfilwatch.detector.evidence.tables import Tables
from exfilwatch.detector.rules.pools import add_to_pool, leave_idle_case, tip_or_join
from exfilwatch.detector.rules.signals import Signal
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.sensor.kernels.compile import inline
from exfilwatch.sensor.kernels.hashing import mix


@inline
def judge(
    tables: Tables, evidence: Any, ts: float, shape: int, suspicion: float, is_forwarder: bool
) -> tuple[Signal, int]:
    """At a suspect name. Returns a signal, and the pool of the client and the shape."""
    key = mix(evidence["client"], shape)
    if is_forwarder:  # a later rotation is as likely another host's
        leave_idle_case(tables, key, ts)
    evidence["rotation_part"] += suspicion
    slot = add_to_pool(tables, key, evidence["domain"], ts, suspicion)
    if evidence["rotation_part"] < THRESHOLDS.least_part:
        return Signal.NONE, slot
    return tip_or_join(tables, evidence, slot, ts, Signal.ROTATION_TIPPED), slot
