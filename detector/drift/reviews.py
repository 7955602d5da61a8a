"""Which channels to ask an analyst about: those where a label teaches most."""

from collections.abc import Collection, Iterator, Sequence
from itertools import cycle

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.drift.likeness import are_alike, looks
from exfilwatch.detector.drift.margin_monitor import WINDOW, candidates, in_margin
from exfilwatch.detector.drift.review import Review, ReviewKind
from exfilwatch.detector.drift.thresholds import DRIFT
from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.evidence.store import Channels, EvidenceStore, Slots
from exfilwatch.detector.model.shapes import shape
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.sensor.features import registry as c

# The order in which the rankings are drawn from.
_TURNS = (
    *(ReviewKind.INFORMATIVE, ReviewKind.MARGINAL) * 2,
    *(ReviewKind.INFORMATIVE, ReviewKind.RANDOM),
    *(ReviewKind.INFORMATIVE, ReviewKind.MARGINAL),
    *(ReviewKind.INFORMATIVE, ReviewKind.RANDOM),
)


def choose(
    store: EvidenceStore,
    now: float,
    count: int,
    asked: Collection[str],
    waiting: Sequence[Evidence] = (),
    span: float = WINDOW,
) -> list[Review]:
    """Of the last `span` seconds: no two alike, none like one that is `waiting`, and none whose subject
    was already `asked`."""
    ranked = _rank(store, candidates(store, now - span), now)
    rankings = {kind: iter(ranked[kind][: DRIFT.looked_at].tolist()) for kind in _TURNS}
    chosen: list[Review] = []
    points = [looks(evidence.features) for evidence in waiting]
    subjects = set(asked)

    def first_unlike(ranking: Iterator[int]) -> Evidence | None:
        for evidence in map(store.get, ranking):
            point = looks(evidence.features)
            if evidence.subject not in subjects and not any(are_alike(point, other) for other in points):
                points.append(point)
                subjects.add(evidence.subject)
                return evidence
        return None

    for kind in cycle(_TURNS):
        if len(chosen) >= count or not rankings:
            break
        if kind in rankings and (evidence := first_unlike(rankings[kind])):
            chosen.append(Review.of(evidence, now, kind))
        else:
            rankings.pop(kind, None)
    return chosen


def around(store: EvidenceStore, now: float, slot: int, count: int, asked: Collection[str]) -> list[Review]:
    """After a miss: the other domains that its client had to itself at about that time."""
    miss = store.channels([slot])
    recent = candidates(store, miss.first[0] - WINDOW)
    ranked = _rank(store, recent.where(recent.client == miss.client[0]), now)[ReviewKind.SAME_HOST]
    unasked = [other for other in map(store.get, ranked.tolist()) if other.subject not in asked]
    return [Review.of(other, now, ReviewKind.SAME_HOST) for other in unasked[:count]]


def _rank(store: EvidenceStore, channels: Channels, now: float) -> dict[ReviewKind, Slots]:
    slots = channels.slot
    profiles = store.profiles(slots)
    row = profiles.latest
    # A tunnel's domain has little other use: few clients, and few names that come twice.
    ownership = row[:, c.OWN_SHARE] * row[:, c.DOMAIN_NEW_SHARE] ** 2 / np.sqrt(row[:, c.DOMAIN_CLIENTS])
    sent = np.sqrt(row[:, c.NEW_BITS] * row[:, c.MEAN_FRESH_BITS])
    discount = 1 - (1 - DRIFT.known_shape_discount) * profiles.known_share
    information = sent * (ownership + DRIFT.least_ownership) * discount
    is_private = (
        (ownership >= DRIFT.private_ownership) & (row[:, c.DOMAIN_CLIENTS] < 2) & (profiles.known_share == 0)
    )
    for group in _rotations(channels.client, profiles.usual, np.flatnonzero(is_private)):
        information[group[information[group].argmax()]] = information[group].sum()
    by_information = np.argsort(-information, kind="stable")
    by_doubt = np.argsort(-profiles.score * np.log1p(information), kind="stable")
    return {
        ReviewKind.INFORMATIVE: slots[by_information],
        ReviewKind.SAME_HOST: slots[by_information[is_private[by_information]]],
        ReviewKind.MARGINAL: slots[by_doubt[in_margin(channels)[by_doubt]]],
        ReviewKind.RANDOM: np.random.default_rng(int(now)).permutation(slots),
    }


def _rotations(
    clients: NDArray[np.int64], usual: NDArray[np.float32], private: NDArray[np.intp]
) -> Iterator[NDArray[np.intp]]:
    """A client's private domains that get names of one look. They may be one tunnel, so they are
    ranked by what they send together. Not so for plain words, which any host that browses sends."""
    kinds: dict[tuple[int, int], list[int]] = {}
    for at in private[usual[private, c.DIGIT_SHARE] >= DRIFT.encoded_digit_share].tolist():
        kinds.setdefault((int(clients[at]), shape(usual[at])), []).append(at)
    for members in kinds.values():
        points = [looks(usual[[at]]) for at in members]
        middle = np.median(points, axis=0)
        group = [at for at, point in zip(members, points, strict=True) if are_alike(point, middle)]
        if len(group) >= THRESHOLDS.fewest_names:
            yield np.array(group)
