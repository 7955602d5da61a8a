"""Which channels to ask an analyst about: those where a label teaches most."""

from collections.abc import Collection, Iterator, Sequence
from itertools import cycle

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.drift import margin_monitor
from exfilwatch.detector.drift.review import Review, ReviewKind
from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.evidence.tables import SAMPLES
from exfilwatch.detector.model.shapes import shape
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.detector.rules.dispatch import FEWEST_NAMES
from exfilwatch.sensor.features import registry as c

_TURNS = (
    ReviewKind.INFORMATIVE,
    ReviewKind.MARGINAL,
    ReviewKind.INFORMATIVE,
    ReviewKind.MARGINAL,
    ReviewKind.INFORMATIVE,
    ReviewKind.RANDOM,
    ReviewKind.INFORMATIVE,
    ReviewKind.MARGINAL,
    ReviewKind.INFORMATIVE,
    ReviewKind.RANDOM,
)
_LOOKED_AT = 400  # of each ranking
_FAMILIAR_DISCOUNT = 0.1
_ENCODED = 0.1  # share of digits
_PRIVATE = 0.04  # of `alone`: a domain to one client, of whose names a fifth are new

# Two channels are alike when each of these differs by less than its step, on a log scale where marked.
_LOOKS = {c.LENGTH: 0.3, c.SUBDOMAINS: 0.2, c.DIGIT_SHARE: 0.1, c.VOWEL_SHARE: 0.07, c.SYMBOL_SHARE: 0.04,
          c.BITS_PER_CHAR: 0.1, c.DISTINCT_SHARE: 0.15, c.OWN_SHARE: 0.2}  # fmt: skip


def subject_of(evidence: Evidence) -> str:
    """One domain is asked about once, whichever client sends to it."""
    return evidence.domain or f"no domain from {evidence.client}"


def looks(features: NDArray[np.float32]) -> NDArray[np.float64]:
    """A channel as a point, at a distance under 1 in every coordinate from channels like it."""
    return np.asarray(np.log1p(features[:, list(_LOOKS)]).mean(0) / list(_LOOKS.values()))


def choose(
    pipeline: Pipeline,
    count: int,
    asked: Collection[str],
    waiting: Sequence[Evidence] = (),
    span: float = margin_monitor.WINDOW,
) -> list[Review]:
    """Of the last `span` seconds: no two alike, none like one that is `waiting`, and none whose subject
    was already `asked`."""
    slots = np.flatnonzero(margin_monitor.candidates(pipeline, pipeline.now - span))
    slots = slots[np.argsort(pipeline.tables.evidence["serial"][slots])]
    rankings = {
        why: iter(ranked[:_LOOKED_AT].tolist())
        for why, ranked in _rank(pipeline, slots).items()
        if why in _TURNS
    }
    chosen: list[Review] = []
    points, subjects = [looks(evidence.features) for evidence in waiting], set(asked)

    def first_unlike(ranking: Iterator[int]) -> Evidence | None:
        for evidence in map(pipeline.evidence, ranking):
            point = looks(evidence.features)
            if subject_of(evidence) not in subjects and all(
                np.abs(point - other).max() >= 1 for other in points
            ):
                points.append(point)
                subjects.add(subject_of(evidence))
                return evidence
        return None

    for why in cycle(_TURNS):
        if len(chosen) >= count or not rankings:
            break
        if why in rankings and (evidence := first_unlike(rankings[why])):
            chosen.append(Review.of(evidence, pipeline.now, why))
        else:
            rankings.pop(why, None)
    return chosen


def around(pipeline: Pipeline, slot: int, count: int, asked: Collection[str]) -> list[Review]:
    """After a miss: the other domains that its client had to itself at about that time."""
    evidence = pipeline.tables.evidence
    recent = margin_monitor.candidates(pipeline, evidence["first"][slot] - margin_monitor.WINDOW)
    slots = np.flatnonzero(recent & (evidence["client"] == evidence["client"][slot]))
    slots = slots[np.argsort(evidence["serial"][slots])]
    found = map(pipeline.evidence, _rank(pipeline, slots)[ReviewKind.SAME_HOST].tolist())
    unasked = [other for other in found if subject_of(other) not in asked]
    return [Review.of(other, pipeline.now, ReviewKind.SAME_HOST) for other in unasked[:count]]


def _rank(pipeline: Pipeline, slots: NDArray[np.intp]) -> dict[ReviewKind, NDArray[np.intp]]:
    evidence = pipeline.tables.evidence[slots]
    samples = pipeline.tables.samples.reshape(-1, SAMPLES)
    is_kept = np.arange(SAMPLES) < evidence["queries"][:, None]
    latest = np.where(is_kept, samples["ts"][slots], -np.inf).argmax(1)
    row = samples["features"][slots, latest]
    score = np.mean(samples["score"][slots], axis=1, where=is_kept)
    familiar = np.mean(samples["familiar"][slots], axis=1, where=is_kept)
    # A tunnel's domain has little other use: few clients, and few names that come twice.
    alone = row[:, c.OWN_SHARE] * row[:, c.DOMAIN_NEW_SHARE] ** 2 / np.sqrt(row[:, c.DOMAIN_CLIENTS])
    sent = np.sqrt(row[:, c.NEW_BITS] * row[:, c.MEAN_FRESH_BITS])
    information = sent * (alone + 0.01) * (1 - (1 - _FAMILIAR_DISCOUNT) * familiar)
    is_private = (alone >= _PRIVATE) & (row[:, c.DOMAIN_CLIENTS] < 2) & (familiar == 0)
    usual = np.asarray(np.mean(samples["features"][slots], axis=1, where=is_kept[..., None]), np.float32)
    for group in _rotations(evidence["client"], usual, np.flatnonzero(is_private)):
        information[group[information[group].argmax()]] = information[group].sum()
    marginal, by_information = (
        margin_monitor.in_margin(pipeline)[slots],
        np.argsort(-information, kind="stable"),
    )
    return {
        ReviewKind.INFORMATIVE: slots[by_information],
        ReviewKind.SAME_HOST: slots[by_information[is_private[by_information]]],
        ReviewKind.MARGINAL: slots[marginal][
            np.argsort(-(score * np.log1p(information))[marginal], kind="stable")
        ],
        ReviewKind.RANDOM: np.random.default_rng(int(pipeline.now)).permutation(slots),
    }


def _rotations(
    clients: NDArray[np.int64], usual: NDArray[np.float32], private: NDArray[np.intp]
) -> Iterator[NDArray[np.intp]]:
    """A client's private domains that get names of one look. They may be one tunnel, so they are
    ranked by what they send together. Not so for plain words, which any host that browses sends."""
    kinds: dict[tuple[int, int], list[int]] = {}
    for at in private[usual[private, c.DIGIT_SHARE] >= _ENCODED].tolist():
        kinds.setdefault((int(clients[at]), shape(usual[at])), []).append(at)
    for members in kinds.values():
        points = np.array([looks(usual[[at]]) for at in members])
        group = np.array(members)[np.abs(points - np.median(points, axis=0)).max(axis=1) < 1]
        if len(group) >= FEWEST_NAMES:
            yield group
