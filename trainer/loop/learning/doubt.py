"""Labels that disagree with the rest. They are set aside, and put back to the analyst to check.

A model can't judge a label, since a true miss surprises it just as a wrong label does. So a miss is held
against its peers: the labelled channels that look like it and have sent about as much. It is doubted if

    outvoted      more of its peers are labelled benign than exfil
    ordinary      many unlabelled hosts and domains at this site look like it, and have sent little
    unsupported   too little bears it out

One label is enough for a channel that sent much and is in the margin. Outside the margin it takes two,
and for channels that sent little, four; and these must be twice as many as the benign ones.

A benign label is doubted if it is outvoted by exfil labels that are not; exfil wins a tie. A label that the
current model was fitted on as exfil, or that an analyst gave twice, is never doubted.
"""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.drift.likeness import distances
from exfilwatch.detector.drift.margin import LATEST, dissent
from exfilwatch.detector.drift.thresholds import DRIFT
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.thresholds import FLAGGED, SUSPECT
from exfilwatch.trainer.loop.learning.gate import Recent
from exfilwatch.trainer.loop.learning.lessons import Lesson, are_exfil, mistaken, sent_by
from exfilwatch.trainer.loop.learning.thresholds import LEARNING


def doubted(lessons: Sequence[Lesson], first: Model, recent: Recent, trusted: Collection[int]) -> set[int]:
    """The ids of labels of which every channel is in doubt. `first` has learned no label, right or wrong."""
    untrusted = [lesson for lesson in lessons if lesson.label not in trusted]
    misses = mistaken(first, [lesson for lesson in untrusted if lesson.is_exfil])
    jury = _Jury(lessons, first)
    in_doubt = {miss for miss in misses if jury.doubts_miss(miss, recent)}
    jury = _Jury([lesson for lesson in lessons if lesson not in in_doubt], first)
    in_doubt |= {lesson for lesson in untrusted if not lesson.is_exfil and jury.doubts_benign(lesson)}
    return {one.label for one in in_doubt} - {one.label for one in lessons if one not in in_doubt}


class _Jury:
    def __init__(self, lessons: Sequence[Lesson], model: Model) -> None:
        self._model = model
        self._points = np.array([lesson.point for lesson in lessons])
        self._bits = np.array([sent_by(lesson.evidence) for lesson in lessons])
        self._labels = np.array([lesson.label for lesson in lessons])
        self._is_exfil = are_exfil(lessons)

    def doubts_miss(self, miss: Lesson, recent: Recent) -> bool:
        peers = self._peers(miss, reach=1)
        for_exfil, for_benign = self._votes(peers)
        if for_benign > for_exfil or _spread(miss, recent) > LEARNING.most_lookalikes + for_exfil:
            return True
        if self._score(miss) >= FLAGGED:
            return False
        has_sent_much = self._bits[peers & self._is_exfil].max() >= LEARNING.sure_bits
        if has_sent_much and self._is_disputed(miss):
            return False
        needed = LEARNING.fewest_labels if has_sent_much else LEARNING.sure_labels
        return for_exfil < max(needed, LEARNING.clear_majority * for_benign)

    def doubts_benign(self, lesson: Lesson) -> bool:
        """In the margin it may be a tunnel's variant, so its peers are sought further off as well."""
        if not np.any(self._peers(lesson, LEARNING.near) & self._is_exfil):
            return False
        reaches = (1, LEARNING.near) if self._is_disputed(lesson) else (1,)
        votes = (self._votes(self._peers(lesson, reach)) for reach in reaches)
        return any(for_exfil >= for_benign for for_exfil, for_benign in votes)

    def _peers(self, lesson: Lesson, reach: float) -> NDArray[np.bool_]:
        is_as_busy = np.abs(np.log(self._bits / sent_by(lesson.evidence))) < np.log(LEARNING.peer_factor)
        return np.asarray(is_as_busy & (distances(self._points, lesson.point) < reach))

    def _votes(self, peers: NDArray[np.bool_]) -> tuple[int, int]:
        """Labels for exfil and for benign. A case of many channels is still one analyst's one opinion."""
        for_exfil = np.unique(self._labels[peers & self._is_exfil])
        for_benign = np.unique(self._labels[peers & ~self._is_exfil])
        return len(for_exfil), len(for_benign)

    def _score(self, lesson: Lesson) -> float:
        return float(self._model.forest.score(lesson.evidence.features).mean())

    def _is_disputed(self, lesson: Lesson) -> bool:
        """Whether the channel is in the margin, or above it."""
        by_members = dissent(self._model, lesson.evidence.features[None, -LATEST:])[0]
        return bool(by_members >= DRIFT.member_score) or self._score(lesson) >= SUSPECT


def _spread(miss: Lesson, recent: Recent) -> int:
    """Over how many hosts and domains its ordinary lookalikes are. One that has sent much is no sign of
    ordinary use, since it may be more of the same campaign."""
    places = np.flatnonzero(distances(recent.points, miss.point) < 1)
    alike = [recent.channels[at] for at in places.tolist()]
    alike = [one for one in alike if sent_by(one) < LEARNING.sure_bits]
    return min(len({one.client for one in alike}), len({one.subject for one in alike}))
