"""Labels that disagree with the rest. They are set aside, and put back to the analyst to check.

A model can't judge a label, since a true miss surprises it just as a wrong label does. So each label
that the model disagrees with is held against the channels that look like it.

    outvoted      more of them have the other label; exfil wins a tie
    ordinary      it says exfil, but many unlabelled domains at this site get such names
    unsupported   it says exfil, but the channel is not flagged and too little bears the label out

Three exfil labels bear each other out. Two do if their channels sent much. One does if its channel sent
much and is in the margin.

A label that the current model was fitted on, or that an analyst gave twice, is not doubted.
"""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.drift.likeness import distances
from exfilwatch.detector.drift.margin import LATEST, data_bits, dissent
from exfilwatch.detector.drift.thresholds import DRIFT
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.thresholds import FLAGGED, SUSPECT
from exfilwatch.trainer.loop.gate import Recent
from exfilwatch.trainer.loop.lessons import Lesson, are_exfil, mistaken
from exfilwatch.trainer.loop.thresholds import LEARNING


def doubted(lessons: Sequence[Lesson], first: Model, recent: Recent, trusted: Collection[int]) -> set[int]:
    """The ids of labels of which every channel is in doubt. `first` has learned no label, right or wrong."""
    points = np.array([lesson.point for lesson in lessons])
    labels = np.array([lesson.label for lesson in lessons])
    is_exfil = are_exfil(lessons)
    bits = np.array([data_bits(lesson.evidence.samples[-1:])[0] for lesson in lessons])

    def is_doubted(lesson: Lesson) -> bool:
        is_alike = distances(points, lesson.point) < 1
        for_exfil = len(np.unique(labels[is_alike & is_exfil]))
        for_benign = len(np.unique(labels[is_alike & ~is_exfil]))
        if not lesson.is_exfil:
            return for_exfil >= for_benign and _is_disputed(first, lesson)
        if for_benign > for_exfil:
            return True
        if _is_ordinary(lesson.point, recent, for_exfil):
            return True
        if for_exfil >= LEARNING.sure_labels or _score(first, lesson) >= FLAGGED:
            return False
        if bits[is_alike & is_exfil].sum() < LEARNING.sure_bits:
            return True
        return for_exfil == 1 and not _is_disputed(first, lesson)

    wrong = set(mistaken(first, lessons))
    # The model agrees with a tunnel that it misses being called benign, so benign labels are all looked at.
    suspects = [one for one in lessons if one.label not in trusted and (one in wrong or not one.is_exfil)]
    in_doubt = set(filter(is_doubted, suspects))
    return {one.label for one in in_doubt} - {one.label for one in lessons if one not in in_doubt}


def _is_disputed(model: Model, lesson: Lesson) -> bool:
    """Whether the channel is in this model's margin, or above it."""
    if _score(model, lesson) >= SUSPECT:
        return True
    return bool(dissent(model, lesson.evidence.features[None, -LATEST:])[0] >= DRIFT.member_score)


def _score(model: Model, lesson: Lesson) -> float:
    return float(model.forest.score(lesson.evidence.features).mean())


def _is_ordinary(point: NDArray[np.float64], recent: Recent, labels: int) -> bool:
    """Each label that agrees allows for as many more unlabelled tunnels."""
    alike = np.flatnonzero(distances(recent.points, point) < 1)
    domains = len({recent.channels[at].subject for at in alike.tolist()})
    return domains > labels * max(LEARNING.most_lookalikes, LEARNING.lookalike_share * len(recent.channels))
