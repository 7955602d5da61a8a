"""Which part of a name is data, and which parts are fields before and after it."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from exfilwatch.detector.payload.transfers import usual_length

SAMPLE = 32  # names from which a layout is learned
AGREEING_SHARE = 0.85  # of them that must have the same separator after a field
MOST_FIELDS = 10  # on each side of the data
MOST_CHOICES = 3  # fields on each side that may also be data, so that both readings are tried
FULL_LABEL = 48  # characters; a short label after one this long is likely the rest of the data

_SEPARATOR = re.compile(rb"([._-])")
_PADDING = re.compile(rb"=+|0{3,6}")
_NUMBER = re.compile(rb"[A-Za-z]{0,5}\d{1,10}|\d{1,10}[A-Za-z]{1,5}")


class Layout(NamedTuple):
    """The separator that ends each field before the data, and the one that starts each field after it."""

    before: bytes
    after: bytes

    def pattern(self) -> re.Pattern[bytes]:
        """Its groups are the fields and the data, in their order."""
        head = b"".join(rb"([^._-]*+)" + re.escape(bytes([mark])) for mark in self.before)
        tail = b"".join(re.escape(bytes([mark])) + rb"([^._-]*+)" for mark in self.after)
        return re.compile(head + rb"(.+)" + tail, re.DOTALL)


class _Side(NamedTuple):
    separators: bytes  # from the name's end inwards
    depths: list[int]  # how many fields there may be, the likeliest first


def _typical(texts: Sequence[bytes]) -> list[bytes]:
    """Long names with the number of labels that holds the most characters."""
    weights: Counter[int] = Counter()
    for text in texts:
        weights[text.count(b".")] += len(text) ** 2
    dots = weights.most_common(1)[0][0]
    alike = [text for text in texts if text.count(b".") == dots]
    full = usual_length(alike)
    long = [text for text in alike if 3 * len(text) >= 2 * full]
    return long[:: max(1, len(long) // SAMPLE)][:SAMPLE]


def _is_full(inwards: list[bytes], widest: int) -> bool:
    """Whether the first token looks like a label that was filled with data, so that more may follow."""
    return len(inwards[0]) >= FULL_LABEL or [len(token) for token in inwards[:3]] == [widest, 1, widest]


def _side(rows: list[list[bytes]], *, trailing: bool) -> _Side:
    """Each row is a name's tokens and separators in turn, from one end inwards."""
    widest = max(len(token) for row in rows for token in row)
    separators = b""
    sure = likely = 0
    for at in range(0, 2 * MOST_FIELDS, 2):
        marks = Counter(row[at + 1] for row in rows if len(row) > at + 1).most_common(1)
        if not marks or marks[0][1] < AGREEING_SHARE * len(rows):
            break
        separator = marks[0][0]
        rows = [row for row in rows if row[at + 1 : at + 2] == [separator]]
        column = [row[at] for row in rows]
        width = max(map(len, column))
        if trailing and not width:  # hyphens that stand for padding
            break
        narrow = 2 * width <= widest
        repeated = len(rows) > 1 and len(set(column)) == 1
        if width >= FULL_LABEL and 2 * len(set(column)) > len(rows):  # too long for a nonce
            break
        plain = narrow and (2 * len(set(column)) <= len(rows) or all(map(_NUMBER.fullmatch, column)))
        rest = trailing and separator == b"." and _is_full(rows[0][at + 2 :], widest)
        padding = rest and _PADDING.fullmatch(column[0])
        if likely == len(separators) and not padding and (repeated or plain or (narrow and not rest)):
            likely += 1
            if repeated or (plain and not rest):
                sure = likely
        separators += separator
    deepest = min(len(separators), max(likely, sure + MOST_CHOICES))
    depths = sorted(range(sure, deepest + 1), key=lambda depth: abs(depth - likely))
    return _Side(separators, depths)


def layouts(texts: Sequence[bytes]) -> list[Layout]:
    """The layouts that the names may have, the likeliest first."""
    rows = [_SEPARATOR.split(text) for text in _typical(texts)]
    head = _side(rows, trailing=False)
    tail = _side([row[::-1] for row in rows], trailing=True)
    separators = max(map(len, rows)) // 2
    return [
        Layout(head.separators[:before], tail.separators[:after][::-1])
        for before, after in product(head.depths, tail.depths)
        if before + after <= separators
    ]
