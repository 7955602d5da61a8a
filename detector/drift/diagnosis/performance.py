"""The forest against labels: analysts', or those that came with the queries."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from exfilwatch.detector.drift.diagnosis.result import Label, Performance
from exfilwatch.detector.drift.diagnosis.timeline import BINS, FIRST_FLAGGED, Timeline
from exfilwatch.detector.drift.diagnosis.window import Window
from exfilwatch.sensor.batch import BENIGN

_STRETCHES = 12  # of a window, for rolling performance
_STEPS_IN_STRETCH = 3  # a step is the distance from the end of one stretch to the next


def timeline_of(labels: Sequence[Label]) -> Timeline:
    """Analysts' labels, counted as if each were one labelled query."""
    ts, scores, is_exfil = np.array(labels, np.float64).reshape(-1, 3).T
    timeline = Timeline()
    timeline.count(ts, scores, is_exfil.astype(np.int8), np.ones(len(ts), bool))
    return timeline


def overall(timeline: Timeline) -> Performance | None:
    """Over the whole timeline, or None if nothing in it is labelled."""
    counts = timeline.labelled().sum(0)
    edges = timeline.edges
    return _measure(counts, edges[0], edges[-1]) if counts.any() else None


def rolling(timeline: Timeline) -> list[Performance]:
    """Twelve overlapping stretches, each about a quarter of the whole; none for one with no label."""
    counts = timeline.labelled()
    edges = timeline.edges
    step = max(math.ceil(len(counts) / _STRETCHES), 1)
    ends = reversed(range(len(counts), 0, -step))
    spans = [(max(end - step * _STEPS_IN_STRETCH, 0), end) for end in ends]
    return [
        _measure(counts[start:end].sum(0), edges[start], edges[end])
        for start, end in spans
        if counts[start:end].any()
    ]


def _measure(counts: NDArray[np.int64], start: float, end: float) -> Performance:
    benign, exfil = counts.sum(1).tolist()
    false, caught = counts[:, FIRST_FLAGGED:].sum(1).tolist()
    auc = None
    if benign and exfil:
        truth, score = np.divmod(np.arange(2 * BINS), BINS)
        auc = float(roc_auc_score(truth, score, sample_weight=counts.ravel()))
    precision = caught / (caught + false) if caught + false else None
    recall = caught / exfil if exfil else None
    return Performance(start, end, exfil, benign, precision, recall, auc)


def labels_in(window: Window) -> list[Label]:
    """One for each sampled channel whose queries came labelled, as an analyst would have given it."""
    uniform = window.by_channel.drawn()
    found = []
    for drawn, is_exfil in (
        (uniform.take(uniform.batch.label == BENIGN), False),
        (window.exfil.drawn(), True),
    ):
        _, first, channel = np.unique(drawn.rows["channel"], return_index=True, return_inverse=True)
        # An allow-listed query raises no case, whatever its score.
        scores = np.where(drawn.rows["is_evidence"] | is_exfil, drawn.rows["score"], 0)
        means = np.bincount(channel, scores) / np.bincount(channel)
        times = drawn.batch.ts[first].tolist()
        found += [Label(ts, mean, is_exfil) for ts, mean in zip(times, means.tolist(), strict=True)]
    return found
