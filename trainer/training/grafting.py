"""Teaching a forest a few new rows, by growing its trees further only where they get those rows wrong.

A forest fitted afresh on the same rows and a few more is another forest everywhere, and what it
happened to catch beyond its training set changes. A grafted one scores as before in every other leaf.
"""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from exfilwatch.detector.model.forest import Forest, Matrix, flatten
from exfilwatch.sensor.features.registry import FEATURES, SCORED_FEATURES
from exfilwatch.trainer.training.dataset import TrainingSet
from exfilwatch.trainer.training.fitting import MOST_DRAWN, branch

_SEEN = np.array([FEATURES.index(name) for name in SCORED_FEATURES])
_AGREES = 0.1  # a leaf whose value is this near a row's label is left alone


def graft(forest: Forest, base: TrainingSet, lessons: TrainingSet, rng: Generator) -> Forest:
    """Each tree draws its own bootstrap sample. Below a leaf that is wrong about a lesson, a branch is
    fitted on all that sample's rows which reach the leaf, so the base set bounds what is learned."""
    rows = TrainingSet.join([base, lessons])
    expected = rows.weight / rows.weight.sum() * min(len(rows), MOST_DRAWN)
    nodes, branches, size = forest.nodes.copy(), [], len(forest.nodes)
    for root in forest.roots.tolist():
        draws = rng.poisson(expected)
        drawn = np.flatnonzero(draws)
        features, labels = rows.features[drawn], rows.label[drawn]
        leaves = _leaves(forest.nodes, root, features)
        is_wrong = (drawn >= len(base)) & (np.abs(forest.nodes["value"][leaves] - labels) > _AGREES)
        for leaf in np.unique(leaves[is_wrong]).tolist():
            there = np.flatnonzero(leaves == leaf)
            if np.ptp(labels[there]) == 0:
                nodes["value"][leaf] = labels[there[0]]
                continue
            tree = branch(
                features[there][:, _SEEN], labels[there], draws[drawn[there]], int(rng.integers(1 << 31))
            )
            grown = flatten(tree.tree_, _SEEN, size - 1)  # its root takes the leaf's place
            nodes[leaf], size = grown[0], size + len(grown) - 1
            branches.append(grown[1:])
    return Forest(np.concatenate([nodes, *branches]), forest.roots)


def _leaves(nodes: NDArray[Any], root: int, features: Matrix) -> NDArray[np.int64]:
    left, feature, threshold = (
        np.ascontiguousarray(nodes[name]) for name in ("left", "feature", "threshold")
    )
    at, walking = np.full(len(features), root), np.arange(len(features))
    while len(walking := walking[left[at[walking]] > 0]):
        node = at[walking]
        at[walking] = left[node] + (features[walking, feature[node]] > threshold[node])
    return at
