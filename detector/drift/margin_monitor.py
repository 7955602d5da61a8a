"""MD3 over channels: the share of the last day's new information that was sent in the margin.

Counting channels can't show one tunnel among thousands, so each weighs as much as it has sent.

A window is a whole day, so that the daily rhythm cancels, and it slides by the hour. The reference is
this site's own recent windows, those with no alarm and no overlap with the current one. A drift that is
slow enough would carry that reference along, so the weeks before bound the band as well.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from exfilwatch.detector.drift.margin import candidates, margin_of
from exfilwatch.detector.drift.thresholds import DRIFT
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.detector.thresholds import DAY, HOUR

__all__ = ["STEP", "WARM_UP", "WINDOW", "Census", "Monitor", "Reading", "candidates", "census"]

WINDOW = DAY
STEP = HOUR
WARM_UP = DRIFT.warm_up

Past = list[tuple[float, float]]  # `Monitor.watched` at each reading, and its density


class Census(NamedTuple):
    """Of the last window's channels."""

    margin_bits: float
    bits: float
    channels: int

    @property
    def density(self) -> float:
        return self.margin_bits / max(self.bits, 1)


class Reading(NamedTuple):
    ts: float
    density: float
    channels: int
    low: float | None  # the band; None while warming up
    high: float | None

    @property
    def is_outside(self) -> bool:
        return self.low is not None and self.high is not None and not self.low <= self.density <= self.high


def census(pipeline: Pipeline) -> Census:
    channels = candidates(pipeline.evidence, pipeline.now - WINDOW)
    margin = margin_of(pipeline.model, pipeline.evidence, channels)
    return Census(margin.bits_inside, float(margin.bits.sum()), len(channels.slot))


@dataclass
class Monitor:
    watched: float = 0  # seconds of traffic, counted in steps so that a gap isn't taken for warming up
    history: Past = field(default_factory=list)
    carried_sigma: float = 0
    slow_history: Past = field(default_factory=list)  # sparser, and kept longer
    former_lows: Past = field(default_factory=list)  # of the band, before each recalibration

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Monitor":
        """Release 0.1.0 counted channels, so its readings are no reference, and the band is learned again."""
        if "slow_history" not in fields:
            return cls(min(fields["watched"], WINDOW))
        return cls(**fields)

    def read(self, ts: float, census: Census, learn: bool = True) -> Reading:
        """One step. Its density joins the reference only with `learn`, and if it is inside the band."""
        self.watched += STEP
        reading = Reading(ts, census.density, census.channels, None, None)
        reference = self._older(self.history, WINDOW)
        if self.watched >= WARM_UP and reference:
            low, high = self._band(reference, census)
            slow = self._older(self.slow_history, DRIFT.reference)
            if len(slow) >= DRIFT.fewest_slow:  # a slow fall hides nothing, so only the top is held
                high = min(high, self._band(slow, census)[1])
            # What was taken as normal may have been a passing peak, and its end is no drift.
            lows = [former for _, former in self._younger(self.former_lows, DRIFT.reference)]
            reading = reading._replace(low=min(low, high, *lows), high=high)
        if learn and self.watched >= WINDOW and not reading.is_outside:
            self._learn(census.density)
        if self.history and self.watched - self.history[0][0] > WARM_UP:
            self.carried_sigma = 0
        return reading

    def recalibrate(self, census: Census) -> None:
        """Take this density as normal: after a swap, or a change that labels showed to be harmless."""
        reference = self._older(self.history, WINDOW)
        self.former_lows = self._younger(self.former_lows, DRIFT.reference)
        if reference:
            self.former_lows.append((self.watched, self._band(reference, census)[0]))
        self.carried_sigma = float(np.std(reference or [0.0]))
        self.history = [(self.watched - WINDOW, census.density)] if self.watched >= WINDOW else []
        self.slow_history = []

    def _band(self, reference: list[float], census: Census) -> tuple[float, float]:
        mean = float(np.mean(reference))
        floor = max(DRIFT.least_sigma, DRIFT.least_sigma_bits / max(census.bits, 1), self.carried_sigma)
        reach = DRIFT.sigmas * max(float(np.std(reference)), floor)
        return max(mean - DRIFT.fall_factor * reach, 0.0), min(mean + reach, 1.0)

    def _learn(self, density: float) -> None:
        self.history = self._younger(self.history, DRIFT.reference)
        self.history.append((self.watched, density))
        if self.watched // STEP % DRIFT.slow_step == 0:
            self.slow_history = self._younger(self.slow_history, DRIFT.slow_reference)
            self.slow_history.append((self.watched, density))

    def _older(self, past: Past, age: float) -> list[float]:
        return [density for watched, density in past if self.watched - watched >= age]

    def _younger(self, past: Past, age: float) -> Past:
        return [one for one in past if self.watched - one[0] < age]
