"""The distances between two samples that neither SciPy nor scikit-learn has."""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.spatial import distance

Values = NDArray[np.floating]

_EMPTY_BIN = 1e-4  # the share that stands in for none, whose logarithm would be infinite


def psi(reference: Values, current: Values) -> float:
    """The population stability index of two sets of shares over the same bins."""
    before = np.maximum(reference, _EMPTY_BIN)
    after = np.maximum(current, _EMPTY_BIN)
    return float(((after - before) * np.log(after / before)).sum())


def mmd(reference: Values, current: Values) -> float:
    """The unbiased estimate of squared maximum mean discrepancy (Gretton et al., 2012), or 0 if negative.

    The kernel is exp(-d² / m), where m is the median squared distance between unequal points.
    """
    pairs = (
        distance.pdist(reference, "sqeuclidean"),
        distance.pdist(current, "sqeuclidean"),
        distance.cdist(reference, current, "sqeuclidean").ravel(),
    )
    apart = np.concatenate([squares[squares > 0] for squares in pairs])
    if not len(apart):
        return 0.0
    scale = np.median(apart)
    within_reference, within_current, between = (np.exp(-squares / scale).mean() for squares in pairs)
    return max(float(within_reference + within_current - 2 * between), 0.0)


def frechet(reference: Values, current: Values) -> float:
    """The squared Fréchet distance between Gaussians fitted to each sample."""
    before, after = (np.atleast_2d(np.cov(points, rowvar=False)) for points in (reference, current))
    # The trace of a product's square root, by eigenvalues, which also serves for singular matrices.
    shared = np.sqrt(np.maximum(linalg.eigvals(before @ after).real, 0)).sum()
    means = distance.sqeuclidean(reference.mean(0), current.mean(0))
    return max(float(means + np.trace(before) + np.trace(after) - 2 * shared), 0.0)
