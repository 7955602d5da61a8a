"""A random forest as plain arrays, and the kernels that evaluate it.

Rows go down a tree 64 at a time: one vector comparison at a split sends each of them left or right.
Rows that are alike are put in one block, so it meets few nodes. No tree is skipped, and no score changes.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.features.registry import WIDTH
from exfilwatch.sensor.kernels import lanes
from exfilwatch.sensor.kernels.compile import inline, kernel
from exfilwatch.sensor.kernels.lru_index import prefetch, table

Matrix = NDArray[np.float32]

# A node's children are neighbours: `left` for values up to the threshold, `left + 1` above it.
# A leaf has left == 0. `value` is the share of exfiltration among the node's training weight.
NODE = np.dtype([("feature", "<u4"), ("threshold", "<f4"), ("left", "<u4"), ("value", "<f4")])

_BLOCK = 64  # rows, one for each bit of a word
_TREES = 48  # that a block goes down together
_VISITS = 2 * _BLOCK * _TREES  # the most on one level: a row is at one node of each tree
_SORTING_TREES = 4
_SORTING_TURNS = 4  # in each of those
_AHEAD = 8  # rows between asking for features and using them
_LINE = 16  # features in a cache line
_VISIT = np.dtype([("node", "u8"), ("rows", "i8")])  # those of a block that reach a node, as bits
_NO_SUMS = np.zeros(_BLOCK)


class _Room(NamedTuple):
    columns: Matrix  # a block's features, _BLOCK values of each
    totals: NDArray[np.float64]
    splits: NDArray[Any]  # the visits of one level
    children: NDArray[Any]
    leaves: NDArray[Any]

    @classmethod
    def empty(cls) -> "_Room":
        visits = np.empty((3, _VISITS), _VISIT)
        return cls(table(WIDTH * _BLOCK, np.float32), np.empty(_BLOCK), visits[0], visits[1], visits[2])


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
        features = _checked(features)
        paths = np.empty(len(features), np.uint16)
        _trace(self.nodes, self.roots[:_SORTING_TREES], features, paths)
        alike = np.argsort(paths, kind="stable")
        totals = np.empty(len(features))
        _score(self.nodes, self.roots, features, alike, _Room.empty(), totals)
        return (totals / len(self.roots)).astype(np.float32)

    def contributions(self, features: Matrix) -> NDArray[np.float64]:
        """How far each feature's splits moved each row's score from the forest's base rate."""
        moved = np.zeros(features.shape)
        _contribute(self.nodes, self.roots, _checked(features), moved)
        return moved / len(self.roots)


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
def _trace(
    nodes: NDArray[Any], roots: NDArray[np.uint32], features: Matrix, paths: NDArray[np.uint16]
) -> None:
    """Each row's first turns in these trees, a bit for each. Rows that agree on them are alike."""
    for row in range(len(features)):
        path = 0
        for at in roots:
            for _ in range(_SORTING_TURNS):
                node = nodes[at]
                turn = np.uint32(features[row, node["feature"]] > node["threshold"])
                path = path << 1 | int(turn)
                at = np.uint32(node["left"] + turn) if node["left"] else at
        paths[row] = path


@kernel
def _score(
    nodes: NDArray[Any],
    roots: NDArray[np.uint32],
    features: Matrix,
    order: NDArray[np.intp],
    room: _Room,
    totals: NDArray[np.float64],
) -> None:
    """Each row's sum of leaves. The order changes only the speed."""
    for start in range(0, len(order), _BLOCK):
        rows = order[start : start + _BLOCK]
        for place in range(len(rows)):
            _expect_row(features, order[min(start + place + _AHEAD, len(order) - 1)])
            row = features[rows[place]]
            for column in range(WIDTH):
                room.columns[column * _BLOCK + place] = row[column]
        block = ~(-2 << (len(rows) - 1))
        sums = lanes.load(_NO_SUMS, 0, _BLOCK)
        for first in range(0, len(roots), _TREES):
            for leaf in room.leaves[: _descend(nodes, roots[first : first + _TREES], block, room)]:
                reached = lanes.from_bits(leaf["rows"], _BLOCK)
                sums = lanes.where(reached, sums + nodes[leaf["node"]]["value"], sums)
        lanes.store(room.totals, 0, sums)
        for place in range(len(rows)):
            totals[rows[place]] = room.totals[place]


@inline
def _expect_row(features: Matrix, row: int) -> None:
    for column in range(0, WIDTH + _LINE - 1, _LINE):
        prefetch(features, row * WIDTH + column)


@inline
def _descend(nodes: NDArray[Any], roots: NDArray[np.uint32], block: int, room: _Room) -> int:
    """Take a block down these trees, a level at a time. Returns the number of `room.leaves` filled."""
    for at in range(len(roots)):
        _note(room.children[at], roots[at], block)
    arrived = len(roots)
    leaves = np.uint64(0)
    while arrived:
        # A visit is noted in both lists and kept where it belongs, since a branch would be mispredicted.
        splits = np.uint64(0)
        for visit in room.children[:arrived]:
            is_split = nodes[visit["node"]]["left"] != 0
            adds = nodes[visit["node"]]["value"] > 0
            has_rows = visit["rows"] != 0
            room.splits[splits] = visit
            room.leaves[leaves] = visit
            splits += np.uint64(has_rows & is_split)
            leaves += np.uint64(has_rows & adds & (not is_split))
        arrived = 2 * int(np.int64(splits))
        for at in range(0, arrived, 2):
            visit = room.splits[np.uint64(at // 2)]
            node = nodes[visit["node"]]
            prefetch(nodes, node["left"])
            values = lanes.load(room.columns, node["feature"] * _BLOCK, _BLOCK)
            above = lanes.to_bits(values > node["threshold"])
            rows = visit["rows"]
            left = node["left"]
            _note(room.children[np.uint64(at)], left, rows & ~above)
            _note(room.children[np.uint64(at + 1)], np.uint32(left + 1), rows & above)
    return int(np.int64(leaves))


@inline
def _note(visit: Any, node: np.uint32, rows: int) -> None:
    visit["node"] = node
    visit["rows"] = rows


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
