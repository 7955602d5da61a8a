"""Names of one layout, parted by session and numbered by the field that counts."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from exfilwatch.detector.payload.counters import continued, counting, names_sessions
from exfilwatch.detector.payload.layouts import Layout
from exfilwatch.detector.payload.transfers import Name, Piece

NUMERIC_SHARE = 0.7  # of a counter's values that are numbers; the others mark a start or an end
RISING_SHARE = 0.85  # of uneven steps that must go up, for a field to give the order
LEAST_RISING = 8  # values; fewer rise by chance
LONGEST_TICK = 2  # seconds between most of a clock's values, if several names show each

_EPOCH_SECONDS = re.compile(rb"[12]\d{9}")
_OFFSET_BITS = (8, 4, 5, 6)  # a character, as an offset counts characters or the bytes that they spell
_NOTATIONS = (
    (re.compile(rb"[a-z]{0,5}?(\d{1,13})(?:[a-z]{1,5}\d{0,6})?"), 10),  # 7, seq7, 7of20
    (re.compile(rb"(?:0x|[g-z]{0,5})([0-9a-f]{1,8})"), 16),
    (re.compile(rb"([0-9a-z]{1,4})"), 36),
)


class Stream(NamedTuple):
    pieces: list[Piece]  # as they arrived, with repeats
    numbered: bool


class _Row(NamedTuple):
    fields: tuple[bytes, ...]
    data: bytes


class _Counter(NamedTuple):
    explained: int  # steps
    column: int
    numbers: dict[bytes, int]
    modulus: int


def _digits(values: set[bytes], pattern: re.Pattern[bytes]) -> dict[bytes, bytes]:
    """The digits of the values that have the commonest letters around them. A nonce's letters differ."""
    forms: dict[tuple[bytes, bytes], dict[bytes, bytes]] = defaultdict(dict)
    for match in filter(None, map(pattern.fullmatch, sorted(values))):
        value = match[0]
        forms[value[: match.start(1)], value[match.end(1) :]][value] = match[1]
    return max(forms.values(), key=len, default={})


def _counters(rows: Sequence[_Row], column: int) -> list[_Counter]:
    values = {row.fields[column] for row in rows}
    found: list[_Counter] = []
    for pattern, base in _NOTATIONS if len(values) > 1 else ():
        digits = _digits(values, pattern)
        if not digits:
            continue
        counted = [row for row in rows if row.fields[column] in digits]
        if len(counted) < NUMERIC_SHARE * len(rows):
            continue
        numbers = {value: int(text, base) for value, text in digits.items()}
        series = [numbers[row.fields[column]] for row in counted]
        modulus = base ** max(map(len, digits.values()))
        # A field of its own that never repeats is no random number, however many values it takes.
        repeats = len(numbers) < len(series)
        counts = (
            counting(series, [len(row.data) * bits // 8 for row in counted], modulus if repeats else 2**64)
            for bits in _OFFSET_BITS
        )
        count = next(filter(None, counts), None)
        rising = sum(before < after for before, after in pairwise(series))
        if count:
            found.append(_Counter(count.explained, column, numbers, modulus))
            if count.explained == len(rows) - 1:  # no other notation can explain more
                break
        elif base == 10 and len(series) >= LEAST_RISING and rising >= RISING_SHARE * (len(series) - 1):
            found.append(_Counter(rising // 2, column, numbers, modulus))
    return found


def _parse(names: Sequence[Name], layout: Layout) -> dict[bytes, _Row]:
    pattern = layout.pattern()
    at = len(layout.before)
    rows = {}
    for text in dict.fromkeys(name.text for name in names):
        match = pattern.fullmatch(text)
        if match:
            groups = match.groups()
            fields = tuple(map(bytes.lower, groups[:at] + groups[at + 1 :]))
            rows[text] = _Row(fields, groups[at])
    data = b" ".join(row.data for row in rows.values())
    dots = data.count(b".")
    if not dots:
        return rows
    # Some tools end every label of data with a hyphen.
    marked = dots > 1 and dots == data.count(b"-.")
    dropped = b"-." if marked else b"."
    return {text: _Row(row.fields, row.data.translate(None, dropped)) for text, row in rows.items()}


def _is_flag(values: Sequence[bytes], numbers: Sequence[int]) -> bool:
    """Whether the field only marks the first or the last piece."""
    ends = (min(numbers), max(numbers))
    inner = {value for value, number in zip(values, numbers, strict=True) if number not in ends}
    return len(inner) == 1 and len(set(numbers)) == len(numbers) and len(set(map(len, values))) == 1


def _is_clock(values: Sequence[bytes]) -> bool:
    """Whether the field is the time in seconds. Names of one second share it, so it seems to be a session."""
    if not all(map(_EPOCH_SECONDS.fullmatch, values)):
        return False
    seconds = sorted(set(map(int, values)))
    ticks = sum(after - before <= LONGEST_TICK for before, after in pairwise(seconds))
    return len(seconds) < len(values) and 2 * ticks >= len(seconds)


def streams(names: Sequence[Name], layout: Layout) -> list[Stream]:
    """The streams of the names that have the layout, the largest first."""
    parsed = _parse(names, layout)
    rows = list(parsed.values())
    fields = range(len(layout.before) + len(layout.after))
    columns = [column for column in fields if not _is_clock([row.fields[column] for row in rows])]
    candidates = [counter for column in columns for counter in _counters(rows, column)]
    counter = max(candidates, key=lambda each: each.explained, default=None)
    numbers = None
    if counter:
        parsed = {text: row for text, row in parsed.items() if row.fields[counter.column] in counter.numbers}
        rows = list(parsed.values())
        numbers = [counter.numbers[row.fields[counter.column]] for row in rows]
    keys = []
    for column in columns:
        values = [row.fields[column] for row in rows]
        if counter and numbers and (column == counter.column or _is_flag(values, numbers)):
            continue
        if names_sessions(values, numbers):
            keys.append(column)
    sessions = defaultdict(list)
    for name in names:
        row = parsed.get(name.text)
        if row:
            number = counter.numbers[row.fields[counter.column]] if counter else 0
            sessions[tuple(row.fields[column] for column in keys)].append(Piece(name, row.data, number))
    found = [_stream(pieces, counter) for pieces in sessions.values()]
    return sorted(found, key=lambda stream: -sum(map(len, {piece.data for piece in stream.pieces})))


def _stream(pieces: list[Piece], counter: _Counter | None) -> Stream:
    if not counter:
        return Stream(pieces, numbered=False)
    numbers = [piece.number for piece in pieces]
    if len({piece.data for piece in pieces}) <= len(set(numbers)):
        return Stream(pieces, numbered=True)
    numbers = continued(numbers, counter.modulus)
    renumbered = [Piece(each.name, each.data, number) for each, number in zip(pieces, numbers, strict=True)]
    return Stream(renumbered, numbered=True)
