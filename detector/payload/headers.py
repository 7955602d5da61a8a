"""A counter at a fixed place at the start or the end of each piece, with no separator to show it."""

import re
import string
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from exfilwatch.detector.payload.counters import (
    LARGEST_HEADER,
    LARGEST_STEP,
    Count,
    continued,
    counting,
    names_sessions,
)
from exfilwatch.detector.payload.transfers import Piece, Transfer, by_number, distinct, usual_length

LEAST_PIECES = 4  # fewer show a counter by chance
LEAST_FOLLOWING = 10  # unpadded numbers; fewer keep one width, and digits of data may count so far
CERTAIN_SHARE = 0.7  # of steps
UNIQUE_SHARE = 0.9  # of numbers
SAMPLE = 48  # pieces in which a counter is first looked for
LONGEST_SAMPLE = 1000  # pieces in which it is looked for if they may have arrived in any order

_DIGITS = 6  # at most, in a counter between delimiters
_LEADING_NUMBER = re.compile(rb"[A-Za-z]{0,8}(\d{1,%d})" % _DIGITS)
_DELIMITED = re.compile(rb"((?:[\w.-]{1,32}[|:;,]){0,3}?)(\d{1,%d})[|:;,]" % _DIGITS)


class Notation(NamedTuple):
    parse: Callable[[bytes], int]
    base: int
    widths: tuple[int, ...]
    characters: frozenset[int] = frozenset(range(256))  # `parse` refuses all others
    high_first: bool = True


_IN_DECIMAL = frozenset(f"{string.digits}{string.whitespace}+-_".encode())
_DECIMAL = Notation(int, 10, (2, 3, 4, 6), _IN_DECIMAL)
_HEX = Notation(partial(int, base=16), 16, (2, 3, 4, 6), _IN_DECIMAL.union(b"abcdefxABCDEFX"))
_BIG_ENDIAN = Notation(int.from_bytes, 256, (1, 2, 4))
_LITTLE_ENDIAN = Notation(partial(int.from_bytes, byteorder="little"), 256, (2, 4), high_first=False)
IN_TEXT = (_DECIMAL, _HEX)
IN_BYTES = (_DECIMAL, _HEX, _BIG_ENDIAN, _LITTLE_ENDIAN)


class _Window(NamedTuple):
    start: int  # negative in a trailer
    width: int
    notation: Notation

    def number(self, data: bytes) -> int:
        """Raises ValueError if the piece has no number there."""
        return self.notation.parse(data[self.start :][: self.width])

    def numbers(self, texts: Sequence[bytes]) -> list[int]:
        """The same for many pieces, at less cost."""
        parse = self.notation.parse
        start = self.start
        width = self.width
        return [parse(text[start:][:width]) for text in texts]

    @property
    def modulus(self) -> int:
        return int(self.notation.base**self.width)


def _columns(texts: Sequence[bytes]) -> dict[int, set[int]]:
    """The values that each place near an end has. Places count back from the end as -1, -2 and so on."""
    reach = min(LARGEST_HEADER, *map(len, texts))
    heads = zip(*(text[:reach] for text in texts), strict=True)
    tails = zip(*(text[len(text) - reach :] for text in texts), strict=True)
    return dict(enumerate(map(set, heads))) | dict(enumerate(map(set, tails), -reach))


