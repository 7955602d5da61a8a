"""A random forest as plain arrays, and the kernels that evaluate it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.features.registry import WIDTH
from exfilwatch.sensor.kernels.compile import kernel

Matrix = NDArray[np.float32]

# A node's children are neighbours: `left` for values up to the threshold, `left + 1` above it.
# A leaf has left == 0. `value` is the share of exfiltration among the node's training weight.
NODE = np.dtype([("feature", "<u4"), ("threshold", "<f4"), ("left", "<u4"), ("value", "<f4")])
_BLOCK = 256  # rows whose features stay in the first-level cache


@dataclass(frozen=True, eq=False)
class Forest:
    nodes: NDArray[Any]
    roots: NDArray[np.uint32]

    def __post_init__(self) -> None:
        """The kernels check no bounds, so no forest that could lead them astray gets this far."""
        nodes, roots = self.nodes, self.roots
        if nodes.dtype != NODE or roots.dtype != np.uint32 or nodes.ndim != 1 or roots.ndim != 1:
            raise ValueError("its trees have the wrong layout")
        left = nodes["left"].astype(np.int64)
        leads_on = (left == 0) | ((left > np.arange(len(nodes))) & (left + 1 < len(nodes)))
        fits = (nodes["feature"] < WIDTH) & (nodes["value"] >= 0) & (nodes["value"] <= 1)
        if not (len(roots) and np.all(roots < len(nodes)) and np.all(leads_on & fits)):
            raise ValueError("its trees are malformed")

    @classmethod
    def from_sklearn(cls, trees: list[tuple[Any, NDArray[np.intp]]]) -> "Forest":
        """From fitted decision trees, each with the columns of the feature matrix that it was given."""
        parts, roots = [], [0]
        for estimator, columns in trees:
            parts.append(flatten(estimator.tree_, columns, roots[-1]))
            roots.append(roots[-1] + len(parts[-1]))
        return cls(np.concatenate(parts), np.array(roots[:-1], np.uint32))

    def score(self, features: Matrix) -> NDArray[np.float32]:
        scores = np.zeros(len(features), np.float64)
        _score(
            *self._steps, self.roots, _checked(features).reshape(-1), np.zeros((3, _BLOCK), np.uint32), scores
        )
        return (scores / len(self.roots)).astype(np.float32)

    def contributions(self, features: Matrix) -> NDArray[np.float64]:
        """How far each feature's splits moved each row's score from the forest's base rate."""
        moved = np.zeros(features.shape)
        _contribute(self.nodes, self.roots, _checked(features), moved)
        return moved / len(self.roots)

    @cached_property
    def _steps(self) -> tuple[NDArray[np.uint32], NDArray[np.uint8], Matrix, Matrix]:
        """Columns of the nodes, in which a leaf leads to itself."""
        nodes, is_leaf = self.nodes, self.nodes["left"] == 0
        left = np.where(is_leaf, np.arange(len(nodes)), nodes["left"]).astype(np.uint32)
        threshold = np.where(is_leaf, np.inf, nodes["threshold"]).astype(np.float32)
        return left, nodes["feature"].astype(np.uint8), threshold, nodes["value"].copy()


def _checked(features: Matrix) -> Matrix:
    if features.shape[1:] != (WIDTH,):
        raise ValueError(f"expected {WIDTH} features a row, not {features.shape[1:]}")
    return np.ascontiguousarray(features, np.float32)


def flatten(tree: Any, columns: NDArray[np.intp], base: int) -> NDArray[Any]:
    """A fitted scikit-learn tree as nodes, of which the first will have the index `base`."""
    left, right = tree.children_left.tolist(), tree.children_right.tolist()
    order, children = [0], []
    for node in order:
        children.append(base + len(order) if left[node] >= 0 else 0)
        if left[node] >= 0:
            order += [left[node], right[node]]
    nodes = np.zeros(len(order), NODE)
    nodes["left"] = children
    nodes["feature"] = columns[np.maximum(tree.feature[order], 0)]
    nodes["value"] = tree.value[order, 0, 1] / tree.value[order, 0].sum(1)
    # scikit-learn compares 32-bit features with 64-bit thresholds; rounding down decides alike.
    exact = tree.threshold[order]
    near = exact.astype(np.float32)
    nodes["threshold"] = np.where(near > exact, np.nextafter(near, np.float32(-np.inf)), near)
    return nodes


@kernel
def _score(
    left: NDArray[np.uint32],
    feature: NDArray[np.uint8],
    threshold: Matrix,
    value: Matrix,
    roots: NDArray[np.uint32],
    features: Matrix,
    room: NDArray[np.uint32],
    scores: NDArray[np.float64],
) -> None:
    """A block of rows steps through each tree together, with no branch to mispredict and no step
    that waits for the one before. After every third step, rows that have reached a leaf drop out."""
    at, walking = room[0], room[1]
    for start in range(0, len(scores), _BLOCK):
        block, total = features[start * WIDTH :], scores[start : start + _BLOCK]
        for root in roots:
            count = np.uint64(0)
            for index in range(len(total)):
                cells = np.uint32(index * WIDTH)
                node = np.uint32(left[root] + (block[cells + feature[root]] > threshold[root]))
                node = np.uint32(left[node] + (block[cells + feature[node]] > threshold[node]))
                node = np.uint32(left[node] + (block[cells + feature[node]] > threshold[node]))
                at[index], walking[count] = node, index
                count += np.uint64(left[node] != node)
            while count:
                still = np.uint64(0)
                for place in range(count):
                    row = walking[place]
                    node, cells = at[row], np.uint32(row * WIDTH)
                    node = np.uint32(left[node] + (block[cells + feature[node]] > threshold[node]))
                    node = np.uint32(left[node] + (block[cells + feature[node]] > threshold[node]))
                    at[row], walking[still] = node, row
                    still += np.uint64(left[node] != node)
                count = still
            for index in range(len(total)):
                total[index] += value[at[index]]


@kernel
def _contribute(
    nodes: NDArray[Any], roots: NDArray[np.uint32], features: Matrix, moved: NDArray[np.float64]
) -> None:
    for row in range(len(features)):
        for root in roots:
            node = nodes[root]
            while node["left"]:
                child = nodes[node["left"] + np.uint32(features[row, node["feature"]] > node["threshold"])]
                moved[row, node["feature"]] += child["value"] - node["value"]
                node = child
