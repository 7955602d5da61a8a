"""Several numbers that a kernel works on at once, in the processor's vector registers (SIMD).

Lanes come from `load`. They take the operators at the end of this file, with other lanes or one number,
and mean what a short numpy array would. A function's Python body is its definition, and tests hold the
compiled form to it. LLVM picks the instructions, so the same code runs on every processor.

Only `load_within` checks bounds. Whoever else loads or stores vouches that every lane is in the array.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model
from numpy.typing import NDArray

Lanes = NDArray[Any]


def load(array: NDArray[Any], at: int, count: int) -> Lanes:
    """`count` must be a constant."""
    return array[at : at + count].copy()


def load_within(array: NDArray[Any], at: int, count: int) -> Lanes:
    """As `load`, with zeros past the array's end, and only zeros from a negative place."""
    found = array[at : at + count] if at >= 0 else array[:0]
    return np.pad(found, (0, count - len(found)))


def store(array: NDArray[Any], at: int, lanes: Lanes) -> None:
    array[at : at + len(lanes)] = lanes


def where(condition: Lanes, chosen: Lanes, other: Lanes | float) -> Lanes:
    return np.where(condition, chosen, other)


def greatest(lanes: Lanes) -> int:
    """Of signed integers."""
    return int(lanes.max())


def to_bits(condition: Lanes) -> int:
    """The first lane is the lowest bit."""
    return int((condition << np.arange(len(condition))).sum())


def from_bits(bits: int, count: int) -> Lanes:
    """`count` must be a constant."""
    return np.asarray(bits >> np.arange(count) & 1, bool)


def count_ones(bits: int) -> int:
    return (int(bits) % 2**64).bit_count()


def first_one(bits: int) -> int:
    """The place of the lowest bit that is set, or 64."""
    return count_ones(~bits & (bits - 1))


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype = dtype
        self.count = count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        lane = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(lane, kind.count))


Generator = Callable[..., Any]  # takes numba's context, builder and signature, and then each argument


def _compiled(
    function: Callable[..., Any], result: Callable[..., Any], *arguments: Any
) -> Callable[[Generator], None]:
    """Teach numba a function, for arguments of these kinds. `result` gives its type from theirs."""

    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, given: Any, _: Any) -> Any:
            fits = len(given) == len(arguments) and all(map(isinstance, given, arguments))
            return result(*given)(*given) if fits else None

    def register(generate: Generator) -> None:
        infer_global(function)(Typing)
        lower_builtin(function, *arguments)(lambda *call: generate(*call[:3], *call[3]))

    return register


def _lanes_of(context: Any, builder: Any, value: Any, given: Any, kind: _LanesType) -> Any:
    """Lanes as they are, or one number in every lane."""
    if isinstance(given, _LanesType):
        return value
    vector = context.get_value_type(kind)
    number = context.cast(builder, value, given, kind.dtype)
    first = builder.insert_element(vector(ir.Undefined), number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, kind.count)(None))


def _address(context: Any, builder: Any, signature: Any, array: Any, at: Any, kind: _LanesType) -> Any:
    if signature.args[0].layout != "C":
        raise TypeError("lanes lie side by side, and this array may have gaps")
    data = context.make_array(signature.args[0])(context, builder, array).data
    offset = context.cast(builder, at, signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), context.get_value_type(kind).as_pointer())


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _loaded(array: Any, _: Any, count: Any) -> _LanesType:
    return _LanesType(array.dtype, count.literal_value)


@_compiled(load, _loaded, types.Array, types.Integer, types.IntegerLiteral)
def _load(context: Any, builder: Any, signature: Any, array: Any, at: Any, _: Any) -> Any:
    return builder.load(_address(context, builder, signature, array, at, signature.return_type), align=1)


@_compiled(load_within, _loaded, types.Array, types.Integer, types.IntegerLiteral)
def _load_within(context: Any, builder: Any, signature: Any, array: Any, at: Any, count: Any) -> Any:
    """Near the end, what the array has is first copied over zeros."""
    kind = signature.return_type
    start = _address(context, builder, signature, array, at, kind)
    address = cgutils.alloca_once_value(builder, start)
    source = context.make_array(signature.args[0])(context, builder, array)
    place = context.cast(builder, at, signature.args[1], types.intp)
    is_outside = builder.icmp_unsigned(">=", place, source.nitems)
    left = builder.select(is_outside, place.type(0), builder.sub(source.nitems, place))
    with builder.if_then(builder.icmp_unsigned("<", left, count), likely=False):
        padded = cgutils.alloca_once_value(builder, context.get_value_type(kind)(None))
        cgutils.raw_memcpy(builder, padded, start, left, source.itemsize)
        builder.store(padded, address)
    return builder.load(builder.load(address), align=1)


