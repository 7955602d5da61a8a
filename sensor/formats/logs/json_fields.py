"""Lines of JSON as columns of cells. msgspec decodes only the fields that a format names."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import repeat
from operator import attrgetter, is_
from typing import Any

import msgspec

from exfilwatch.sensor.formats.logs.columns import UNSET, Cells, first_given

Path = tuple[str, ...]  # the keys that lead to a field

MAX_KEYS = 8  # in a path

_ABSENT = msgspec.Raw(UNSET)
_DECODE_ERRORS = (msgspec.MsgspecError, ValueError, RecursionError)
_CONTROL = re.compile(rb"[\x00-\x08\x0a-\x0c\x0e-\x1f]")
_LENIENT = json.JSONDecoder(parse_float=str, parse_int=str, strict=False)
_ESCAPE = re.compile(rb"\\(?:(u[dD][89a-fA-F])|.)", re.DOTALL)


class Fields:
    """The name a.b is found both as {"a": {"b": 1}} and as {"a.b": 1}. Of a list, the first item counts."""

    def __init__(self, wrapper: Path, names: Iterable[str]) -> None:
        self._paths = {name: [wrapper + path for path in _spellings(name)] for name in names}
        self._root = _Node(path for paths in self._paths.values() for path in paths)
        self._decode = msgspec.json.Decoder(self._root.struct).decode
        self._nodes: dict[Path, list[Any] | None] = {}

    def load(self, lines: list[bytes]) -> list[int]:
        """Decode the lines, and give the places of those that hold no JSON object, which are left out."""
        records: list[Any] = []
        bad: list[int] = []
        decoded = map(self._decode, lines)
        while len(records) + len(bad) < len(lines):
            try:
                records.extend(decoded)  # keeps what came before an error
            except _DECODE_ERRORS:
                place = len(records) + len(bad)
                try:
                    records.append(self._decode(_repaired(lines[place])))
                except _DECODE_ERRORS:
                    bad.append(place)
        self._nodes = {(): records}
        return bad

    def column(self, names: list[str]) -> Cells | None:
        """Each record's first given field. None if no record has any."""
        return first_given(map(_texts, self._joined(names, every_item=False)))

    def lists(self, names: list[str]) -> Cells | None:
        """The same with every item of a list, between commas, and with quotes and escapes left in."""
        return first_given(map(_without_nulls, self._joined(names, every_item=True)))

    def _joined(self, names: list[str], every_item: bool) -> Iterator[bytes]:
        """For each path that any record has, its values as JSON, a line each."""
        for path in (path for name in names for path in self._paths[name]):
            parent = self._root.at(path[:-1])
            if parent.children[path[-1]].children:  # another name leads through this one
                continue
            attribute = parent.attributes[path[-1]]
            values = self._values(path[:-1]) if every_item and len(path) > 1 else None
            if values and list in set(map(type, values)):
                cells = [_items(value, attribute) if value else _ABSENT for value in values]
            else:
                cells = list(map(attrgetter(attribute), self._objects(path[:-1]) or []))
            if not all(map(is_, cells, repeat(_ABSENT))):
                cells.append(b"")
                yield b"\n".join(cells)

    def _values(self, path: Path) -> list[Any] | None:
        """What each record has at the path, of any type. None if no record has anything there."""
        parents = self._objects(path[:-1])
        if not parents:
            return None
        values = list(map(attrgetter(self._root.at(path[:-1]).attributes[path[-1]]), parents))
        return values if any(values) else None

    def _objects(self, path: Path) -> list[Any] | None:
        """The object that each record has at the path, or else an empty one."""
        if path not in self._nodes:
            values = self._values(path)
            struct = self._root.at(path).struct
            if values and set(map(type, values)) != {struct}:
                empty = struct()
                values = [value[0] if type(value) is list and value else value for value in values]
                values = [value if type(value) is struct else empty for value in values]
            self._nodes[path] = values
        return self._nodes[path]


class _Node:
    """A JSON object, with the keys that are wanted of it."""

    def __init__(self, paths: Iterable[Path]) -> None:
        below: dict[str, list[Path]] = {}
        for path in filter(None, paths):
            below.setdefault(path[0], []).append(path[1:])
        self.children = {key: _Node(rest) for key, rest in below.items()}
        self.attributes = {key: f"field{number}" for number, key in enumerate(below)}
        self.struct: Any = None
        if below:
            fields = [(self.attributes[key], *child._annotation()) for key, child in self.children.items()]
            keys = {attribute: key for key, attribute in self.attributes.items()}
            self.struct = msgspec.defstruct("Object", fields, rename=keys, gc=False)

    def at(self, path: Path) -> "_Node":
        return self.children[path[0]].at(path[1:]) if path else self

    def _annotation(self) -> tuple[Any, Any]:
        """The type and default of this node as a field. Any type is taken, so that none costs a record."""
        if not self.children:
            return msgspec.Raw, _ABSENT
        item = self.struct | str | float | bool | None
        return item | list[item], None  # type: ignore[valid-type]


@cache
def _spellings(name: str) -> list[Path]:
    """Every way to take some of the name's dots for nesting."""
    parts = name.split(".", MAX_KEYS - 1)
    found: list[Path] = []
    for count in range(1, len(parts)):
        key = ".".join(parts[:count])
        found += [(key, *rest) for rest in _spellings(".".join(parts[count:]))]
    return [*found, (name,)]


def _items(value: Any, attribute: str) -> Any:
    if type(value) is list:
        if len(value) == 1:
            return getattr(value[0], attribute, b"")
        return b",".join([getattr(item, attribute, b"") for item in value])
    return getattr(value, attribute, _ABSENT)


def _repaired(line: bytes) -> bytes:
    """Without a syslog prefix, and with what JSON forbids but loggers write made legal."""
    line = _CONTROL.sub(lambda byte: b"\\u%04x" % ord(byte[0]), line[line.index(b"{") :])
    return _ESCAPE.sub(lambda escape: b"\\" + escape[0] if escape[1] else escape[0], line)


def _without_nulls(joined: bytes) -> Cells:
    cells = Cells.from_lines(joined)
    is_null = cells.among(b"null")
    return cells.replaced(is_null, Cells.unset(int(is_null.sum()))) if is_null.any() else cells


def _texts(joined: bytes) -> Cells:
    raw = _without_nulls(joined)
    is_odd = raw.containing(b"\\") | raw.starting_with(b"[{")
    cells = raw.trimmed(b'"')
    if not is_odd.any():
        return cells
    return cells.replaced(is_odd, Cells.from_list(list(map(_text, raw.take(is_odd)))))


def _text(raw: bytes) -> bytes:
    try:
        value = _LENIENT.decode(raw.decode(errors="surrogateescape"))
        if isinstance(value, list) and value:
            value = value[0]
        return value.encode(errors="surrogateescape") if isinstance(value, str) else UNSET
    except (ValueError, RecursionError):
        return UNSET
