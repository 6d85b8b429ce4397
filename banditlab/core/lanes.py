"""Four floats in one vector register, for kernels.

Bandit matrices are small, and LLVM leaves loops that short unvectorised. These operations let a
kernel say what it wants. They work on C-contiguous float64 arrays and check no bounds.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 4
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(32)


class _LanesType(numba.types.Type):  # type: ignore[misc]
    pass


_lanes = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.bitcast(builder.gep(array.data, [values[1]]), _VECTOR.as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INDEX, LANES), order))


def _everywhere(builder: Any, number: Any) -> Any:
    first = builder.insert_element(
        ir.VectorType(number.type, LANES)(ir.Undefined), number, _INDEX(0)
    )
    return _shuffle(builder, first, first, [0] * LANES)


def _larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", second, first), second, first)


@_intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """The four cells that start at a flat offset."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8)

    return _lanes(array, numba.intp), emit


@_intrinsic
def store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=8)

    return numba.void(array, numba.intp, _lanes), emit


@_intrinsic
def spread(typing: Any, number: Any) -> Any:
    """One number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _everywhere(builder, values[0])

    return _lanes(numba.float64), emit


@_intrinsic
def multiply_add(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        product = builder.fmul(values[0], values[1], flags=["contract"])
        return builder.fadd(product, values[2], flags=["contract"])

    return _lanes(_lanes, _lanes, _lanes), emit


@_intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, c, d = (builder.extract_element(values[0], _INDEX(lane)) for lane in range(LANES))
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return numba.float64(_lanes), emit


@_intrinsic
def totals(typing: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """The sums of four vectors, as one vector."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def fold(a: Any, b: Any, low: list[int], high: list[int]) -> Any:
            return builder.fadd(_shuffle(builder, a, b, low), _shuffle(builder, a, b, high))

        front, back = (fold(a, b, [0, 4, 2, 6], [1, 5, 3, 7]) for a, b in (values[:2], values[2:]))
        return fold(front, back, [0, 1, 4, 5], [2, 3, 6, 7])

    return _lanes(_lanes, _lanes, _lanes, _lanes), emit


@_intrinsic
def larger(typing: Any, first: Any, second: Any) -> Any:
    """The larger of two numbers or vectors, without a branch; the first if either is NaN."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _larger(builder, *values)

    kind = _lanes if first == _lanes else numba.float64
    return kind(kind, kind), emit


@_intrinsic
def root(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        sqrt = cgutils.get_or_insert_function(builder.module, kind, "llvm.sqrt.v4f64")
        return builder.call(sqrt, values)

    return _lanes(_lanes), emit


@_intrinsic
def with_lane(typing: Any, value: Any, lane: Any, number: Any) -> Any:
    """`value` with one lane replaced, without a trip through memory."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = ir.Constant(ir.VectorType(ir.IntType(64), LANES), list(range(LANES)))
        is_replaced = builder.icmp_signed("==", lanes, _everywhere(builder, values[1]))
        return builder.select(is_replaced, _everywhere(builder, values[2]), values[0])

    return _lanes(_lanes, numba.int64, numba.float64), emit


@_intrinsic
def load_allowed(typing: Any, array: Any, offset: Any, flags: Any, flag_offset: Any) -> Any:
    """Like `load`, with minus infinity in each lane whose flag is false."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bytes_ = ir.VectorType(ir.IntType(8), LANES)
        data = context.make_array(signature.args[2])(context, builder, values[2]).data
        at = builder.bitcast(builder.gep(data, [values[3]]), bytes_.as_pointer())
        allowed = builder.icmp_unsigned("!=", builder.load(at, align=1), bytes_([0] * LANES))
        loaded = builder.load(_address(context, builder, signature, values), align=8)
        return builder.select(allowed, loaded, _VECTOR([float("-inf")] * LANES))

    return _lanes(array, numba.intp, flags, numba.intp), emit


@_intrinsic
def largest(typing: Any, value: Any) -> Any:
    """The largest of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[0]
        for order in ([2, 3, 0, 1], [1, 0, 3, 2]):
            value = _larger(builder, value, _shuffle(builder, value, value, order))
        return builder.extract_element(value, _INDEX(0))

    return numba.float64(_lanes), emit


@_intrinsic
def lanes_at_least(typing: Any, first: Any, second: Any) -> Any:
    """A bit for each lane in which the first is at least the second."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">=", *values), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return numba.uint64(_lanes, _lanes), emit


@_intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    """How many bits are set, and how many there are up to the highest one that is."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        length = builder.sub(values[0].type(64), builder.ctlz(values[0], cgutils.false_bit))
        return context.make_tuple(
            builder, signature.return_type, [builder.ctpop(values[0]), length]
        )

    return numba.types.UniTuple(numba.int64, 2)(numba.uint64), emit
