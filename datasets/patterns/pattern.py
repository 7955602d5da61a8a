"""Patterns of names, and the kernel that spells them.

A pattern is text with fields in braces, such as `d{base36:13}.{region@domain}`:

    {hex:8-16}      8 to 16 entries of a list in `words.LISTS`; one if no count is given
    {a|b|}          one of these
    {1-255}         a number; {01-20} pads it with zeros
    {#hex:4}        the row's counter in that alphabet; it wraps at the width, if one is given

After the count come, in this order and each optional: `/40`, a new label before 40 characters are
passed; `~-`, a character between entries; `%5`, only five values in each domain; `@scope`.

A field's value is a hash of the field and of the row's key for that scope. So equal keys give equal
names, and a pool of a million names, or an endless tail of domains, takes no memory.
"""

import re
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.datasets.patterns.words import LISTS
from exfilwatch.sensor.kernels.compile import inline, kernel
from exfilwatch.sensor.names import MAX_LABEL, MAX_NAME, to_labels

Keys = NDArray[np.uint64]
Numbers = NDArray[np.int64]
Bytes = NDArray[np.uint8]

# The columns of a row's keys. A field without a scope belongs to the item: one name of a pool.
SCOPES = ("domain", "item", "client", "visit", "once")
NOTHING = 0  # the number of the empty pattern

_FIELD = re.compile(
    r"\{(?P<source>[^:/~%@}]+)(?::(?P<low>\d+)(?:-(?P<high>\d+))?)?(?:/(?P<width>\d+))?"
    r"(?:~(?P<joint>.))?(?:%(?P<variety>\d+))?(?:@(?P<scope>\w+))?\}"
)
_TEXT, _ENTRIES, _NUMBER, _COUNTER = range(4)  # kinds of field
# The columns of the table of fields, in the order of `_Field`.
_KIND, _FIRST, _SIZE, _LOW, _HIGH, _WIDTH, _JOINT, _VARIETY, _SCOPE, _SALT = range(10)
_DOT = ord(".")
_MAX_DIGITS = 64
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class _Field(NamedTuple):
    kind: int
    first: int  # the entry at which its list starts
    size: int  # entries in its list
    low: int = 0  # the least count of entries, or the least number
    high: int = 0
    width: int = 0  # characters of a label, or digits of a number
    joint: int = 0  # the byte between entries
    variety: int = 0  # values in each domain; 0 for no limit
    scope: int = 0  # an index into SCOPES
    salt: int = 0  # makes equal fields of one pattern differ


class _Program(NamedTuple):
    starts: Numbers  # pattern p is fields[starts[p]:starts[p + 1]]
    fields: Numbers
    edges: Numbers  # entry e is text[edges[e]:edges[e + 1]]
    text: Bytes


