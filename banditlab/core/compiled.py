"""How banditlab uses Numba: compiler options, the disk cache, and methods on named tuples."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.boxing import unbox_numpy_random_generator
from numba.core.pythonapi import _unboxers
from numba.core.types import NumPyRandomBitGeneratorType
from numba.extending import NativeValue, is_jitted, overload, register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# Kernels allocate nothing, so they can do without reference counting, which would otherwise take
# most of a round. Of the fast-math flags only fused multiply-add is on: NaN and infinity behave.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "fastmath": {"contract"}}
_BITGEN_FIELDS = ("state", "fnptr_next_uint64", "fnptr_next_uint32", "fnptr_next_double")


def _lend_generator(kind: Any, source: Any, c: Any) -> Any:
    """Give a kernel the `bitgen_t` of NumPy's C interface. Numba's own way goes through ctypes,
    which takes as long as a thousand rounds, and takes a reference that no kernel gives back."""
    if c.context.enable_nrt:
        return unbox_numpy_random_generator(kind, source, c)
    builder, python = c.builder, c.pyapi
    generator = cgutils.create_struct_proxy(kind)(c.context, builder)
    bits = cgutils.create_struct_proxy(NumPyRandomBitGeneratorType("bit_generator"))(
        c.context, builder
    )
    generator.parent = source
    bits.parent = python.object_getattr_string(source, "bit_generator")
    capsule = python.object_getattr_string(bits.parent, "capsule")
    word = c.context.get_value_type(numba.uintp)
    signature = ir.FunctionType(word.as_pointer(), [python.pyobj, python.cstring])
    opener = cgutils.get_or_insert_function(builder.module, signature, "PyCapsule_GetPointer")
    name = c.context.insert_const_string(builder.module, "BitGenerator")
    fields = builder.call(opener, [capsule, name])
    for place, field in enumerate(_BITGEN_FIELDS):
        setattr(bits, field, builder.load(builder.gep(fields, [word(place)])))
    for borrowed in (capsule, bits.parent):  # the caller's generator keeps them alive
        python.decref(borrowed)
    generator.bit_generator = bits._getvalue()
    return NativeValue(generator._getvalue())


_unboxers.functions[numba.types.NumPyRandomGeneratorType] = _lend_generator


def kernel(function: F) -> F:
    """Compile a function that allocates nothing. It is cached as part of whatever calls it."""
    return cast(F, numba.njit(**_OPTIONS, no_cfunc_wrapper=True)(function))


def inlined(function: F) -> F:
    """Leave a function as Python, and let kernels take it into their own body."""
    return cast(F, register_jitable(**_OPTIONS, forceinline=True)(function))


def shared(function: F) -> F:
    """Like `inlined`, for a function too large to copy into each caller."""
    return cast(F, register_jitable(**_OPTIONS)(function))


def cached_kernel(function: F, variant: str = "") -> F:
    """A kernel that Python calls, kept on disk between runs."""
    # Numba notices edits to the function's own file only, so the cache file's name carries a
    # digest of every file that holds kernels. One file a variant lets processes compile at once.
    copy = FunctionType(function.__code__, function.__globals__, argdefs=function.__defaults__)
    digest = hashlib.sha256(_kernel_sources() + variant.encode()).hexdigest()
    copy.__qualname__ = f"{function.__qualname__}_{digest[:12]}"
    return cast(F, numba.njit(**_OPTIONS, no_cfunc_wrapper=True, cache=True)(copy))


@cache
def _kernel_sources() -> bytes:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    marks = (b"core.compiled", b"import numba")
    return hashlib.sha256(b"".join(s for s in sources if any(m in s for m in marks))).digest()


_METHODS: set[str] = set()


def method(name: str, default: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """A function that calls its first argument's method `name`, from Python or from a kernel.

    In a kernel the method is found at compile time from the named tuple's class, so nesting one
    tuple in another (a rule around a model) costs nothing. `default` serves classes without it.
    """
    _METHODS.add(name)

    def call(owner: Any, *arguments: Any) -> Any:
        function: Any = getattr(type(owner), name, default)
        if is_jitted(function) and not is_compiled(owner):
            function = function.py_func
        return function(owner, *arguments)

    def compile_call(owner: Any, *arguments: Any) -> Any:
        function: Any = getattr(owner.instance_class, name, default)
        if "_nrt" in function.targetoptions:
            return function.py_func
        # A user's method may allocate; left alone, it would inherit the caller's ban on that.
        allocating = numba.jit(**function.targetoptions, _nrt=True)(function.py_func)
        return lambda owner, *arguments: allocating(owner, *arguments)

    overload(call, jit_options={**_OPTIONS, "forceinline": True}, strict=False)(compile_call)
    return call


Layout = tuple[Any, ...]  # a value's class, then its parts' layouts or its type of array


def _layout(value: Any) -> Layout:
    """Numba's own `typeof` takes a millisecond."""
    if isinstance(value, np.ndarray):
        return np.ndarray, value.dtype.char, value.ndim, value.flags.c_contiguous
    return (type(value), *map(_layout, value)) if isinstance(value, tuple) else (type(value),)


def _classes(layout: Layout) -> set[type]:
    kind, *parts = layout
    return {kind} if kind is np.ndarray else {kind}.union(*map(_classes, parts))


def _compiles(kind: type) -> bool:
    if not issubclass(kind, tuple):
        return issubclass(kind, int | float | np.ndarray | np.generic | None)
    methods = [getattr(kind, name, None) for name in _METHODS]
    return all(is_jitted(function) for function in methods if callable(function))


@cache
def _all_compile(layout: Layout) -> bool:
    return all(map(_compiles, _classes(layout)))


def is_compiled(value: object) -> bool:
    """Whether `value` is made only of numbers, arrays and tuples whose methods are compiled."""
    return _all_compile(_layout(value))


def is_built_in(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in ("banditlab", "builtins", "numpy")


class Loops:
    """Gives a loop in the fastest form that can run on a state: from disk, fresh, or plain."""

    def __init__(self, state: object) -> None:
        self._layout = _layout(state)

    def __call__(self, loop: F, *variant: object) -> F:
        """`variant` tells apart the calls whose other arguments differ in type."""
        return cast(F, _specialised(loop, self._layout, variant))


@cache
def _specialised(loop: Callable[..., Any], layout: Layout, variant: object) -> Any:
    if not _all_compile(layout):
        return loop
    # Edits to a user's file are invisible to the cache, so their code never goes to disk.
    is_ours = all(map(is_built_in, _classes(layout)))
    return cached_kernel(loop, repr((layout, variant))) if is_ours else kernel(loop)
