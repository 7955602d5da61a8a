"""Suspicion: a fading sum over distinct names. A high score adds to it, and a low one takes a little."""

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.model.shapes import bytes_carried
from exfilwatch.detector.thresholds import FLAGGED, THRESHOLDS
from exfilwatch.sensor.features import registry as c
from exfilwatch.sensor.kernels.compile import inline

_BROWSER_TYPES = (0, 1, 28, 65)  # unknown, A, AAAA and HTTPS


@inline
def suspicion_of(score: float, row: NDArray[np.float32], qtype: int, is_known: bool) -> float:
    """What one distinct name adds: the more, the surer the forest is and the more the name can carry."""
    if is_known:
        lead = (score - THRESHOLDS.known_shape_score) / (1 - THRESHOLDS.known_shape_score)
        return max(lead, -THRESHOLDS.most_relief) * THRESHOLDS.known_shape_weight
    lead = (score - FLAGGED) / (1 - FLAGGED)
    if lead <= 0:
        return max(lead, -THRESHOLDS.most_relief)
    size = max(float(row[c.FRESH_BITS] + row[c.BITS]) / THRESHOLDS.usual_bits, THRESHOLDS.least_size)
    is_digest = qtype in _BROWSER_TYPES and bytes_carried(row) <= THRESHOLDS.digest_bytes
    return lead**3 * min(size, 1.0 if is_digest else THRESHOLDS.most_size)