class Patterns:
    """Patterns, numbered as they are added. Characters stand for bytes, as in Latin-1."""

    def __init__(self, lists: Mapping[str, Sequence[str]] | None = None) -> None:
        self._lists: dict[str, Sequence[str]] = {**LISTS, **(lists or {})}
        self._numbers = {"": NOTHING}
        self._starts = [0, 0]
        self._longest = [0]
        self._fields: list[_Field] = []
        self._entries: list[str] = []
        self._stored: dict[tuple[str, bool], tuple[int, int, int]] = {}
        self._program: _Program | None = None

    def add(self, pattern: str) -> int:
        """The pattern's number. Raises ValueError for a malformed one."""
        if pattern not in self._numbers:
            seen: Counter[str] = Counter()
            parsed = []
            for part in filter(None, re.split(r"(\{[^{}]*\})", pattern)):
                seen[part] += 1
                parsed.append(self._parse(part, zlib.crc32(f"{part}{seen[part]}".encode())))
            self._fields += [field for field, _ in parsed]
            self._starts.append(len(self._fields))
            self._longest.append(sum(longest for _, longest in parsed))
            self._numbers[pattern] = len(self._numbers)
            self._program = None
        return self._numbers[pattern]

    def spell(self, parts: Numbers, keys: Keys, counters: Numbers) -> tuple[Bytes, Numbers]:
        """A batch's names and offsets: each row's patterns, joined by dots.

        Empty labels vanish, long ones are split, and a name that is too long loses its first labels.
        """
        if self._program is None:
            self._program = _Program(
                np.array(self._starts, np.int64),
                np.array(self._fields, np.int64).reshape(-1, _SALT + 1),
                np.cumsum([0, *map(len, self._entries)], dtype=np.int64),
                np.frombuffer(bytearray("".join(self._entries), "latin-1"), np.uint8),
            )
        # Splitting adds a byte to every 63. Pages of the buffer that stay untouched cost nothing.
        longest = np.array(self._longest) * (MAX_LABEL + 1) // MAX_LABEL + 2
        names = np.empty(longest[parts].sum() + 1, np.uint8)
        offsets = np.zeros(len(parts) + 1, np.int64)
        _spell(self._program, parts, keys, counters, names, offsets)
        return names[: offsets[-1]].copy(), offsets

    def _parse(self, part: str, salt: int) -> tuple[_Field, int]:
        """A row of the table of fields, and the most characters that it can give."""
        if "{" not in part and "}" not in part:
            first, size, longest = self._store(part, literal=True)
            return _Field(_TEXT, first, size), longest
        match = _FIELD.fullmatch(part)
        if not match or (match["scope"] or "item") not in SCOPES:
            raise ValueError(f"{part!r} is not a field of a pattern")
        source = match["source"]
        variety = int(match["variety"] or 0)
        scope = SCOPES.index(match["scope"] or "item")
        span = re.fullmatch(r"(\d+)-(\d+)", source)
        first, size, longest = self._store("digit" if span else source.removeprefix("#"))
        field = partial(_Field, first=first, size=size, variety=variety, scope=scope, salt=salt)
        if span:
            return field(_NUMBER, low=int(span[1]), high=int(span[2]), width=len(span[1])), len(source)
        if source.startswith("#"):
            digits = int(match["low"] or 0)
            return field(_COUNTER, width=digits), (digits or _MAX_DIGITS) * longest
        low = int(match["low"] or 1)
        high = int(match["high"] or low)
        width = int(match["width"] or 0)
        joint = ord(match["joint"] or "\0")
        return field(_ENTRIES, low=low, high=high, width=width, joint=joint), max(low, high) * (longest + 1)

    def _store(self, source: str, literal: bool = False) -> tuple[int, int, int]:
        """Where a list starts among the entries, its size, and the length of its longest entry."""
        if (source, literal) not in self._stored:
            entries: Sequence[str]
            if literal:
                entries = [source]
            elif "|" in source:
                entries = source.split("|")
            else:
                entries = self._lists.get(source, ())
            if not entries:
                raise ValueError(f"{source!r} is not a list that patterns know")
            self._stored[source, literal] = len(self._entries), len(entries), max(map(len, entries))
            self._entries += entries
        return self._stored[source, literal]


def examples(pattern: str, rng: np.random.Generator, count: int) -> list[str]:
    """Names of the pattern from one domain, as text."""
    patterns = _table_for(pattern)
    keys = random_keys(rng, count * len(SCOPES)).reshape(count, -1)
    keys[:, 0] = keys[0, 0]
    names, offsets = patterns.spell(np.full((count, 1), patterns.add(pattern)), keys, np.arange(count))
    wires = (names[start:stop].tobytes() for start, stop in pairwise(offsets))
    return [b".".join(to_labels(wire)).decode("latin-1") for wire in wires]


def example(pattern: str, rng: np.random.Generator) -> str:
    """One name of the pattern, as text."""
    return examples(pattern, rng, 1)[0]


@lru_cache(maxsize=64)
def _table_for(pattern: str) -> Patterns:
    """A table for this pattern alone, kept so that the pattern is parsed once."""
    return Patterns()


def random_keys(rng: np.random.Generator, count: int) -> Keys:
    return rng.integers(0, 1 << 64, count, np.uint64)


def derive(keys: Keys, numbers: NDArray[Any] | int) -> Keys:
    """New keys, each decided by a key and a number."""
    mixed = keys + (np.atleast_1d(numbers).astype(np.uint64) + np.uint64(1)) * _GOLDEN
    _mix_all(mixed)
    return mixed


def fraction(keys: Keys) -> NDArray[np.float64]:
    """Keys as numbers from 0 up to 1."""
    return np.multiply((keys >> np.uint64(11)).view(np.int64), 2.0**-53, dtype=np.float64)


