"""Which channels to ask an analyst about: those where a label teaches most."""

from collections.abc import Collection, Iterator, Sequence
from itertools import cycle, islice

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.drift.likeness import are_alike, distances, looks, points_of
from exfilwatch.detector.drift.margin import candidates, margin_of
from exfilwatch.detector.drift.margin_monitor import WINDOW
from exfilwatch.detector.drift.review import Review, ReviewKind
from exfilwatch.detector.drift.thresholds import DRIFT
from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.evidence.store import Channels, Slots
from exfilwatch.detector.model.shapes import shape
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.sensor.features import registry as c

# The order in which the rankings are drawn from.
_TURNS = (
    *(ReviewKind.MARGINAL, ReviewKind.INFORMATIVE) * 2,
    ReviewKind.RANDOM,
)


def choose(
    pipeline: Pipeline,
    count: int,
    asked: Collection[str],
    waiting: Sequence[Evidence] = (),
    span: float = WINDOW,
) -> list[Review]:
    """Of the last `span` seconds: no two alike, none like one that is `waiting`, and none whose subject
    was already `asked`."""
    store = pipeline.evidence
    ranked = _rank(pipeline, candidates(store, pipeline.now - span))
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
            chosen.append(Review.of(evidence, pipeline.now, kind))
        else:
            rankings.pop(kind, None)
    return chosen


def around(pipeline: Pipeline, slot: int, count: int, asked: Collection[str]) -> list[Review]:
    """After a miss: up to `count` other domains that its client had to itself at about that time, and a
    few channels of other clients that look like it. Those bear the label out, and the gate tests on them."""
    store = pipeline.evidence
    miss = store.channels([slot])
    recent = candidates(store, miss.first[0] - WINDOW)
    recent = recent.where(recent.slot != slot)
    is_same_host = recent.client == miss.client[0]
    others = recent.slot[~is_same_host]
    apart = distances(points_of(store.profiles(others).usual), looks(store.get(slot).features))
    nearest = np.argsort(apart, kind="stable")
    rankings = (
        (ReviewKind.SAME_HOST, _rank(pipeline, recent.where(is_same_host))[ReviewKind.SAME_HOST], count),
        (ReviewKind.LOOKALIKE, others[nearest[apart[nearest] < 1]], min(count, DRIFT.lookalikes)),
    )
    subjects = {*asked, store.get(slot).subject}
    chosen = []
    for kind, ranked, most in rankings:
        for evidence in islice(_unasked(map(store.get, ranked.tolist()), subjects), most):
            chosen.append(Review.of(evidence, pipeline.now, kind))
    return chosen


def _unasked(found: Iterator[Evidence], subjects: set[str]) -> Iterator[Evidence]:
    """One of each subject that is not in `subjects`, to which it is added."""
    for evidence in found:
        if evidence.subject not in subjects:
            subjects.add(evidence.subject)
            yield evidence


def _rank(pipeline: Pipeline, channels: Channels) -> dict[ReviewKind, Slots]:
    slots = channels.slot
    profiles = pipeline.evidence.profiles(slots)
    margin = margin_of(pipeline.model, pipeline.evidence, channels)
    row = profiles.latest
    # A tunnel's domain has little other use: few clients, and few names that come twice.
    ownership = row[:, c.OWN_SHARE] * row[:, c.DOMAIN_NEW_SHARE] ** 2 / np.sqrt(row[:, c.DOMAIN_CLIENTS])
    sent = np.sqrt(row[:, c.NEW_BITS] * row[:, c.MEAN_FRESH_BITS])
    discount = 1 - (1 - DRIFT.usual_discount) * profiles.known_share
    information = sent * (ownership + DRIFT.least_ownership) * discount
    is_private = (
        (ownership >= DRIFT.private_ownership) & (row[:, c.DOMAIN_CLIENTS] < 2) & (profiles.known_share == 0)
    )
    for group in _rotations(channels.client, profiles.usual, np.flatnonzero(is_private)):
        information[group[information[group].argmax()]] = information[group].sum()
    by_information = np.argsort(-information, kind="stable")
    # A tunnel on many hosts sends little from each, so the margin is ranked by what each domain gets.
    _, domain = np.unique(channels.domain, return_inverse=True)
    disputed = margin.doubt * margin.bits * margin.is_inside
    by_doubt = np.lexsort((-disputed, -np.bincount(domain, disputed)[domain]))
    return {
        ReviewKind.INFORMATIVE: slots[by_information],
        ReviewKind.SAME_HOST: slots[by_information[is_private[by_information]]],
        ReviewKind.MARGINAL: slots[by_doubt[margin.is_inside[by_doubt]]],
        ReviewKind.RANDOM: np.random.default_rng(int(pipeline.now)).permutation(slots),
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
