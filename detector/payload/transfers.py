"""Pieces put in order, and cut where one transfer ends and the next begins."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from exfilwatch.detector.payload.encodings import HEX

FARTHEST_GAP = 200  # missing pieces; a counter that jumps farther has started another transfer
REGULAR_SHARE = 0.6  # of steps or lengths that must be equal for the others to mean something
LEAST_POLLS = 4  # short names of one shape, before they are taken for polling

_NUMBER = re.compile(rb"\d+")


class Name(NamedTuple):
    """A query's name without its domain, with dots between the labels."""

    ts: float
    text: bytes
    qtype: int


class Piece(NamedTuple):
    name: Name
    data: bytes  # still encoded, unless a header was found inside the encoding
    number: int = 0


class Transfer(NamedTuple):
    pieces: list[Piece]
    gaps: dict[int, int]  # how many pieces are missing before each index
    numbered: bool


def commonest(values: Sequence[int]) -> tuple[int, int]:
    """The commonest value, the least of them in a tie, and its count."""
    counts = Counter(values)
    return min(counts.items(), key=lambda item: (-item[1], item[0]), default=(0, 0))


def common_start(texts: Collection[bytes]) -> bytes:
    lowest = min(texts, default=b"")
    pairs = enumerate(zip(lowest, max(texts, default=b""), strict=False))
    return lowest[: next((at for at, (low, high) in pairs if low != high), len(lowest))]


def unwrapped(numbers: Sequence[int], modulus: int) -> list[int]:
    """A counter that wraps around, as one that doesn't: each number goes nearest to the one before."""
    result = list(numbers[:1])
    half = modulus // 2
    for number in numbers[1:]:
        result.append(result[-1] + (number - result[-1] + half) % modulus - half)
    return result


def by_number(pieces: Sequence[Piece]) -> list[Transfer]:
    """A number that comes again is a retry if its data is the same, and else starts a new transfer."""
    rounds: list[dict[int, Piece]] = [{}]
    retries: dict[int, Piece] = {}
    for piece in pieces:
        known = rounds[-1].get(piece.number)
        if known is None:
            rounds[-1][piece.number] = piece
            retries = {}
        elif known.data.lower() == piece.data.lower():
            retries[piece.number] = piece
        else:
            # Two files may begin alike, so the latest retries may have been this transfer's start.
            start = {number: retry for number, retry in retries.items() if number < piece.number}
            rounds.append(start | {piece.number: piece})
            retries = {}
    return [transfer for each in rounds for transfer in _with_gaps([each[key] for key in sorted(each)])]


def _with_gaps(pieces: list[Piece]) -> list[Transfer]:
    if not pieces:
        return []
    steps = [after.number - before.number for before, after in pairwise(pieces)]
    sizes = [len(piece.data) for piece in pieces[:-1]]
    usual, count = commonest(steps)
    offsets = sum(step == size for step, size in zip(steps, sizes, strict=True))
    if 1 in steps:
        missing = [step - 1 for step in steps]
    elif offsets >= max(1, count):
        missing = [
            max(0, -(-step // max(sizes)) - 1) or int(step > size)
            for step, size in zip(steps, sizes, strict=True)
        ]
    elif count >= REGULAR_SHARE * len(steps):
        missing = [max(0, step // usual - 1) for step in steps]
    else:
        missing = [0] * len(steps)
    transfers = [Transfer([pieces[0]], {}, numbered=True)]
    for piece, lost in zip(pieces[1:], missing, strict=True):
        if lost > FARTHEST_GAP:
            transfers.append(Transfer([], {}, numbered=True))
        elif lost:
            transfers[-1].gaps[len(transfers[-1].pieces)] = lost
        transfers[-1].pieces.append(piece)
    return transfers


def distinct(pieces: Sequence[Piece]) -> list[Piece]:
    """The first of each name. A resolver may change the letter case of a retry."""
    firsts: dict[bytes, Piece] = {}
    for piece in pieces:
        firsts.setdefault(piece.name.text.lower(), piece)
    return list(firsts.values())


def usual_length(texts: Sequence[bytes]) -> int:
    """The length of the text that holds the middle character, were the texts sorted by length."""
    lengths = sorted(map(len, texts))
    left = sum(lengths) / 2
    for length in lengths:
        left -= length
        if left <= 0:
            return length
    return 0


def _without_polls(pieces: list[Piece], full: int) -> list[Piece]:
    short = [piece.data for piece in pieces if 2 * len(piece.data) < full]
    shapes = Counter(_NUMBER.sub(b"0", data) for data in short)
    lengths = Counter(map(len, short))
    polls = {data for data in short if shapes[_NUMBER.sub(b"0", data)] >= LEAST_POLLS}
    if len(lengths) <= LEAST_POLLS:
        polls |= {data for data in short if lengths[len(data)] >= LEAST_POLLS}
    return [piece for piece in pieces if piece.data not in polls]


def _without_strays(pieces: Sequence[Piece], full: int) -> list[Piece]:
    """Without short names, such as `www`, that would seem to end a transfer and are no part of it.

    They are asked for more often than the data is, or have characters that none of the data has.
    """
    firsts = distinct(pieces)
    asked = Counter(piece.name.text.lower() for piece in pieces)
    long = [piece for piece in firsts if 2 * len(piece.data) >= full]
    most_asked = max((asked[piece.name.text.lower()] for piece in long), default=0)
    is_hex = len(long) >= LEAST_POLLS and all(HEX.fits(piece.data) for piece in long)

    def is_stray(piece: Piece) -> bool:
        if 2 * len(piece.data) >= full:
            return False
        return asked[piece.name.text.lower()] > 2 * most_asked or (is_hex and not HEX.fits(piece.data))

    return [piece for piece in firsts if not is_stray(piece)]


def _has_end(pieces: Sequence[Piece]) -> bool:
    """Whether the pieces are of one length, but for a shorter last."""
    lengths = [len(piece.data) for piece in pieces]
    return len(lengths) > 2 and len(set(lengths[:-1])) == 1 and lengths[-1] < lengths[0]


def by_arrival(pieces: Sequence[Piece]) -> list[Transfer]:
    """Query types may take turns in one transfer. They part transfers only if each has its own end."""
    types: dict[int, list[Piece]] = {}
    for piece in distinct(pieces):
        types.setdefault(piece.name.qtype, []).append(piece)
    if all(map(_has_end, types.values())):
        return [Transfer(each, {}, numbered=False) for each in types.values()]
    return _cut_at_ends(pieces)


def _cut_at_ends(pieces: Sequence[Piece]) -> list[Transfer]:
    """Where most pieces are of one length, a shorter piece ends a transfer."""
    full = usual_length([piece.data for piece in distinct(pieces)])
    kept = _without_polls(_without_strays(pieces, full), full)
    count = sum(len(piece.data) == full for piece in kept)
    regular = count >= max(2, REGULAR_SHARE * (len(kept) - 1))
    transfers = [Transfer(kept[:1], {}, numbered=False)]
    for before, piece in pairwise(kept):
        if piece.data == before.data:  # a retry with a new nonce
            continue
        if regular and len(before.data) < full:
            transfers.append(Transfer([], {}, numbered=False))
        transfers[-1].pieces.append(piece)
    return transfers if kept else []
