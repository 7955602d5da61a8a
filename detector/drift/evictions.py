"""Channels that lost their evidence to make room, while a review or a new model could still have used it."""

import numpy as np

from exfilwatch.detector.drift.margin import candidates
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.detector.thresholds import THRESHOLDS

EVICTED = "channels evicted before their week was over"  # as a reason among the pipeline's counts


class Evictions:
    """Compares the table with its last look, so a channel that came and went between two is not counted."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._seen = candidates(pipeline.evidence, -np.inf)

    def count(self, now: float) -> None:
        store = self._pipeline.evidence
        since = now - THRESHOLDS.idle
        wanted = self._seen.where(self._seen.last >= since)
        evicted = int(np.count_nonzero(store.channels(wanted.slot).serial != wanted.serial))
        if evicted:
            self._pipeline.count({EVICTED: evicted})
        self._seen = candidates(store, since)
