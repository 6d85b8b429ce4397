"""A `range` for the short loops of kernels.

LLVM unrolls a loop over a `range` eight times, and adds code to count and to finish the odd turns.
For a loop of two to ten turns that takes longer to run than the work, and much longer to compile.
"""

from collections.abc import Callable, Iterable
from typing import Any, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model


class _Steps(numba.types.SimpleIteratorType):  # type: ignore[misc]
    pass


_STEPS = _Steps("Steps", numba.intp)
_FIELDS = [
    ("at", numba.types.EphemeralPointer(numba.intp)),
    ("stop", numba.intp),
    ("by", numba.intp),
]
register_model(_Steps)(lambda manager, kind: models.StructModel(manager, kind, _FIELDS))


def _start(typing: Any, start: Any, stop: Any, by: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        at = cgutils.alloca_once_value(builder, values[0])
        return context.make_tuple(builder, _STEPS, (at, *values[1:]))

    return _STEPS(numba.intp, numba.intp, numba.intp), emit


def _advance(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    state = context.make_helper(builder, _STEPS, values[0])
    at = builder.load(state.at)
    builder.assume(builder.icmp_signed(">=", at, at.type(0)))  # an index then needs no wrapping
    is_due = builder.icmp_signed("<", at, state.stop)
    result.set_valid(is_due)
    result.yield_(at)
    builder.store(builder.add(at, state.by, flags=["nsw"]), state.at)
    # This emits no instruction, but LLVM may not copy it into a loop for the odd turns.
    nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
    with builder.if_then(is_due):
        builder.call(nothing, [], attrs=["convergent"])


lower_builtin("iternext", _Steps)(iternext_impl(RefType.UNTRACKED)(_advance))
# steps(start, stop, by) counts upward from a start of zero or more, in compiled code only.
steps = cast(Callable[[int, int, int], Iterable[int]], intrinsic(_start))
