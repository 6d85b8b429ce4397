"""Short vectors of floats that live in registers, for kernels.

Bandit matrices are small, and LLVM leaves loops that short unvectorised. These operations let a
kernel say what it wants. `+`, `-`, `*` and `/` work lane by lane, on vectors of one width or on a
vector and a number. Arrays are C-contiguous float64, offsets are flat, and no bounds are checked.
A tile is a vector of sixteen, read as four rows of four.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 4
TILE = LANES * LANES
Lanes = Any  # only compiled code ever holds one
_DOUBLE, _INDEX = ir.DoubleType(), ir.IntType(32)


class _Lanes(numba.types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__(f"Lanes({width})")
        self.width = width


register_model(_Lanes)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.VectorType(_DOUBLE, kind.width))
)
# Widths must be constants.
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic(prefer_literal=True)


def _address(context: Any, builder: Any, signature: Any, values: Any, width: int) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    cell = builder.gep(array.data, [values[1]])
    return builder.bitcast(cell, ir.VectorType(_DOUBLE, width).as_pointer())


def _pick(builder: Any, order: Iterable[int], first: Any, second: Any = None) -> Any:
    places = list(order)
    mask = ir.Constant(ir.VectorType(_INDEX, len(places)), places)
    return builder.shuffle_vector(first, second or first, mask)


def _widened(builder: Any, value: Any, width: int) -> Any:
    """A vector as it is, or a number in every lane."""
    if isinstance(value.type, ir.VectorType):
        return value
    one = builder.insert_element(ir.VectorType(value.type, 1)(ir.Undefined), value, _INDEX(0))
    return _pick(builder, [0] * width, one)


def _lane_numbers(width: int) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(64), width), list(range(width)))


def _halved(builder: Any, value: Any, width: int, join: Callable[[Any, Any], Any]) -> Any:
    """Join a vector's halves until `width` lanes are left."""
    while (half := value.type.count // 2) >= width:
        value = join(*(_pick(builder, range(start, start + half), value) for start in (0, half)))
    return value


def _larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", second, first), second, first)


def _add(builder: Any) -> Callable[[Any, Any], Any]:
    return lambda first, second: builder.fadd(first, second, flags=["contract"])


def _define(operation: Any, instruction: str) -> None:
    def kind_of(left: Any, right: Any) -> Any:
        kinds = {left, right} - {numba.float64}
        return kinds.pop() if len(kinds) == 1 and isinstance(next(iter(kinds)), _Lanes) else None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = (_widened(builder, value, signature.return_type.width) for value in values)
        return getattr(builder, instruction)(*operands, flags=["contract"])

    type_callable(operation)(lambda context: kind_of)
    for operands in ((_Lanes, _Lanes), (_Lanes, numba.float64), (numba.float64, _Lanes)):
        lower_builtin(operation, *operands)(emit)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@_intrinsic
def spread(typing: Any, number: Any, width: Any) -> Any:
    """One number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _widened(builder, values[0], width.literal_value)

    return _Lanes(width.literal_value)(numba.float64, width), emit


@_intrinsic
def one_lane(typing: Any, value: Any, lane: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return numba.float64(value, numba.int64), emit


@_intrinsic
def load(typing: Any, array: Any, offset: Any, width: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values, width.literal_value)
        return builder.load(address, align=8)

    return _Lanes(width.literal_value)(array, numba.intp, width), emit


@_intrinsic
def load_over(typing: Any, array: Any, offset: Any, count: Any, rest: Any) -> Any:
    """`rest`, with its first `count` lanes loaded. No other cell is touched."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        counts = _widened(builder, values[2], rest.width)
        wanted = builder.icmp_signed("<", _lane_numbers(rest.width), counts)
        address = _address(context, builder, signature, values, rest.width)
        operands = address, _INDEX(8), wanted, values[3]
        kind = ir.FunctionType(values[3].type, [operand.type for operand in operands])
        name = f"llvm.masked.load.v{rest.width}f64.p0"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)

    return rest(array, numba.intp, numba.int64, rest), emit


@_intrinsic
def store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, value.width)
        builder.store(values[2], address, align=8)

    return numba.void(array, numba.intp, value), emit