@inline
def mix(key: np.uint64) -> np.uint64:
    """The output function of SplitMix64 (Steele, Lea and Flood, 2014), one step on."""
    key = key + _GOLDEN
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


@inline
def below(key: np.uint64, limit: int) -> Any:
    """A number from 0 up to a limit of at most 2**32."""
    return np.int64(((key >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32))


@kernel
def _mix_all(keys: Keys) -> None:
    for row in range(len(keys)):
        keys[row] = mix(keys[row])


@inline
def _put(out: Bytes, head: int, at: int, byte: int) -> tuple[int, int]:
    """Add a character to the label whose length belongs at `head`; a dot closes it."""
    if (byte == _DOT or at - head > MAX_LABEL) and at - head > 1:
        out[head] = at - head - 1
        head = at
        at += 1
    if byte != _DOT:
        out[at] = byte
        at += 1
    return head, at


@inline
def _put_entry(program: _Program, entry: int, out: Bytes, head: int, at: int) -> tuple[int, int]:
    for place in range(program.edges[entry], program.edges[entry + 1]):
        head, at = _put(out, head, at, program.text[place])
    return head, at


@kernel
def _put_entries(
    program: _Program, field: Numbers, key: np.uint64, out: Bytes, head: int, at: int
) -> tuple[int, int]:
    for index in range(field[_LOW] + below(key, max(field[_HIGH] - field[_LOW], 0) + 1)):
        key = mix(key)
        entry = field[_FIRST] + below(key, field[_SIZE])
        length = program.edges[entry + 1] - program.edges[entry]
        if field[_JOINT]:
            length += 1
        if index and field[_WIDTH] and at - head - 1 + length > field[_WIDTH]:
            head, at = _put(out, head, at, _DOT)
        elif index and field[_JOINT]:
            head, at = _put(out, head, at, field[_JOINT])
        head, at = _put_entry(program, entry, out, head, at)
    return head, at


@kernel
def _put_number(
    program: _Program, field: Numbers, value: int, out: Bytes, head: int, at: int
) -> tuple[int, int]:
    base = max(field[_SIZE], 2)
    unit = 1
    for _ in range(field[_WIDTH] - 1):
        unit *= base
    if field[_KIND] == _NUMBER or not field[_WIDTH]:
        while unit * base <= value:
            unit *= base
    while unit > 0:
        head, at = _put_entry(program, field[_FIRST] + value // unit % field[_SIZE], out, head, at)
        unit //= base
    return head, at


@kernel
def _put_pattern(
    program: _Program, pattern: int, keys: Keys, counter: int, out: Bytes, head: int, at: int
) -> tuple[int, int]:
    for index in range(program.starts[pattern], program.starts[pattern + 1]):
        field = program.fields[index]
        if field[_KIND] == _TEXT:
            head, at = _put_entry(program, field[_FIRST], out, head, at)
            continue
        key = mix(keys[field[_SCOPE]] ^ np.uint64(field[_SALT]))
        if field[_VARIETY]:
            key = mix(mix(keys[0] ^ np.uint64(field[_SALT])) + np.uint64(below(key, field[_VARIETY])))
        if field[_KIND] == _ENTRIES:
            head, at = _put_entries(program, field, key, out, head, at)
        else:
            drawn = field[_LOW] + below(key, max(field[_HIGH] - field[_LOW], 0) + 1)
            value = drawn if field[_KIND] == _NUMBER else counter
            head, at = _put_number(program, field, value, out, head, at)
    return _put(out, head, at, _DOT)


@kernel
def _spell(
    program: _Program, parts: Numbers, keys: Keys, counters: Numbers, out: Bytes, offsets: Numbers
) -> None:
    for row in range(len(parts)):
        start = offsets[row]
        head = start
        at = start + 1
        for part in range(parts.shape[1]):
            head, at = _put_pattern(program, parts[row, part], keys[row], counters[row], out, head, at)
        kept = start
        while head - kept > MAX_NAME:
            kept += 1 + out[kept]
        if kept > start:
            for place in range(head - kept):
                out[start + place] = out[kept + place]
        offsets[row + 1] = start + head - kept
