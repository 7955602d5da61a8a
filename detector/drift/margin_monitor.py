"""MD3 over channels: the share of the last day's channels that lie in the forest's margin.

A window is a whole day, so that the daily rhythm cancels, and it slides by the hour. The reference
is this site's own recent windows, those with no alarm and no overlap with the current one.
"""

import math
from dataclasses import dataclass, field
from statistics import fmean, pstdev
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.detector.rules.dispatch import FEWEST_NAMES

WINDOW = 86_400.0
STEP = 3600.0
WARM_UP = 3 * WINDOW  # a day to fill the first window, and two of reference
_REFERENCE = 14 * WINDOW
_SENSITIVITY = 3.0  # the paper's 2 is for one test; this one is made 24 times a day
_FEWEST_CHANNELS = 1.5  # the floor under sigma, so that a channel or two is never an alarm
_SUSPECT_SHARE = 0.25


class Reading(NamedTuple):
    ts: float
    density: float
    channels: int
    low: float | None  # the band; None while warming up
    high: float | None

    @property
    def is_outside(self) -> bool:
        return self.low is not None and self.high is not None and not self.low <= self.density <= self.high


def candidates(pipeline: Pipeline, since: float) -> NDArray[np.bool_]:
    """For each slot of the evidence: a recent channel that could carry data, and is in no case.

    Behaviour that is allow-listed or labelled benign never becomes evidence, so it is left out too.
    """
    evidence = pipeline.tables.evidence
    return np.asarray((evidence["names"] >= FEWEST_NAMES) & (evidence["last"] >= since) & ~pipeline.in_case())


def in_margin(pipeline: Pipeline) -> NDArray[np.bool_]:
    evidence = pipeline.tables.evidence
    often = evidence["suspect_names"] >= _SUSPECT_SHARE * evidence["names"]
    return np.asarray((evidence["margin_names"] >= FEWEST_NAMES) & often)


def census(pipeline: Pipeline) -> tuple[int, int]:
    """How many of the last window's channels are in the margin, and how many there are."""
    counted = candidates(pipeline, pipeline.now - WINDOW)
    return int(np.count_nonzero(counted & in_margin(pipeline))), int(np.count_nonzero(counted))


@dataclass
class Monitor:
    watched: float = 0  # seconds of traffic, counted in steps so that a gap isn't taken for warming up
    history: list[tuple[float, float]] = field(default_factory=list)  # `watched` and density
    carried_sigma: float = 0

    def read(self, ts: float, marginal: int, channels: int, learn: bool = True) -> Reading:
        """One step. Its density joins the reference only with `learn`, and if it is inside the band."""
        self.watched += STEP
        density, reference = marginal / max(channels, 1), self._reference()
        reading = Reading(ts, density, channels, None, None)
        if self.watched >= WARM_UP and reference:
            mean, size = fmean(reference), max(channels, 1)
            floor = max(math.sqrt(mean * (1 - mean) / size), _FEWEST_CHANNELS / size)
            reach = _SENSITIVITY * max(pstdev(reference), floor, self.carried_sigma)
            reading = reading._replace(low=max(mean - reach, 0.0), high=mean + reach)
        if learn and self.watched >= WINDOW and not reading.is_outside:
            self.history = [past for past in self.history if self.watched - past[0] < _REFERENCE]
            self.history.append((self.watched, density))
        if self.history and self.watched - self.history[0][0] > WARM_UP:
            self.carried_sigma = 0
        return reading

    def recalibrate(self, marginal: int, channels: int) -> None:
        """Take this density as normal: after a swap, or a change that labels showed to be harmless."""
        self.carried_sigma = pstdev(self._reference() or [0.0])
        self.history = (
            [(self.watched - WINDOW, marginal / max(channels, 1))] if self.watched >= WINDOW else []
        )

    def _reference(self) -> list[float]:
        return [density for watched, density in self.history if self.watched - watched >= WINDOW]
