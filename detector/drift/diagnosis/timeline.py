"""Counts of queries by time, label and score, in buckets that widen so that their number is bounded."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.pipeline import Scored
from exfilwatch.detector.thresholds import FLAGGED, MARGIN
from exfilwatch.sensor.batch import UNLABELLED

BINS = 100  # of scores
FIRST_FLAGGED = round(FLAGGED * BINS)
IN_MARGIN = slice(round(MARGIN[0] * BINS), round(MARGIN[1] * BINS))
MOST_BUCKETS = 200

_SHAPE = (3, 2, BINS)  # unlabelled, benign or exfil; whether it is evidence; score
# Seconds. Each divides the next, so buckets merge whole; after the last they double.
_WIDTHS = (1, 5, 10, 30, 60, 300, 600, 1800, 3600, 10_800, 21_600, 86_400)


@dataclass
class Timeline:
    width: int = 1  # seconds
    first: int = 0  # the first bucket starts at first * width
    counts: NDArray[np.int64] = field(default_factory=lambda: np.zeros((0, *_SHAPE), np.int64))

    def add(self, scored: Scored, weights: NDArray[np.int64] | int = 1) -> None:
        self.count(scored.batch.ts, scored.scores, scored.batch.label, scored.evidence != 0, weights)

    def count(
        self,
        ts: NDArray[np.float64],
        scores: NDArray[np.floating],
        labels: NDArray[np.int8],
        is_evidence: NDArray[np.bool_],
        weights: NDArray[np.int64] | int = 1,
    ) -> None:
        if not len(ts):
            return
        self._cover(math.floor(ts.min()), math.floor(ts.max()))
        bucket = ts.astype(np.int64) // self.width - self.first
        bins = np.minimum((scores * BINS).astype(np.int64), BINS - 1)
        cells = np.ravel_multi_index((bucket, labels - UNLABELLED, is_evidence, bins), self.counts.shape)
        np.add.at(self.counts.reshape(-1), cells, weights)

    @property
    def edges(self) -> list[float]:
        return [float((self.first + at) * self.width) for at in range(len(self.counts) + 1)]

    def queries(self) -> NDArray[np.int64]:
        return np.asarray(self.counts.sum((1, 2, 3)))

    def flagged(self) -> NDArray[np.int64]:
        """Without copies, allow-listed queries and behaviour labelled benign; likewise `in_margin`."""
        return np.asarray(self.counts[:, :, 1, FIRST_FLAGGED:].sum((1, 2)))

    def in_margin(self) -> NDArray[np.int64]:
        return np.asarray(self.counts[:, :, 1, IN_MARGIN].sum((1, 2)))

    def by_score(self, bins: int) -> NDArray[np.int64]:
        return np.asarray(self.counts.sum((0, 1, 2)).reshape(bins, -1).sum(1))

    def labelled(self) -> NDArray[np.int64]:
        """By bucket, benign or exfil, and score."""
        return np.asarray(self.counts[:, 1:].sum(2))

    def _cover(self, earliest: int, latest: int) -> None:
        starts = (self.first + np.arange(len(self.counts))) * self.width
        if len(starts):
            if starts[0] <= earliest and latest < starts[-1] + self.width:
                return
            earliest = min(earliest, int(starts[0]))
            latest = max(latest, int(starts[-1]))
        while latest // self.width - earliest // self.width >= MOST_BUCKETS:
            self.width = next((width for width in _WIDTHS if width > self.width), 2 * self.width)
        self.first = earliest // self.width
        counts = np.zeros((latest // self.width - self.first + 1, *_SHAPE), np.int64)
        for start, bucket in zip(starts.tolist(), self.counts, strict=True):
            counts[start // self.width - self.first] += bucket
        self.counts = counts
