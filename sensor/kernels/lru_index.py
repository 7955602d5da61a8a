"""A table of fixed size that remembers recent keys: the index of all bounded state.

A key may sit in any of the eight entries of one bucket, which fill one cache line. An entry holds
24 bits of the key, a level, and when it was last touched. A new key replaces the entry that has
been idle longest, after each level has taken half a day off its idleness. So a flood of keys that
come once displaces only its like, and a slow channel that has earned a level outlasts it. Two entries
of a bucket are left to keys with no level, so that a flood of keys that have one can't keep new ones out.
"""

import mmap
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from exfilwatch.sensor.kernels import lanes
from exfilwatch.sensor.kernels.compile import inline

Index = NDArray[np.int64]

WAYS = 8
TOP_LEVEL = 7
TICKS = 8  # to a second
NEVER = 1 << 40  # the age of a key that wasn't there
_NEWCOMER_WAYS = 2
_WAY_NUMBERS = np.arange(WAYS)
_LINE = 64
_TIME_BITS, _LEVEL_BITS = 36, 3
_TIME_MASK = (1 << _TIME_BITS) - 1
_TAG_SHIFT = _TIME_BITS + _LEVEL_BITS
_TAG_MASK = (1 << 24) - 1
_LEVEL_TICKS = 12 * 3600 * TICKS


def table(size: int, dtype: Any = np.int64) -> NDArray[Any]:
    """Zeros that start on a cache line. Memory is taken only as they are touched."""
    length = size * np.dtype(dtype).itemsize
    raw = np.zeros(length + _LINE, np.uint8)
    start = -raw.ctypes.data % _LINE
    return np.asarray(raw[start : start + length].view(dtype))


def sparse_table(size: int, dtype: Any) -> NDArray[Any]:
    """The same for large records of which much stays unused. numpy would ask for pages of 2 MB."""
    return np.frombuffer(mmap.mmap(-1, size * np.dtype(dtype).itemsize, mmap.MAP_PRIVATE), dtype)


@inline
def to_ticks(ts: float) -> int:
    return int(ts * TICKS) & _TIME_MASK


@inline
def bucket(index: Index, key: int) -> int:
    return (((key & 0xFFFFFFFF) * (len(index) // WAYS)) >> 32) * WAYS


@inline
def find(index: Index, key: int, now: int) -> tuple[int, int]:
    """The key's slot and the ticks since it was touched, or -1 and NEVER."""
    first = bucket(index, key)
    ways = lanes.to_bits(lanes.load(index, first, WAYS) >> _TAG_SHIFT == _tag(key))
    if not ways:
        return -1, NEVER
    slot = first + lanes.first_one(ways)
    return slot, abs(now - (int(index[np.uint64(slot)]) & _TIME_MASK))


@inline
def claim(index: Index, key: int, now: int) -> tuple[int, int]:
    """As `find`, but a key that isn't there takes a slot, at level 0."""
    slot, age = find(index, key, now)
    if slot < 0:
        slot = _victim(index, bucket(index, key), now)
        index[slot] = _tag(key) << _TAG_SHIFT | now
    return slot, age


@inline
def _victim(index: Index, first: int, now: int) -> int:
    entries = lanes.load(index, first, WAYS)
    if lanes.to_bits(entries == 0):
        return first + lanes.greatest(lanes.where(entries == 0, lanes.load(_WAY_NUMBERS, 0, WAYS), 0))
    levels = entries >> _TIME_BITS & TOP_LEVEL
    ahead = (entries & _TIME_MASK) - now
    idle = lanes.where(ahead > 0, ahead, ahead * -1) - levels * _LEVEL_TICKS
    ranks = idle * WAYS + lanes.load(_WAY_NUMBERS, 0, WAYS)
    with_level = (levels > 0) & (levels < TOP_LEVEL)
    if lanes.count_ones(lanes.to_bits(levels == 0)) <= _NEWCOMER_WAYS and lanes.to_bits(with_level):
        ranks = lanes.where(with_level, ranks, -NEVER * WAYS)
    return first + (lanes.greatest(ranks) & (WAYS - 1))


@inline
def level_of(index: Index, slot: int) -> int:
    return (int(index[slot]) >> _TIME_BITS) & TOP_LEVEL


@inline
def touch(index: Index, slot: int, now: int, level: int) -> None:
    """Mark the slot as used now, and raise it to this level."""
    level = min(max(level, level_of(index, slot)), TOP_LEVEL)
    index[slot] = (index[slot] >> _TAG_SHIFT << _TAG_SHIFT) | level << _TIME_BITS | now


@inline
def _tag(key: int) -> int:
    return max((key >> 32) & _TAG_MASK, 1)  # 0 marks an empty entry


def _prefetch(context: Any, array: Any, position: Any) -> Any:
    """`prefetch(array, position)` starts loading an element's cache lines, to hide the wait."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in range(0, context.get_abi_sizeof(data.type.pointee), _LINE):
            builder.call(function, [builder.gep(address, [word(offset)]), word(1), word(3), word(1)])

    return types.void(array, types.int64), generate


prefetch = intrinsic(_prefetch)
