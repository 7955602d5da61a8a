"""Fitting the weights of `model.suspicion`, so that tunnels' bags reach 1 and benign ones don't."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from exfilwatch.detector.model.suspicion import INPUTS, Sum, Weights
from exfilwatch.trainer.training.bags import Bags, Grouping, Names

Terms = NDArray[np.float64]  # the weights of one sum

# A false case costs this many missed tunnels. Benign channels are thousands of times as many.
FALSE_CASE_COST = {Sum.CHANNEL: 80.0, Sum.ROTATION: 80.0, Sum.DOMAIN: 80.0}

_SLOPE = 3.0  # of the chance of a case, against the logarithm of the sum
# The chance that a bag can't be told by its names. It keeps a few such bags from bending the fit.
_HOPELESS_TUNNEL = 0.05
_HOPELESS_BENIGN = 0.002
_MOST_DISCOUNT = 2.5  # of one input that speaks for a name, as a logarithm: so none exempts
# The least discounts, likewise. On real networks nearly every odd but benign name has one of these
# signs, and few tunnels do; the simulator's made-up domains can't show that.
_LEAST_DISCOUNTS = {
    "known domain": 1.2,
    "famous domain": 1.0,
    "local": 1.0,
    "known shape": 0.7,
    "service label": 1.2,
}
_LARGEST = 12.0  # of any other weight
_PULL = 2.0  # toward the starting weights, for each squared unit of distance
_SITE_PULL = 20.0  # the same in retraining, where labels are few and the forest has seen them
_SETTLED = 10.0  # times to the right side of 1, from which a bag pulls at nothing in retraining
_ROUNDS = 4
_HARD_BAGS = 4000  # benign ones, added in each round

_USUAL = {"constant": -7.0, "score": 1.5, "odds": 2.0, "size": 1.5}
# Each term starts with a leaning of its own: none, much in one name, and records that carry data back.
_LEANINGS: tuple[dict[str, float], ...] = (
    {},
    {"constant": -8.0, "large size": 1.5, "decodes": 3.0},
    {"constant": -7.0, "size": 0.3, "pointer record": 1.0, "text record": 2.0, "rare record": 3.0},
)
_START = np.array([[(_USUAL | leaning).get(name, 0.0) for name in INPUTS] for leaning in _LEANINGS])


def fit_suspicion(names: Names, scores: NDArray[np.float32]) -> tuple[Weights, Bags]:
    """From scores of a forest that saw none of these names. Also returns the bags of channels it used."""
    fitted = [_fit_sum(Grouping(names, scores, kind), FALSE_CASE_COST[kind]) for kind in Sum]
    return np.stack([terms for terms, _ in fitted]), fitted[Sum.CHANNEL][1]


def refit_suspicion(weights: Weights, bags: Bags) -> Weights:
    """Move the channels' weights toward these bags. A label says nothing of a pool, so those stay."""
    sums = bags.sums(weights[Sum.CHANNEL])
    is_settled = np.where(bags.is_exfil, sums > _SETTLED, sums < 1 / _SETTLED)
    bags = bags.where(~is_settled)
    refitted = weights.copy()
    refitted[Sum.CHANNEL] = _minimise(bags, weights[Sum.CHANNEL], weights[Sum.CHANNEL], _SITE_PULL)
    return refitted


def adapt_suspicion(weights: Weights, names: Names, scores: NDArray[np.float32], base: bool) -> Weights:
    """`refit_suspicion` for a forest that was fitted afresh: on its scores of some labelled streams, and
    with `base` on the bags that ship."""
    grouping = Grouping(names, scores, Sum.CHANNEL)
    benign = grouping.hardest_benign(weights[Sum.CHANNEL], _HARD_BAGS).scaled(FALSE_CASE_COST[Sum.CHANNEL])
    shipped = [Bags.load()] if base else []
    return refit_suspicion(weights, Bags.join([*shipped, grouping.tunnels(), benign]))


def _fit_sum(grouping: Grouping, cost: float) -> tuple[Terms, Bags]:
    """Nearly all benign bags are far from a case, so each round takes only the hardest."""
    tunnels = grouping.tunnels()
    terms = _START
    bags = tunnels
    for _ in range(_ROUNDS):
        bags = Bags.join([tunnels, grouping.hardest_benign(terms, _HARD_BAGS).scaled(cost)])
        terms = _minimise(bags, terms, _START, _PULL)
    return terms, bags


def _minimise(bags: Bags, first: Terms, prior: Terms, pull: float) -> Terms:
    sign = np.where(bags.is_exfil, 1.0, -1.0)
    hopeless = np.where(bags.is_exfil, _HOPELESS_TUNNEL, _HOPELESS_BENIGN)

    def loss_and_gradient(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        terms = flat.reshape(first.shape)
        parts = np.exp(bags.inputs @ terms.T)
        sums = bags.counts @ parts.sum(axis=1) + 1e-30
        is_right = expit(sign * _SLOPE * np.log(sums))
        likelihood = hopeless + (1 - hopeless) * is_right
        by_sum = (
            -bags.weight * (1 - hopeless) * is_right * (1 - is_right) * sign * _SLOPE / (likelihood * sums)
        )
        gradient = (parts * (bags.counts.T @ by_sum)[:, None]).T @ bags.inputs + 2 * pull * (terms - prior)
        loss = -bags.weight @ np.log(likelihood) + pull * np.sum((terms - prior) ** 2)
        return float(loss), gradient.ravel()

    bounds = [_bounds(name) for name in INPUTS] * len(first)
    found = minimize(loss_and_gradient, first.ravel(), jac=True, bounds=bounds, options={"maxiter": 150})
    return np.asarray(found.x).reshape(first.shape)


def _bounds(name: str) -> tuple[float, float]:
    if INPUTS[name] < 0:
        return -_MOST_DISCOUNT, -_LEAST_DISCOUNTS.get(name, 0.0)
    return (0.0 if INPUTS[name] > 0 else -2 * _LARGEST), _LARGEST
