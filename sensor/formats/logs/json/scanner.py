"""Kernels that check lines of JSON, and copy out the wanted values, in one pass."""

from typing import NamedTuple

from exfilwatch.sensor.formats.byte_runs import copy_bytes
from exfilwatch.sensor.formats.logs.cells.byte_masks import WIDTH, byte_at, mask_of_unequal
from exfilwatch.sensor.formats.logs.cells.spans import Bytes, Mask, Numbers
from exfilwatch.sensor.formats.logs.json.tokens import (
    BAD,
    LF,
    QUOTE,
    SMALL_N,
    after_scalar,
    after_space,
    after_string,
)
from exfilwatch.sensor.kernels.compile import checked_kernel, inline
from exfilwatch.sensor.kernels.lanes import first_one

OPEN_OBJECT, CLOSE_OBJECT, OPEN_LIST, CLOSE_LIST, COMMA, COLON = b"{}[],:"
MAX_DEPTH = 1000  # objects and lists inside each other
KEY_SIZES = 32  # keys are looked up by their size modulo this

# Nodes that stand for no key.
UNWANTED = 0
ROOT = 1

# The columns of `Tree.nodes`.
KEY_START = 0  # in `Tree.keys`
KEY_SIZE = 1
ALIKE = 2  # the next child of the same parent that is looked up by the same size, or UNWANTED
END = 3  # the nodes after this one and before END are those below it
KIND = 4
NODE_COLUMNS = 5

# The kinds of node. Each kind of leaf has the row of `Findings.copies` with its number.
TEXT = 0  # a leaf of which one value counts: that in a list's first item, and under the last of equal keys
LIST = 1  # a leaf of which all values count, as they are written and with commas between them
BRANCH = 2

# The columns of the stack of open objects and lists.
_NODE = 0
_START = 1
STACK_COLUMNS = 2

_CLOSER_AFTER_OPENER = CLOSE_LIST - OPEN_LIST  # in ASCII, for both kinds of bracket
_NO_DEPTH = MAX_DEPTH + 1


class Tree(NamedTuple):
    """The wanted paths, with a node for each key."""

    keys: Bytes
    nodes: Numbers
    children: Numbers  # by parent and size of key, the first such child, or UNWANTED


class Findings(NamedTuple):
    is_object: Mask  # by row
    has_escaped_key: Mask  # by row. Such a key may be a wanted one, but matches none
    copies: Bytes  # by kind of leaf: the cell of a missing value, which is one byte, and then the values
    sizes: Numbers  # by kind of leaf, how much of its copies is filled
    last_rows: Numbers  # by node, the last row that had it, or -1
    cells: Numbers  # by leaf and row, a span of the copies. Not filled for a leaf that no row had
    is_json: Mask  # by leaf and row, whether the cell is yet to be decoded


@checked_kernel
def scan(text: Bytes, lines: Numbers, tree: Tree, found: Findings, stack: Numbers) -> None:
    """A line feed follows each line. `stack` has a row for each depth from 0.

    The helpers check no bounds, for speed. They read the text only through `byte_masks`, which is safe at any
    place. The copies fit in the size of the text, since no leaf lies in another and each comes after a colon.
    """
    for row in range(len(lines)):
        at = lines[row, 0]
        while at < lines[row, 1] and byte_at(text, at) != OPEN_OBJECT:  # a prefix, such as syslog's
            at += 1
        at = _scan_object(text, at, row, tree, found, stack)
        found.is_object[row] = byte_at(text, at) == LF


