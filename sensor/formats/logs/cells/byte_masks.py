"""What kernels use to look at many bytes of a text at once.

A mask has bit n set if the nth byte from a place is marked. Each function reads zeros where the text has
no bytes, so no place is out of bounds.
"""

import numpy as np

from exfilwatch.sensor.kernels import lanes
from exfilwatch.sensor.kernels.compile import inline
from exfilwatch.sensor.kernels.hashing import Bytes

WIDTH = 32  # bytes that one mask covers


@inline
def byte_at(text: Bytes, at: int) -> int:
    """A negative place is outside the text too."""
    place = np.uint64(at)
    return np.int64(text[place]) if place < np.uint64(len(text)) else 0  # type: ignore[return-value]


@inline
def mask_of(text: Bytes, at: int, wanted: int) -> int:
    return lanes.to_bits(lanes.load_within(text, at, WIDTH) == wanted)


@inline
def mask_of_unequal(text: Bytes, at: int, other: Bytes, other_at: int) -> int:
    return lanes.to_bits(lanes.load_within(text, at, WIDTH) != lanes.load_within(other, other_at, WIDTH))