@_intrinsic
def load_down(typing: Any, array: Any, offset: Any) -> Any:
    """The tile in which every column is the four cells at the offset."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = _address(context, builder, signature, values, 1)
        cells = [builder.load(builder.gep(first, [_INDEX(row)]), align=8) for row in range(LANES)]
        rows = [_pick(builder, [0] * LANES, cell) for cell in cells]
        top, bottom = (_pick(builder, range(2 * LANES), *pair) for pair in (rows[:2], rows[2:]))
        return _pick(builder, range(TILE), top, bottom)

    return _Lanes(TILE)(array, numba.intp), emit


@_intrinsic
def across(typing: Any, row: Any) -> Any:
    """The tile in which every row is these four lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _pick(builder, list(range(LANES)) * LANES, values[0])

    return _Lanes(TILE)(_Lanes(LANES)), emit


@_intrinsic
def column_sums(typing: Any, tile: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _halved(builder, values[0], LANES, _add(builder))

    return _Lanes(LANES)(_Lanes(TILE)), emit


@_intrinsic
def row_sums(typing: Any, tile: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def fold(first: Any, second: Any, *orders: list[int]) -> Any:
            return builder.fadd(*(_pick(builder, order, first, second) for order in orders))

        rows = [_pick(builder, range(at, at + LANES), values[0]) for at in range(0, TILE, LANES)]
        top, bottom = (fold(a, b, [0, 4, 2, 6], [1, 5, 3, 7]) for a, b in (rows[:2], rows[2:]))
        return fold(top, bottom, [0, 1, 6, 7], [2, 3, 4, 5])

    return _Lanes(LANES)(_Lanes(TILE)), emit


@_intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(_halved(builder, values[0], 1, _add(builder)), _INDEX(0))

    return numba.float64(value), emit


@_intrinsic
def larger(typing: Any, first: Any, second: Any) -> Any:
    """The larger, with no branch, or the first if either is NaN. That one may be a number."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        limit = _widened(builder, values[0], second.width) if is_wide else values[0]
        return _larger(builder, limit, values[1])

    is_wide = isinstance(second, _Lanes)
    kinds = [kind if isinstance(kind, _Lanes) else numba.float64 for kind in (first, second)]
    return kinds[1](*kinds), emit


@_intrinsic
def largest(typing: Any, value: Any) -> Any:
    """The largest of the lanes, of which none may be NaN."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        one = _halved(builder, values[0], 1, lambda first, second: _larger(builder, first, second))
        return builder.extract_element(one, _INDEX(0))

    return numba.float64(value), emit


def _lane_by_lane(name: str) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [value.type for value in values])
        full_name = f"llvm.{name}.v{signature.return_type.width}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, full_name), values)

    return emit


@_intrinsic
def root(typing: Any, value: Any) -> Any:
    return value(value), _lane_by_lane("sqrt")


@_intrinsic
def with_sign(typing: Any, value: Any, sign: Any) -> Any:
    return value(value, value), _lane_by_lane("copysign")


@_intrinsic
def lanes_at_least(typing: Any, value: Any, least: Any) -> Any:
    """A bit for each lane that holds `least` or more."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits, limit = ir.IntType(64)(0), _widened(builder, values[1], LANES)
        # A wider comparison takes slow shuffles. An empty instruction keeps LLVM from forming one.
        opaque = ir.InlineAsm(ir.FunctionType(bits.type, [bits.type]), "", "=r,0")
        for start in range(0, value.width, LANES):
            four = _pick(builder, range(start, start + LANES), values[0])
            found = builder.bitcast(builder.fcmp_ordered(">=", four, limit), ir.IntType(LANES))
            part = builder.call(opaque, [builder.zext(found, bits.type)])
            bits = builder.or_(bits, builder.shl(part, bits.type(start)))
        return bits

    return numba.uint64(value, numba.float64), emit


@_intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    """How many bits are set, and how many lie below the lowest one that is."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        counts = builder.ctpop(values[0]), builder.cttz(values[0], cgutils.false_bit)
        return context.make_tuple(builder, signature.return_type, counts)

    return numba.types.UniTuple(numba.int64, 2)(numba.uint64), emit
