"""How far each feature moved, and how well a classifier tells the two windows apart.

Both take balanced samples. Queries of one channel are not independent, so p-values count channels,
and the classifier is tested on domains that it has not seen.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import dns.rdatatype
import numpy as np
from numpy.typing import NDArray
from scipy import special, stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from exfilwatch.detector.drift.diagnosis.distances import Values, psi
from exfilwatch.detector.drift.diagnosis.result import QUERY_TYPE, Shift
from exfilwatch.detector.drift.diagnosis.sample import Drawn
from exfilwatch.detector.drift.diagnosis.thresholds import THRESHOLDS
from exfilwatch.detector.formatting import figure
from exfilwatch.sensor.features.registry import DOMAIN_AGE, FEATURES, WIDTH

_BINS = 10  # of a feature's histogram
_TYPES = 7  # the commonest query types; the rest are one category
# The classifier that tells the windows apart.
_FOLDS = 3  # of cross-validation
_TREES = 30
_DEPTH = 8  # levels of a tree
_LEAF = 3  # fewest queries in a leaf
_FEWEST_DOMAINS = 30  # in each window, for folds to go by domain


class Separation(NamedTuple):
    score: float
    shares: Values  # of each feature
    unlike: Values  # for each current row, the belief that it is current


def separate(reference: Drawn, current: Drawn) -> Separation:
    """Fit a classifier to tell the windows apart. Its AUC on held-out queries gives the drift score."""
    features = np.concatenate([_compared(reference), _compared(current)])
    is_current = np.arange(len(features)) >= len(reference.rows)
    folds = _folds(reference, current)
    belief = np.full(len(features), 0.5)
    aucs = []
    shares = []
    for fold in range(_FOLDS):
        held = folds == fold
        if len(set(is_current[held])) == len(set(is_current[~held])) == 2:
            forest = RandomForestClassifier(
                _TREES, max_depth=_DEPTH, min_samples_leaf=_LEAF, class_weight="balanced", random_state=fold
            ).fit(features[~held], is_current[~held])
            belief[held] = forest.predict_proba(features[held])[:, 1]
            aucs.append(roc_auc_score(is_current[held], belief[held]))
            shares.append(forest.feature_importances_)
    if not aucs or np.mean(aucs) <= 0.5:
        return Separation(0.0, np.zeros(WIDTH), belief[is_current])
    return Separation(2 * float(np.mean(aucs)) - 1, np.mean(shares, 0), belief[is_current])


def _folds(reference: Drawn, current: Drawn) -> NDArray[np.int64]:
    """By domain, since its channels share some features. Failing that, by channel or by time."""
    for field, fewest in (("domain", _FEWEST_DOMAINS), ("channel", _FOLDS)):
        old = np.unique(reference.rows[field])
        new = np.unique(current.rows[field])
        if min(len(old), len(new)) >= fewest:
            # Dealt out in turn, so that each fold gets some of each window.
            dealt = np.concatenate([np.setdiff1d(old, new), np.intersect1d(old, new), np.setdiff1d(new, old)])
            _, group = np.unique(np.append(reference.rows[field], current.rows[field]), return_inverse=True)
            return np.argsort(dealt)[group] % _FOLDS
    places = [(stats.rankdata(drawn.batch.ts, "min") - 1) / len(drawn.rows) for drawn in (reference, current)]
    return np.asarray(np.concatenate(places) * _FOLDS, np.int64)


def shifts(reference: Drawn, current: Drawn, shares: Values) -> list[Shift]:
    """The shift of each feature and of the query types, largest effect first."""
    channels = reference.channels, current.channels
    columns = zip(FEATURES, _compared(reference).T, _compared(current).T, shares, strict=True)
    found = [numeric(name, before, after, channels, float(share)) for name, before, after, share in columns]
    if reference.batch.qtype.any() and current.batch.qtype.any():
        found.append(of_types(reference.batch.qtype, current.batch.qtype, channels))
    # Benjamini and Yekutieli's correction holds however the features depend on each other.
    corrected = stats.false_discovery_control([shift.p_value for shift in found], method="by")
    found = [replace(shift, p_value=float(p)) for shift, p in zip(found, corrected, strict=True)]
    return sorted(found, key=lambda shift: -shift.effect)


def _compared(drawn: Drawn) -> NDArray[np.float32]:
    """Every domain ages in a site's first days, which is no change in its traffic."""
    features: NDArray[np.float32] = drawn.rows["features"].copy()
    features[:, DOMAIN_AGE] = 0
    return features


def numeric(name: str, before: Values, after: Values, channels: tuple[int, int], share: float) -> Shift:
    """One feature's shift, by the Kolmogorov-Smirnov test. `channels` are those of each window."""
    before = np.round(before.astype(float), THRESHOLDS.decimals)
    after = np.round(after.astype(float), THRESHOLDS.decimals)
    effect = float(stats.ks_2samp(before, after, method="asymp").statistic)
    sample_size = max(round(channels[0] * channels[1] / sum(channels)), 1)
    p_value = float(stats.kstwo.sf(effect, sample_size))
    # With few channels that approximation reaches 0, though chance alone could part them entirely.
    p_value = max(p_value, 2 / float(special.comb(sum(channels), channels[0])))
    # Deciles of both windows together, so that a move past the reference's range is still resolved.
    pooled = np.concatenate([before, after])
    tops = np.unique(np.quantile(pooled, np.arange(1, _BINS + 1) / _BINS, method="inverted_cdf"))
    if len(tops) == 1 and (pooled < tops[0]).any():
        tops = np.append(pooled[pooled < tops[0]].max(), tops)
    reference, current = (
        np.bincount(np.searchsorted(tops, values), minlength=len(tops)) / len(values)
        for values in (before, after)
    )
    medians = [float(np.median(values)) for values in (before, after)]
    bins = [f"≤{figure(top)}" for top in tops.tolist()]
    if len(set(bins)) < len(bins):
        bins = [f"≤{np.format_float_positional(top, trim='-')}" for top in tops.tolist()]
    index = psi(reference, current)
    return Shift(
        name, "ks", effect, index, p_value, share, medians, bins, reference.tolist(), current.tolist()
    )


def of_types(before: NDArray[Any], after: NDArray[Any], channels: tuple[int, int]) -> Shift:
    """The shift in the mix of query types, by the chi-square test."""
    types, counts = np.unique(np.concatenate([before, after]), return_counts=True)
    common = types[np.argsort(-counts, kind="stable")[:_TYPES]]
    bins = [dns.rdatatype.to_text(qtype) for qtype in common.tolist()]
    shares = np.array([(values[:, None] == common).mean(0) for values in (before, after)])
    if len(types) > _TYPES:
        shares = np.column_stack([shares, np.maximum(1 - shares.sum(1), 0)])
        bins = [*bins, "other"]
    p_value = float(stats.chi2_contingency(shares * np.array(channels)[:, None], correction=False).pvalue)
    # Cramér's V as if the windows were of one size; otherwise a small window could never move it.
    effect = float(np.sqrt(stats.chi2_contingency(shares, correction=False).statistic / 2))
    reference, current = shares.tolist()
    return Shift(
        QUERY_TYPE,
        "chi-square",
        effect,
        psi(shares[0], shares[1]),
        p_value,
        0.0,
        [],
        bins,
        reference,
        current,
    )