@inline
def _scan_object(text: Bytes, at: int, row: int, tree: Tree, found: Findings, stack: Numbers) -> int:
    """Where the object and the space after it end, or BAD.

    Each round reads a key if one is due, then an opening bracket or a scalar, and then all that closes.
    """
    depth = 0
    later_from = _NO_DEPTH  # the depth of the outermost list that is past its first item
    parent = int(ROOT)  # no constant, for which numba would compile the helpers again
    closer = CLOSE_LIST  # the line is read like a list's item, which has no key
    while True:
        if closer == CLOSE_OBJECT:
            node, at = _read_key(text, at, parent, row, tree, found)
            if node != UNWANTED:
                node = _enter(node, row, depth < later_from, tree, found)
        else:
            node = parent if tree.nodes[parent, KIND] == BRANCH else UNWANTED
        start = at
        is_plain = False
        if byte_at(text, at) == OPEN_OBJECT or byte_at(text, at) == OPEN_LIST:
            if depth == MAX_DEPTH:
                return BAD
            depth += 1
            parent = node
            stack[depth, _NODE] = node
            stack[depth, _START] = start
            closer = byte_at(text, start) + _CLOSER_AFTER_OPENER
            at = after_space(text, at + 1)
            if byte_at(text, at) != closer:
                continue
            node = UNWANTED  # it is empty, so no value ends before it closes
        else:
            at, is_plain = after_scalar(text, at)
            if at == BAD:
                return BAD
        while True:
            if node != UNWANTED:
                _copy(text, start, at, is_plain, node, row, tree, found)
            at = after_space(text, at)
            if depth == 0:
                return at
            if byte_at(text, at) != closer:
                break
            at += 1
            node = parent
            start = stack[depth, _START]
            is_plain = False
            if depth == later_from:
                later_from = _NO_DEPTH
            depth -= 1
            parent = stack[depth, _NODE]
            closer = byte_at(text, stack[depth, _START]) + _CLOSER_AFTER_OPENER
        if byte_at(text, at) != COMMA:
            return BAD
        at = after_space(text, at + 1)
        if closer == CLOSE_LIST:
            later_from = min(later_from, depth)


@inline
def _read_key(text: Bytes, at: int, parent: int, row: int, tree: Tree, found: Findings) -> tuple[int, int]:
    """The key's node, and where its value starts, or BAD."""
    if byte_at(text, at) != QUOTE:
        return UNWANTED, BAD
    end, is_plain = after_string(text, at)
    node = UNWANTED
    if is_plain:
        node = _child(text, at + 1, end - 1, parent, tree)
    elif parent != UNWANTED:
        found.has_escaped_key[row] = True
    colon = after_space(text, end)
    if byte_at(text, colon) != COLON:
        return UNWANTED, BAD
    return node, after_space(text, colon + 1)


@inline
def _child(text: Bytes, start: int, stop: int, parent: int, tree: Tree) -> int:
    """The node of the key at the span, or UNWANTED."""
    size = stop - start
    node = tree.children[parent, size & KEY_SIZES - 1]
    while node != UNWANTED:
        key = tree.nodes[node, KEY_START]
        done = 0
        while tree.nodes[node, KEY_SIZE] == size:
            equal = first_one(mask_of_unequal(text, start + done, tree.keys, key + done))
            if min(equal, WIDTH) >= size - done:
                return int(node)
            if equal < WIDTH:
                break
            done += WIDTH
        node = tree.nodes[node, ALIKE]
    return UNWANTED


@inline
def _enter(node: int, row: int, is_first_item: bool, tree: Tree, found: Findings) -> int:
    """Make ready for the node's value. Gives the node, or UNWANTED if the value doesn't count."""
    if not is_first_item and tree.nodes[node, KIND] == TEXT:
        return UNWANTED
    if found.last_rows[node] < 0 and tree.nodes[node, KIND] != BRANCH:
        for each in range(len(found.is_object)):
            found.cells[node, each, 0] = 0
            found.cells[node, each, 1] = 1
    elif found.last_rows[node] == row and is_first_item:  # an equal key came before
        for below in range(node, tree.nodes[node, END]):
            found.cells[below, row, 0] = 0
            found.cells[below, row, 1] = 1
            found.is_json[below, row] = False
    found.last_rows[node] = row
    return node


@inline
def _copy(
    text: Bytes, start: int, stop: int, is_plain: bool, node: int, row: int, tree: Tree, found: Findings
) -> None:
    """Keep the value, if the node is a leaf and the value is not null."""
    kind = tree.nodes[node, KIND]
    if kind == BRANCH or byte_at(text, start) == SMALL_N:
        return
    size = found.sizes[kind]
    if kind == TEXT and not is_plain:
        found.is_json[node, row] = True
    elif kind == TEXT and byte_at(text, start) == QUOTE:
        start += 1
        stop -= 1
    if found.cells[node, row, 0] == 0:
        found.cells[node, row, 0] = size
    copy_bytes(text[start:stop], found.copies[kind, size:])
    size += stop - start
    found.cells[node, row, 1] = size
    found.copies[kind, size] = COMMA
    found.sizes[kind] = size + 1
