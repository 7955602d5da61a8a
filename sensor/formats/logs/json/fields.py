"""Lines of JSON as columns of cells, for only the fields that a format names."""

import json
import re
from collections.abc import Container, Iterable
from functools import cache

import numpy as np

from exfilwatch.sensor.formats.logs.cells.byte_masks import WIDTH
from exfilwatch.sensor.formats.logs.cells.columns import UNSET, Cells, first_given
from exfilwatch.sensor.formats.logs.json import scanner
from exfilwatch.sensor.formats.logs.json.scanner import BRANCH, KIND, LIST, ROOT, TEXT, Findings, Tree

Path = tuple[str, ...]  # the keys that lead to a field

MAX_KEYS = 8  # in a path

_LENIENT = json.JSONDecoder(parse_float=str, parse_int=str, strict=False)
_STRING = re.compile(rb'("(?:[^"\\]++|\\.)*+")([ \t\r]*+:)?')  # and the colon that makes it a key
_SURROGATE = re.compile(rb"\\u[dD]")
_ESCAPE = re.compile(rb"\\(?:u[dD][89abAB]..\\u[dD][c-fC-F]|(u[dD][89a-fA-F])|.)")  # group 1: half a pair


class Fields:
    """The name a.b is found both as {"a": {"b": 1}} and as {"a.b": 1}. Of a list, the first item counts."""

    def __init__(self, wrapper: Path, names: Iterable[str], listed: Container[str] = ()) -> None:
        """`listed` are those of the names of which every value counts, not only that in a list's first item.

        Their cells hold the values between commas, with quotes and escapes left in.
        """
        paths = {name: [wrapper + path for path in _spellings(name)] for name in names}
        parents = {path[:size] for spelled in paths.values() for path in spelled for size in range(len(path))}
        ordered = sorted(parents.union(*paths.values()))  # so each path is followed by those below it
        nodes = {path: node for node, path in enumerate(ordered, ROOT)}
        # A path through which another leads holds an object, and no value.
        self._leaves = {name: [nodes[path] for path in paths[name] if path not in parents] for name in paths}
        self._tree = _tree(nodes)
        for name, leaves in self._leaves.items():
            self._tree.nodes[leaves, KIND] = LIST if name in listed else TEXT

    def read(self, lines: Cells) -> "Records":
        """A line feed must follow each of the lines in their data."""
        found = self._scan(lines)
        if found.has_escaped_key.any():
            lines = lines.converted(found.has_escaped_key & found.is_object, _with_plain_keys)
            found = self._scan(lines)
        return Records(found, self._tree, self._leaves)

    def _scan(self, lines: Cells) -> Findings:
        nodes = len(self._tree.nodes)
        found = Findings(
            is_object=np.zeros(len(lines), bool),
            has_escaped_key=np.zeros(len(lines), bool),
            copies=np.empty((BRANCH, len(UNSET) + len(lines.data)), np.uint8),
            sizes=np.full(BRANCH, len(UNSET)),
            last_rows=np.full(nodes, -1),
            cells=np.empty((nodes, len(lines), 2), np.int64),
            is_json=np.zeros((nodes, len(lines)), bool),
        )
        found.copies[:, 0] = ord(UNSET)
        stack = np.zeros((scanner.MAX_DEPTH + 1, scanner.STACK_COLUMNS), np.int64)
        scanner.scan(lines.text, lines.spans, self._tree, found, stack)
        return found


class Records:
    """The lines that hold a JSON object. A column has a row for each of those."""

    def __init__(self, found: Findings, tree: Tree, leaves: dict[str, list[int]]) -> None:
        self.is_object = found.is_object  # of each line
        self._found = found
        self._leaves = leaves
        self._kinds = tree.nodes[:, KIND]
        self._copies = [
            copies[:size].tobytes() for copies, size in zip(found.copies, found.sizes, strict=True)
        ]
        self._rows = slice(None) if found.is_object.all() else found.is_object

    def column(self, names: list[str]) -> Cells | None:
        """Each record's first given field. None if no record has any."""
        leaves = [leaf for name in names for leaf in self._leaves[name] if self._found.last_rows[leaf] >= 0]
        return first_given(list(map(self._cells, leaves)))

    def _cells(self, leaf: int) -> Cells:
        cells = Cells(self._copies[self._kinds[leaf]], self._found.cells[leaf]).take(self._rows)
        return cells.converted(self._found.is_json[leaf, self._rows], _text)


@cache
def _spellings(name: str) -> list[Path]:
    """Every way to take some of the name's dots for nesting."""
    parts = name.split(".", MAX_KEYS - 1)
    found: list[Path] = []
    for count in range(1, len(parts)):
        key = ".".join(parts[:count])
        found += [(key, *rest) for rest in _spellings(".".join(parts[count:]))]
    return [*found, (name,)]


def _tree(numbers: dict[Path, int]) -> Tree:
    nodes = np.zeros((ROOT + len(numbers), scanner.NODE_COLUMNS), np.int64)
    children = np.zeros((len(nodes), scanner.KEY_SIZES), np.int64)
    nodes[:, KIND] = BRANCH
    keys = b""
    for path, node in numbers.items():
        for size in range(len(path) + 1):
            nodes[numbers[path[:size]], scanner.END] = node + 1
        if path:
            key = path[-1].encode()
            slot = numbers[path[:-1]], len(key) % scanner.KEY_SIZES
            nodes[node, scanner.KEY_START] = len(keys)
            nodes[node, scanner.KEY_SIZE] = len(key)
            nodes[node, scanner.ALIKE] = children[slot]
            children[slot] = node
            keys += key
    keys += bytes(WIDTH)  # the last bytes of a text are slow to compare
    return Tree(np.frombuffer(keys, np.uint8), nodes, children)


def _with_plain_keys(line: bytes) -> bytes:
    """With no escape in a key that can do without."""

    def respell(string: re.Match[bytes]) -> bytes:
        if not string[2]:
            return string[0]
        key = _text(string[1])
        return string[0] if any(byte in key for byte in b'"\\\n') else b'"%s":' % key

    return _STRING.sub(respell, line[line.index(b"{") :]) + b"\n"


def _text(value: bytes) -> bytes:
    """Of a string, or of a list's first item. Half a surrogate pair stays as it is written."""
    if _SURROGATE.search(value):
        value = _ESCAPE.sub(lambda escape: b"\\" + escape[0] if escape[1] else escape[0], value)
    try:
        decoded = _LENIENT.decode(value.decode(errors="surrogateescape"))
    except RecursionError:
        return UNSET
    if isinstance(decoded, list) and decoded:
        decoded = decoded[0]
    return decoded.encode(errors="surrogateescape") if isinstance(decoded, str) else UNSET
