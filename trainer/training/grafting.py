"""Teaching a forest a few new rows, by growing its trees further only where they get those rows wrong.

A forest fitted afresh on the same rows and a few more is another forest everywhere, and what it
happened to catch beyond its training set changes. A grafted one scores as before in every other leaf.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from exfilwatch.detector.model.forest import Forest, Matrix, flatten
from exfilwatch.sensor.features.registry import FEATURES
from exfilwatch.sensor.kernels.compile import kernel
from exfilwatch.trainer.training.dataset import TrainingSet
from exfilwatch.trainer.training.fitting import Recipe, branch, fit

_AGREES = 0.1  # a leaf whose value is this near a row's label is left alone
_PILOT = Recipe(trees=8, leaves=200, drawn=4000)
_FAR_KEPT = 0.05  # the share that is kept of the base rows which are nothing like a lesson


def graft(
    forest: Forest, base: TrainingSet, lessons: TrainingSet, rng: Generator, recipe: Recipe | None = None
) -> Forest:
    """Each tree draws its own bootstrap sample. Below a leaf that is wrong about a lesson, a branch is
    fitted on all that sample's rows which reach the leaf, so the base set bounds what is learned."""
    recipe = recipe or Recipe()
    seen = np.array([FEATURES.index(name) for name in recipe.features])
    rows = TrainingSet.join([base, lessons])
    expected = rows.weight / rows.weight.sum() * min(len(rows), recipe.drawn)
    nodes = forest.nodes.copy()
    branches = []
    size = len(nodes)
    chance = _chances(rows, len(base), replace(_PILOT, features=recipe.features))
    for root in forest.roots.tolist():
        kept = np.flatnonzero(rng.random(len(rows), np.float32) < chance)
        draws = np.zeros(len(rows))
        draws[kept] = rng.poisson(expected[kept]) / chance[kept]
        drawn = np.flatnonzero(draws)
        leaves = np.empty(len(drawn), np.int64)
        _find_leaves(forest.nodes, root, rows.features, drawn, leaves)
        is_wrong = np.abs(forest.nodes["value"][leaves] - rows.label[drawn]) > _AGREES
        for leaf in np.unique(leaves[is_wrong & (drawn >= len(base))]).tolist():
            there = drawn[leaves == leaf]
            labels = rows.label[there]
            if np.ptp(labels) == 0:
                nodes["value"][leaf] = labels[0]
                continue
            tree = branch(rows.features[there][:, seen], labels, draws[there], int(rng.integers(1 << 31)))
            grown = flatten(tree.tree_, seen, size - 1)  # its root takes the leaf's place
            nodes[leaf] = grown[0]
            size += len(grown) - 1
            branches.append(grown[1:])
    return Forest(np.concatenate([nodes, *branches]), forest.roots)


def _chances(rows: TrainingSet, base_rows: int, pilot: Recipe) -> NDArray[np.float64]:
    """Of each row to be looked at. Most of a branch's time would go to rows that bound nothing, so those
    that a small pilot forest never takes for a lesson are thinned, and the rest of them count for more."""
    is_lesson = np.arange(len(rows)) >= base_rows
    # The lessons weigh as much as the base set here, so that the pilot errs toward them.
    totals = np.bincount(is_lesson, rows.weight)[is_lesson.astype(np.intp)]
    told = replace(rows, label=is_lesson.astype(np.int8), weight=(rows.weight / totals).astype(np.float32))
    is_near = fit(told, pilot).score(rows.features) > 0
    return np.where(is_lesson | is_near, 1, _FAR_KEPT)


@kernel
def _find_leaves(
    nodes: NDArray[Any], root: int, features: Matrix, rows: NDArray[np.intp], leaves: NDArray[np.int64]
) -> None:
    for place in range(len(rows)):
        at = root
        while nodes[at]["left"]:
            node = nodes[at]
            at = int(node["left"]) + int(features[rows[place], node["feature"]] > node["threshold"])
        leaves[place] = at
