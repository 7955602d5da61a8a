"""Comparing two windows. This takes seconds: never call it where queries are being scored."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from exfilwatch.detector.drift.diagnosis import movers, performance, quality
from exfilwatch.detector.drift.diagnosis.embedding import Names, compare_names
from exfilwatch.detector.drift.diagnosis.findings import Measured, findings, flags_moved, sentence
from exfilwatch.detector.drift.diagnosis.result import Diagnosis, Label, Shift, Traffic
from exfilwatch.detector.drift.diagnosis.sample import Drawn
from exfilwatch.detector.drift.diagnosis.shifts import Separation, separate, shifts
from exfilwatch.detector.drift.diagnosis.thresholds import THRESHOLDS
from exfilwatch.detector.drift.diagnosis.window import Window
from exfilwatch.detector.formatting import duration
from exfilwatch.detector.thresholds import DAY, FLAGGED
from exfilwatch.sensor.batch import EXFIL, UNLABELLED
from exfilwatch.sensor.features.registry import WIDTH

_FEWEST_ROWS = 2  # sampled queries of each window, without which no statistic is defined
_CONFIDENCE_BINS = 20  # bars in the histogram of scores


def diagnose(
    reference: Window, current: Window, labels: Iterable[tuple[float, float, bool]] = ()
) -> Diagnosis:
    """Measure how the current window differs from the reference, and say what kind of drift that is.

    `labels` are analysts' (time, score, is_exfil), one a channel. Labels from the start of the
    current window on are compared with all earlier ones. Without any, the labels that came with
    the queries are used.
    """
    given = [Label(*row) for row in labels]
    earlier = [label for label in given if label.ts < current.start]
    later = [label for label in given if label.ts >= current.start]
    before = reference.by_channel.drawn().balanced()
    after = current.by_channel.drawn().balanced()
    separation = Separation(0.0, np.zeros(WIDTH), np.zeros(len(after.rows)))
    names = Names({}, [], [])
    features: list[Shift] = []
    if min(len(before.rows), len(after.rows)) >= _FEWEST_ROWS:
        with threadpool_limits(1):  # the other cores are scoring
            separation = separate(before, after)
            names = compare_names(reference, current)
        features = shifts(before, after, separation.shares)
    old_traffic = _traffic(reference, earlier)
    new_traffic = _traffic(current, later)
    unlike = separation.unlike
    if separation.score < THRESHOLDS.drift_score:
        # A classifier that is no better than chance is still sure of some rows, and would blame their hosts.
        unlike = np.zeros_like(unlike)
    measured = Measured(
        reference=old_traffic,
        current=new_traffic,
        score=separation.score,
        benign_features=_without_exfil(before, after, features, flags_moved(old_traffic, new_traffic)),
        domains=movers.domains(reference, current, unlike),
        earlier_labels=earlier if given else performance.labels_in(reference),
        labels=later if given else performance.labels_in(current),
    )
    found = findings(measured)
    return Diagnosis(
        found,
        sentence(found, measured),
        separation.score,
        features,
        names.distances,
        names.clusters,
        names.map,
        measured.domains,
        movers.hosts(reference, current, unlike),
        old_traffic,
        new_traffic,
    )


def diagnose_slowly(
    slow: Window | None, reference: Window, current: Window, labels: Sequence[tuple[float, float, bool]] = ()
) -> Diagnosis:
    """`diagnose`; but if that finds nothing, any drift since the older window `slow`."""
    found = diagnose(reference, current, labels)
    if found.kind or slow is None:
        return found
    since = diagnose(slow, current, labels)
    if not since.kind or since.is_data_quality:
        return found
    age = duration(round((current.end - slow.end) / DAY) * DAY)
    sentence = f"{since.sentence} This is against {age} earlier; the day before is much like this one."
    return replace(since, sentence=sentence, is_slow=True)


def _without_exfil(before: Drawn, after: Drawn, features: list[Shift], by_flags: bool) -> list[Shift]:
    """The shifts of the other queries. More exfiltration moves the features too, but is label drift.

    With `by_flags`, a channel with a flagged query that has no label is taken for exfiltration.
    """

    def rest(drawn: Drawn) -> Drawn:
        is_flagged = (drawn.batch.label == UNLABELLED) & (drawn.rows["score"] >= FLAGGED)
        is_suspect = np.isin(drawn.rows["channel"], drawn.rows["channel"][is_flagged & by_flags])
        return drawn.take((drawn.batch.label != EXFIL) & ~is_suspect)

    size = len(before.rows) + len(after.rows)
    before = rest(before)
    after = rest(after)
    if len(before.rows) + len(after.rows) == size:
        return features
    if min(len(before.rows), len(after.rows)) < _FEWEST_ROWS:
        return []
    return shifts(before, after, np.zeros(WIDTH))


def _traffic(window: Window, labels: list[Label]) -> Traffic:
    timeline = window.timeline
    queries = max(window.queries, 1)
    judged = performance.timeline_of(labels) if labels else timeline
    benign, exfil = timeline.labelled().sum((0, 2)).tolist()
    return Traffic(
        start=window.start if math.isfinite(window.start) else None,
        end=window.end if math.isfinite(window.end) else None,
        history=window.history,
        queries=window.queries,
        channels=window.by_channel.drawn().channels,
        flagged_share=int(timeline.flagged().sum()) / queries,
        margin_share=int(timeline.in_margin().sum()) / queries,
        exfil_share=exfil / (benign + exfil) if benign + exfil else None,
        silence_seconds=window.silence,
        faults=quality.shares(window.faults, window.queries),
        confidence=timeline.by_score(_CONFIDENCE_BINS).tolist(),
        edges=timeline.edges,
        counts=timeline.queries().tolist(),
        flagged=timeline.flagged().tolist(),
        in_margin=timeline.in_margin().tolist(),
        performance=performance.overall(judged),
        rolling=performance.rolling(judged),
    )
