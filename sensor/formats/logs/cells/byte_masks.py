"""What kernels use to look at many bytes at once, with the processor's vector instructions.

A mask has bit n set if the nth byte from a place is marked. Each function reads zeros where the text has
no bytes, so no place is out of bounds. They are written as LLVM instructions, since numba has no vectors.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

WIDTH = 32  # bytes that one mask covers

_BYTE = ir.IntType(8)
_NUMBER = ir.IntType(64)
_VECTOR = ir.VectorType(_BYTE, WIDTH)


def _define_byte_at(typing: Any, text: Any, at: Any) -> Any:
    """`byte_at(text, at)` is one byte. A negative place is outside the text too."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(text)(context, builder, arguments[0])
        byte = cgutils.alloca_once_value(builder, _BYTE(0))
        with builder.if_then(builder.icmp_unsigned("<", arguments[1], array.nitems), likely=True):
            builder.store(builder.load(builder.gep(array.data, [arguments[1]])), byte)
        return builder.zext(builder.load(byte), _NUMBER)

    return types.int64(text, types.int64), generate


def _define_mask_of(typing: Any, text: Any, at: Any, wanted: Any) -> Any:
    """`mask_of(text, at, wanted)` marks the bytes that are in the tuple `wanted`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        loaded = _load(builder, context.make_array(text)(context, builder, arguments[0]), arguments[1])
        marked = ir.VectorType(ir.IntType(1), WIDTH)(None)
        for byte in cgutils.unpack_tuple(builder, arguments[2]):
            marked = builder.or_(marked, builder.icmp_unsigned("==", loaded, _repeated(builder, byte)))
        return _as_mask(builder, marked)

    return types.int64(text, types.int64, wanted), generate


def _define_mask_of_unequal(typing: Any, text: Any, at: Any, other: Any, other_at: Any) -> Any:
    """`mask_of_unequal(text, at, other, other_at)` marks the bytes in which two texts differ."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left = _load(builder, context.make_array(text)(context, builder, arguments[0]), arguments[1])
        right = _load(builder, context.make_array(other)(context, builder, arguments[2]), arguments[3])
        return _as_mask(builder, builder.icmp_unsigned("!=", left, right))

    return types.int64(text, types.int64, other, types.int64), generate


def _load(builder: Any, array: Any, at: Any) -> Any:
    """WIDTH bytes. Near the end of the array, what it has is first copied over zeros."""
    start = builder.gep(array.data, [at])
    address = cgutils.alloca_once_value(builder, builder.bitcast(start, _VECTOR.as_pointer()))
    left = builder.sub(array.nitems, at)
    is_outside = builder.icmp_unsigned(">=", at, array.nitems)
    with builder.if_then(
        builder.or_(is_outside, builder.icmp_signed("<", left, _NUMBER(WIDTH))), likely=False
    ):
        padded = cgutils.alloca_once_value(builder, _VECTOR(None))
        cgutils.raw_memcpy(builder, padded, start, builder.select(is_outside, _NUMBER(0), left), 1)
        builder.store(padded, address)
    return builder.load(builder.load(address), align=1)


def _repeated(builder: Any, byte: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), builder.trunc(byte, _BYTE), cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, WIDTH)(None))


def _as_mask(builder: Any, marked: Any) -> Any:
    return builder.zext(builder.bitcast(marked, ir.IntType(WIDTH)), _NUMBER)


byte_at = intrinsic(_define_byte_at)
mask_of = intrinsic(_define_mask_of)
mask_of_unequal = intrinsic(_define_mask_of_unequal)
first_marked = trailing_zeros  # of a mask, the first place that it marks. 64 if there is none