def _windows(columns: dict[int, set[int]], notation: Notation, size: int) -> Iterator[tuple[_Window, int]]:
    """Those whose lowest digit varies, and whose highest varies no more than a counter's would.

    Each comes with the number of values that its highest digit has.
    """
    variety = {place: len(values) for place, values in columns.items() if values <= notation.characters}
    steady = max(2, min(notation.base, size) // 2 + 1)
    for width in notation.widths:
        for start in variety:
            last = start + width - 1
            if last not in variety or start < 0 <= last:
                continue
            high, low = (start, last) if notation.high_first else (last, start)
            if variety[low] > 2 and (width == 1 or variety[high] <= steady):
                yield _Window(start, width, notation), variety[high]


def _count(window: _Window, texts: Sequence[bytes]) -> Count | None:
    try:
        numbers = window.numbers(texts)
    except ValueError:
        return None
    different = len(set(numbers))
    modulus = window.modulus
    if 2 * different < min(len(numbers) // 2, modulus):
        return None
    # Data that varies little also fills a range of values, so numbers that repeat must arrive in order.
    if different < UNIQUE_SHARE * len(numbers):
        modulus = 0
    count = counting(numbers, list(map(len, texts)), modulus)
    if not count or count.explained < LEAST_PIECES - 1:
        return None
    # The letters of a text lie side by side too, so a counter must start low or count nearly without fail.
    if min(numbers) > 1 and count.explained < CERTAIN_SHARE * (len(numbers) - 1):
        return None
    return count


def _find(texts: Sequence[bytes], notations: Sequence[Notation]) -> tuple[_Window, Count] | None:
    sample = texts[:SAMPLE]
    columns = _columns(sample)
    found = []
    for notation in notations:
        for window, high_values in _windows(columns, notation, len(sample)):
            # Only a window with a steady high digit is worth the longer look.
            if high_values <= 2 or _count(window, sample):
                count = _count(window, texts)
                if count:
                    found.append((window, count))
    return max(found, key=_rank, default=None)


def _rank(candidate: tuple[_Window, Count]) -> tuple[bool, int, bool, int]:
    window, count = candidate
    return count.step <= 1, count.explained, window.start >= 0, -window.width


def _extent(window: _Window, count: Count, texts: Sequence[bytes]) -> int:
    """How much of a piece is header: up to the counter, and the steady places next to it."""
    direction = 1 if window.start >= 0 else -1
    extent = window.start + window.width if direction == 1 else -window.start
    if count.step == 0 and count.header >= extent:
        return count.header
    most_values = 2 if len(texts) >= 4 * LEAST_PIECES else 1
    steady = {place for place, values in _columns(texts).items() if len(values) <= most_values}
    while (extent if direction == 1 else -extent - 1) in steady:
        extent += 1
    return extent


def by_header(pieces: Sequence[Piece], notations: Sequence[Notation]) -> list[Transfer]:
    """The transfers that a counter in the pieces shows, without their headers. Empty if there is none."""
    texts = [piece.data for piece in distinct(pieces)]
    full = usual_length(texts)
    texts = [text for text in texts if 2 * len(text) > full][:LONGEST_SAMPLE]
    found = _find(texts, notations) if len(texts) >= LEAST_PIECES else None
    if not found:
        return []
    window, count = found
    extent = _extent(window, count, texts)
    numbers = window.numbers(texts)
    places = range(window.start) if window.start >= 0 else range(window.start + window.width, 0)
    keys = [place for place in places if names_sessions([text[place] for text in texts], numbers)]
    # A poll of another shape holds no number, or one far from the others.
    reach = count.step or LARGEST_STEP
    near = range(min(numbers) - reach, max(numbers) + reach + 1)
    sessions = defaultdict(list)
    for piece in pieces:
        body = piece.data[extent:] if window.start >= 0 else piece.data[:-extent]
        with suppress(ValueError):
            number = window.number(piece.data)
            if body and (number in near or 2 * len(piece.data) > full or len(texts) == LONGEST_SAMPLE):
                sessions[bytes(piece.data[place] for place in keys)].append(Piece(piece.name, body, number))
    return [transfer for each in sessions.values() for transfer in by_number(_unwrap(each, window.modulus))]


def by_delimiter(pieces: Sequence[Piece]) -> list[Transfer]:
    """The same for decoded pieces that start with fields of text, such as `host7|12|`."""
    matches = [(piece, _DELIMITED.match(piece.data)) for piece in distinct(pieces)]
    sessions = defaultdict(list)
    for piece, match in matches:
        if match:
            sessions[match[1]].append(Piece(piece.name, piece.data[match.end() :], int(match[2])))
    largest = max(sessions.values(), key=len, default=[])
    numbers = [piece.number for piece in largest]
    if len(largest) < LEAST_PIECES or sum(map(len, sessions.values())) < CERTAIN_SHARE * len(matches):
        return []
    if not counting(numbers, [len(piece.data) for piece in largest], modulus=10**_DIGITS):
        return []
    return [transfer for each in sessions.values() for transfer in by_number(each)]


def by_leading_number(pieces: Sequence[Piece]) -> list[Transfer]:
    """The same for a decimal counter that is not padded, and so grows longer: `data9x`, `data10x`.

    Digits of the data may follow it, so each piece gets the reading that is nearest to the number expected.
    """
    firsts = distinct(pieces)
    if len(firsts) < LEAST_FOLLOWING:
        return []
    numbered = []
    expected = 0
    followed = 0
    for piece in firsts:
        match = _LEADING_NUMBER.match(piece.data)
        if not match:
            continue
        widths = range(1, len(match[1]) + 1) if not match[1].startswith(b"0") else [1]
        readings = [(abs(int(match[1][:width]) - expected), width) for width in widths]
        distance, width = min(readings)
        number = int(match[1][:width])
        followed += distance == 0
        expected = number + 1
        numbered.append(Piece(piece.name, piece.data[match.start(1) + width :], number))
    if followed < max(LEAST_FOLLOWING, CERTAIN_SHARE * len(firsts)):
        return []
    return by_number(numbered)


def _unwrap(pieces: list[Piece], modulus: int) -> list[Piece]:
    numbers = continued([piece.number for piece in pieces], modulus)
    return [Piece(piece.name, piece.data, number) for piece, number in zip(pieces, numbers, strict=True)]
