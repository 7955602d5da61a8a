"""One client sends enough to one domain, or fetches enough from it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.model.shapes import bytes_carried
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.sensor.features import context, world
from exfilwatch.sensor.features import registry as c
from exfilwatch.sensor.kernels.compile import inline


@inline
def within_capacity(suspicion: float, row: NDArray[np.float32]) -> float:
    """However odd it is, a short name holds no secret: mail servers probe for wildcards with such names."""
    return min(suspicion, max(bytes_carried(row) / THRESHOLDS.secret_bytes, THRESHOLDS.short_name_part))


@inline
def download_suspicion(row: NDArray[np.float32], answer_bytes: int) -> float:
    """What the answer to a distinct name adds. Mail's keys are large, and count as from a famous domain."""
    if row[c.RECORD_KIND] < context.TEXT:
        return 0.0
    renown = world.FAMOUS if row[c.SERVICE_LABEL] or row[c.LOCAL] else int(row[c.RENOWN])
    return answer_bytes / THRESHOLDS.download_bytes[renown]


@inline
def tips(evidence: Any) -> bool:
    return bool(evidence["progress"] >= 1)
