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

from exfilwatch.detector.drift.thresholds import DRIFT
from exfilwatch.detector.evidence.store import Channels, EvidenceStore
from exfilwatch.detector.thresholds import DAY, HOUR, THRESHOLDS

WINDOW = DAY
STEP = HOUR
WARM_UP = DRIFT.warm_up


class Reading(NamedTuple):
    ts: float
    density: float
    channels: int
    low: float | None  # the band; None while warming up
    high: float | None

    @property
    def is_outside(self) -> bool:
        return self.low is not None and self.high is not None and not self.low <= self.density <= self.high


def candidates(store: EvidenceStore, since: float) -> Channels:
    """The recent channels that could carry data, and are in no case.

    Behaviour that is allow-listed or labelled benign never becomes evidence, so it is left out too.
    """
    channels = store.channels()
    return channels.where(
        (channels.names >= THRESHOLDS.fewest_names) & (channels.last >= since) & (channels.case == 0)
    )


def in_margin(channels: Channels) -> NDArray[np.bool_]:
    is_often_suspect = channels.suspect_names >= DRIFT.suspect_share * channels.names
    return np.asarray((channels.margin_names >= THRESHOLDS.fewest_names) & is_often_suspect)


def census(store: EvidenceStore, now: float) -> tuple[int, int]:
    """How many of the last window's channels are in the margin, and how many there are."""
    channels = candidates(store, now - WINDOW)
    return int(np.count_nonzero(in_margin(channels))), len(channels.slot)


@dataclass
class Monitor:
    watched: float = 0  # seconds of traffic, counted in steps so that a gap isn't taken for warming up
    history: list[tuple[float, float]] = field(default_factory=list)  # `watched` and density
    carried_sigma: float = 0

    def read(self, ts: float, marginal: int, channels: int, learn: bool = True) -> Reading:
        """One step. Its density joins the reference only with `learn`, and if it is inside the band."""
        self.watched += STEP
        size = max(channels, 1)
        density = marginal / size
        reference = self._reference()
        reading = Reading(ts, density, channels, None, None)
        if self.watched >= WARM_UP and reference:
            mean = fmean(reference)
            floor = max(math.sqrt(mean * (1 - mean) / size), DRIFT.fewest_channels / size)
            reach = DRIFT.sigmas * max(pstdev(reference), floor, self.carried_sigma)
            reading = reading._replace(low=max(mean - reach, 0.0), high=mean + reach)
        if learn and self.watched >= WINDOW and not reading.is_outside:
            self.history = [past for past in self.history if self.watched - past[0] < DRIFT.reference]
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