@_compiled(store, lambda *_: types.none, types.Array, types.Integer, _LanesType)
def _store(context: Any, builder: Any, signature: Any, array: Any, at: Any, lanes: Any) -> Any:
    builder.store(lanes, _address(context, builder, signature, array, at, signature.args[2]), align=1)
    return context.get_dummy_value()


@_compiled(where, lambda _, chosen, __: chosen, _LanesType, _LanesType, types.Type)
def _where(context: Any, builder: Any, signature: Any, condition: Any, chosen: Any, other: Any) -> Any:
    other = _lanes_of(context, builder, other, signature.args[2], signature.return_type)
    return builder.select(condition, chosen, other)


@_compiled(greatest, lambda lanes: lanes.dtype, _LanesType)
def _greatest(context: Any, builder: Any, signature: Any, lanes: Any) -> Any:
    lane = lanes.type.element
    return _call(builder, f"llvm.vector.reduce.smax.v{lanes.type.count}{lane}", lane, lanes)


@_compiled(to_bits, lambda _: types.int64, _LanesType)
def _to_bits(context: Any, builder: Any, signature: Any, condition: Any) -> Any:
    return builder.zext(builder.bitcast(condition, ir.IntType(condition.type.count)), ir.IntType(64))


def _conditions(_: Any, count: Any) -> _LanesType:
    return _LanesType(types.boolean, count.literal_value)


@_compiled(from_bits, _conditions, types.Integer, types.IntegerLiteral)
def _from_bits(context: Any, builder: Any, signature: Any, bits: Any, _: Any) -> Any:
    kind = signature.return_type
    return builder.bitcast(builder.trunc(bits, ir.IntType(kind.count)), context.get_value_type(kind))


@_compiled(count_ones, lambda bits: bits, types.Integer)
def _count_ones(context: Any, builder: Any, signature: Any, bits: Any) -> Any:
    return builder.ctpop(bits)


@_compiled(first_one, lambda bits: bits, types.Integer)
def _first_one(context: Any, builder: Any, signature: Any, bits: Any) -> Any:
    return builder.cttz(bits, cgutils.false_bit)


@_compiled(operator.rshift, lambda lanes, _: lanes, _LanesType, types.Integer)
def _shift_right(context: Any, builder: Any, signature: Any, lanes: Any, places: Any) -> Any:
    kind, other = signature.args
    shift = builder.ashr if kind.dtype.signed else builder.lshr
    return shift(lanes, _lanes_of(context, builder, places, other, kind))


def _add_arithmetic(function: Callable[..., Any], of_integers: str, of_floats: str = "") -> None:
    """By the names of LLVM's instructions. The lanes stand on the left."""

    @_compiled(function, lambda lanes, _: lanes, _LanesType, types.Type)
    def generate(context: Any, builder: Any, signature: Any, left: Any, right: Any) -> Any:
        kind, other = signature.args
        instruction = of_floats if isinstance(kind.dtype, types.Float) else of_integers
        return getattr(builder, instruction)(left, _lanes_of(context, builder, right, other, kind))


def _add_comparison(function: Callable[..., Any], symbol: str) -> None:
    @_compiled(function, lambda lanes, _: _LanesType(types.boolean, lanes.count), _LanesType, types.Type)
    def generate(context: Any, builder: Any, signature: Any, left: Any, right: Any) -> Any:
        kind, other = signature.args
        right = _lanes_of(context, builder, right, other, kind)
        if isinstance(kind.dtype, types.Float):
            compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
            return compare(symbol, left, right)
        if kind.dtype.signed:
            return builder.icmp_signed(symbol, left, right)
        return builder.icmp_unsigned(symbol, left, right)


_add_arithmetic(operator.add, "add", "fadd")
_add_arithmetic(operator.sub, "sub", "fsub")
_add_arithmetic(operator.mul, "mul", "fmul")
_add_arithmetic(operator.and_, "and_")
_add_arithmetic(operator.or_, "or_")
_add_comparison(operator.eq, "==")
_add_comparison(operator.ne, "!=")
_add_comparison(operator.lt, "<")
_add_comparison(operator.gt, ">")
