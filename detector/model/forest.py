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
from exfilwatch.sensor.kernels.lru_index import table

Matrix = NDArray[np.float32]

# A node's children are neighbours: `left` for values up to the threshold, `left + 1` above it.
# A leaf has left == 0. `value` is the share of exfiltration among the node's training weight.
NODE = np.dtype([("feature", "<u4"), ("threshold", "<f4"), ("left", "<u4"), ("value", "<f4")])

_BLOCK = 64  # rows, one for each bit of a word
_TREES = 48  # that a block goes down together
_QUEUE = 4096  # visits: a power of two above _BLOCK * _TREES, since a row is at one node of each tree
_TURNS = 16  # in the first tree, by which rows are sorted
_VISIT = np.dtype([("node", "u8"), ("rows", "i8")])  # those of a block that reach a node, as bits


class _Room(NamedTuple):
    columns: Matrix  # a block's features, _BLOCK values of each
    totals: NDArray[np.float64]
    queue: NDArray[Any]  # a ring of visits to splits
    leaves: NDArray[Any]

    @classmethod
    def empty(cls) -> "_Room":
        columns = table(WIDTH * _BLOCK, np.float32)
        return cls(columns, table(_BLOCK, np.float64), np.empty(_QUEUE, _VISIT), np.empty(_QUEUE, _VISIT))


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
        _trace(self.nodes, self.roots[0], features, paths)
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
def _trace(nodes: NDArray[Any], root: int, features: Matrix, paths: NDArray[np.uint16]) -> None:
    """Each row's first turns in one tree, a bit for each. Rows that agree on them are alike."""
    for row in range(len(features)):
        node = nodes[root]
        path = 0
        turns_left = _TURNS
        while turns_left and node["left"]:
            turn = np.uint32(features[row, node["feature"]] > node["threshold"])
            turns_left -= 1
            path |= int(turn) << turns_left
            node = nodes[node["left"] + turn]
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
            row = features[rows[place]]
            for column in range(WIDTH):
                room.columns[column * _BLOCK + place] = row[column]
            room.totals[place] = 0
        block = ~(-2 << (len(rows) - 1))
        for first in range(0, len(roots), _TREES):
            for leaf in room.leaves[: _descend(nodes, roots[first : first + _TREES], block, room)]:
                sums = lanes.load(room.totals, 0, _BLOCK)
                reached = lanes.from_bits(leaf["rows"], _BLOCK)
                lanes.store(room.totals, 0, lanes.where(reached, sums + nodes[leaf["node"]]["value"], sums))
        for place in range(len(rows)):
            totals[rows[place]] = room.totals[place]


@inline
def _descend(nodes: NDArray[Any], roots: NDArray[np.uint32], block: int, room: _Room) -> int:
    """Take a block down these trees, a level at a time. Returns the number of `room.leaves` filled."""
    queued = 0
    leaves = 0
    for root in roots:
        queued, leaves = _arrive(nodes, root, block, room, queued, leaves)
    done = 0
    while done < queued:
        visit = room.queue[done & (_QUEUE - 1)]
        done += 1
        node = nodes[visit["node"]]
        rows = visit["rows"]
        above = lanes.to_bits(lanes.load(room.columns, node["feature"] * _BLOCK, _BLOCK) > node["threshold"])
        left = node["left"]
        queued, leaves = _arrive(nodes, left, rows & ~above, room, queued, leaves)
        queued, leaves = _arrive(nodes, np.uint32(left + 1), rows & above, room, queued, leaves)
    return leaves


@inline
def _arrive(
    nodes: NDArray[Any], at: Any, rows: int, room: _Room, queued: int, leaves: int
) -> tuple[int, int]:
    """Note a visit in both lists, and keep it in the one where it belongs: a branch would be mispredicted.

    Returns the new ends of the lists. A visit of no rows, or to a leaf that adds nothing, is in neither.
    """
    is_split = nodes[at]["left"] != 0
    adds = nodes[at]["value"] > 0
    visit = room.queue[queued & (_QUEUE - 1)]
    visit["node"] = at
    visit["rows"] = rows
    leaf = room.leaves[leaves & (_QUEUE - 1)]
    leaf["node"] = at
    leaf["rows"] = rows
    has_rows = rows != 0
    return queued + int(has_rows & is_split), leaves + int(has_rows & adds & (not is_split))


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
