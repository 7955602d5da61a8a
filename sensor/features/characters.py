"""The classes of a label's characters, found for all of them at once: a label has at most 63."""

from typing import NamedTuple

import numpy as np

from exfilwatch.sensor.kernels import lanes
from exfilwatch.sensor.kernels.compile import inline
from exfilwatch.sensor.kernels.hashing import Bytes

_WIDTH = 64  # bytes that are read, whatever the label's length
_CASE_BIT = 0x20


class Characters(NamedTuple):
    """In each, bit i stands for character i."""

    digits: int
    letters: int
    capitals: int
    vowels: int
    hexadecimal: int
    base32: int
    hyphens: int
    underscores: int


def padded(names: Bytes) -> Bytes:
    """A copy in which every label can be classified."""
    return np.concatenate([names, np.zeros(_WIDTH, np.uint8)])


@inline
def classify(label: Bytes) -> Characters:
    """The label must be part of a `padded` buffer."""
    text = lanes.load(label, 0, _WIDTH)
    lower = text | _CASE_BIT
    inside = ~(-1 << len(label))
    # Bytes wrap around below zero, so one comparison tests a range.
    digits = lanes.to_bits(text - ord("0") < 10) & inside
    letters = lanes.to_bits(lower - ord("a") < 26) & inside
    vowels = (lower == ord("a")) | (lower == ord("e")) | (lower == ord("i"))
    vowels = vowels | (lower == ord("o")) | (lower == ord("u"))
    return Characters(
        digits=digits,
        letters=letters,
        capitals=lanes.to_bits(text - ord("A") < 26) & inside,
        vowels=lanes.to_bits(vowels) & inside,
        hexadecimal=digits | lanes.to_bits(lower - ord("a") < 6) & inside,
        base32=letters | lanes.to_bits(text - ord("2") < 6) & inside,
        hyphens=lanes.to_bits(text == ord("-")) & inside,
        underscores=lanes.to_bits(text == ord("_")) & inside,
    )


@inline
def part_size(label: Bytes, separators: int, start: int) -> int:
    """The characters from `start` up to the next separator, or the label's end."""
    return min(lanes.first_one(separators >> start), len(label) - start)
