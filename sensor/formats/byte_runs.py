"""Copy and hash runs of bytes many at a time, which a loop over short names can't."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from exfilwatch.sensor.kernels.compile import inline
from exfilwatch.sensor.kernels.hashing import times

Bytes = NDArray[np.uint8]

_WORD = 8  # bytes
_CASE_BITS = 0x2020202020202020
_ODD = 0x2545F4914F6CDD1D
_POSITIVE = 0x7FFFFFFFFFFFFFFF


@inline
def copy_bytes(source: Bytes, target: Bytes) -> None:
    """As many as both have."""
    _move(source, target, min(len(source), len(target)))


@inline
def fingerprint(name: Bytes) -> int:
    """Tells apart the names of queries that share an ID. It is never negative, and ignores letter case."""
    total = len(name)
    if len(name) < _WORD:
        for byte in name:
            total = times(total ^ (byte | _CASE_BITS), _ODD)
        return total & _POSITIVE
    for at in range(0, len(name), _WORD):
        word = _word_at(name, min(at, len(name) - _WORD))  # the last may overlap the one before
        total = times(total ^ total >> 32 ^ (word | _CASE_BITS), _ODD)
    return total & _POSITIVE


def _define_move(context: Any, source: Any, target: Any, count: Any) -> Any:
    """`_move(source, target, count)` is C's memmove. It checks no bounds."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = context.make_array(source)(context, builder, arguments[0]).data
        place = context.make_array(target)(context, builder, arguments[1]).data
        cgutils.raw_memmove(builder, place, start, arguments[2], 1)

    return types.void(source, target, types.int64), generate


def _define_word_at(context: Any, data: Any, at: Any) -> Any:
    """`_word_at(data, at)` loads eight bytes in the machine's order. It checks no bounds."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = context.make_array(data)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(start, [arguments[1]]), ir.IntType(64).as_pointer())
        return builder.load(address, align=1)

    return types.int64(data, types.int64), generate


_move = intrinsic(_define_move)
_word_at = intrinsic(_define_word_at)
