"""When two channels look alike, so that one label tells about both."""

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.features import registry as c

# Two channels are alike when each of these differs by less than its step, on a log scale.
_STEPS = {
    c.LENGTH: 0.3,
    c.SUBDOMAINS: 0.2,
    c.DIGIT_SHARE: 0.1,
    c.VOWEL_SHARE: 0.07,
    c.SYMBOL_SHARE: 0.04,
    c.BITS_PER_CHAR: 0.1,
    c.DISTINCT_SHARE: 0.15,
    c.OWN_SHARE: 0.2,
}


def looks(features: NDArray[np.float32]) -> NDArray[np.float64]:
    """A channel's samples as one point."""
    return np.asarray(points_of(features).mean(0))


def points_of(features: NDArray[np.float32]) -> NDArray[np.float64]:
    """Each row as a point."""
    return np.asarray(np.log1p(features[:, list(_STEPS)]) / list(_STEPS.values()))


def distances(points: NDArray[np.float64], point: NDArray[np.float64]) -> NDArray[np.float64]:
    """From each of many points to one. Under 1, two channels are alike."""
    return np.asarray(np.abs(points - point).max(axis=-1))


def are_alike(one: NDArray[np.float64], other: NDArray[np.float64]) -> bool:
    return bool(distances(one, other) < 1)
