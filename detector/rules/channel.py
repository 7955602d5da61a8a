"""One client sends enough suspect names to one domain."""

from typing import Any

from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.sensor.kernels.compile import inline


@inline
def tips(evidence: Any) -> bool:
    has_names = evidence["flagged_names"] >= THRESHOLDS.fewest_names
    return bool(has_names and evidence["suspicion"] >= THRESHOLDS.channel_suspicion)


@inline
def may_be_part(evidence: Any) -> bool:
    """Whether it has enough to be part of a case that other channels make with it."""
    return bool(evidence["flagged_names"] >= 1 or evidence["suspect_names"] >= 2)
