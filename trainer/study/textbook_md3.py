"""Margin density drift detection as published.

T. S. Sethi and M. Kantardzic, "On the reliable detection of concept drift from streaming unlabeled
data", Expert Systems with Applications 82, 2017. It suspects drift from unlabelled samples, and
confirms it on labelled ones. `monitor` applies the same test where DNS traffic has signal.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter
from sklearn.model_selection import KFold

from exfilwatch.detector.thresholds import FLAGGED, MARGIN

Scorer = Callable[[NDArray[Any]], NDArray[Any]]


class Reference(NamedTuple):
    size: int
    density: float
    density_sigma: float
    accuracy: float
    accuracy_sigma: float


def in_margin(scores: NDArray[Any]) -> NDArray[np.bool_]:
    return (scores >= MARGIN[0]) & (scores <= MARGIN[1])


def cross_validate(
    features: NDArray[Any],
    labels: NDArray[Any],
    fit: Callable[[NDArray[Any], NDArray[Any]], Scorer],
    folds: int = 5,
    seed: int = 0,
) -> Reference:
    """The mean and spread, over K folds, of margin density and accuracy."""
    measured = []
    for train, test in KFold(folds, shuffle=True, random_state=seed).split(features):
        scores = fit(features[train], labels[train])(features[test])
        measured.append([in_margin(scores).mean(), np.mean((scores >= FLAGGED) == labels[test])])
    (density, accuracy), (density_sigma, accuracy_sigma) = (
        np.mean(measured, 0).tolist(),
        np.std(measured, 0).tolist(),
    )
    return Reference(len(labels), density, density_sigma, accuracy, accuracy_sigma)


class MD3:
    """After `confirms`, start a new one from a reference on the labelled samples."""

    def __init__(self, reference: Reference, sensitivity: float = 2.0) -> None:
        self.reference, self.sensitivity = reference, sensitivity
        self.density = reference.density

    @property
    def band(self) -> tuple[float, float]:
        reach = self.sensitivity * self.reference.density_sigma
        return self.reference.density - reach, self.reference.density + reach

    def watch(self, scores: NDArray[Any]) -> int | None:
        """Take samples up to the first at which drift is suspected, and return its index."""
        if not len(scores):
            return None
        keep = (self.reference.size - 1) / self.reference.size
        densities = lfilter(
            [1 - keep], [1, -keep], in_margin(scores).astype(float), zi=[keep * self.density]
        )[0]
        outside = np.abs(densities - self.reference.density) > self.sensitivity * self.reference.density_sigma
        first = int(outside.argmax()) if outside.any() else None
        self.density = float(densities[-1 if first is None else first])
        return first

    def confirms(self, scores: NDArray[Any], labels: NDArray[Any]) -> bool:
        fall = self.reference.accuracy - np.mean((scores >= FLAGGED) == labels)
        return bool(fall > self.sensitivity * self.reference.accuracy_sigma)
