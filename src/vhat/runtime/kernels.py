"""How inner loops are compiled, and the array types that they take."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, overload
from numpy.typing import ArrayLike, DTypeLike, NDArray

from vhat.runtime.kernel_cache import KernelCache

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Places: TypeAlias = NDArray[np.int32]
"""Positions in an array, where there are so many that their size matters."""
Words: TypeAlias = NDArray[np.uint64]
Flags: TypeAlias = NDArray[np.bool_]
Codes: TypeAlias = NDArray[np.uint32]
"""Positions in a `Labels`. They are unsigned, which spares kernels the test for a negative index."""

Index: TypeAlias = Any
"""An integer of whichever type suits a kernel."""

Function = TypeVar("Function", bound=Callable[..., Any])


# Of the fast-math flags only fused multiply-adds are allowed, since the others would break NaN.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": {"contract"}}
# Counting references to its arrays would cost more than a small function does.
INLINED = _OPTIONS | {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function on first use. It releases the GIL and checks no bounds."""
    options = _OPTIONS | {"_nrt": True, "forceinline": False}  # A kernel would otherwise inherit its caller's.
    compiled = numba.njit(**options)(function)
    compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile a small function into the kernels that call it. It may not create arrays, nor be called from Python."""
    return cast(Function, numba.njit(**INLINED)(function))


def bound(compiled: Any, *settings: Any) -> Callable[..., Any]:
    """A kernel with its first arguments given, to be called at every step of a Python loop.

    The other arguments must keep the types of the first call, since finding those costs more than a small kernel.
    """
    entry = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        entry = entry or compiled.compile(tuple(map(numba.typeof, (*settings, *arguments))))
        return entry(*settings, *arguments)

    return call


AHEAD = 16
"""How many items ahead to `prefetch`."""


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to fetch the item at a flat index, so that a table too large for the cache does not stall a loop."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        item = builder.gep(data, [context.cast(builder, arguments[1], index, numba.uintp)])
        byte, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        hint = builder.module.declare_intrinsic(
            "llvm.prefetch", [byte], ir.FunctionType(ir.VoidType(), [byte, *[word] * 3])
        )
        builder.call(hint, [builder.bitcast(item, byte), word(1), word(3), word(1)])
        return context.get_dummy_value()

    return numba.void(array, index), generate


def frozen(array: ArrayLike, dtype: DTypeLike) -> NDArray[Any]:
    """A contiguous, read-only view. Numba compiles anew for each kind of array, so inputs get one kind."""
    view = np.ascontiguousarray(array, dtype)
    if view.flags.writeable:
        (view := view.view()).setflags(write=False)
    return view


_ZERO_AND_ONE = np.array([0.0, 1.0])


@inlined
def one_if(condition: Any) -> float:
    """1 or 0. A plain conversion compiles to a branch, which is slow if the condition follows no pattern."""
    return _ZERO_AND_ONE[np.uint8(condition)]


@inlined
def span(offsets: Integers, i: int) -> tuple[int, int]:
    """The bounds of segment `i`, in a form from which the compiler sees that they are not negative."""
    return max(offsets[i], 0), max(offsets[i + 1], 0)


def segment_numbers(offsets: Integers) -> Codes:
    """For each item, the number of its segment. None may be empty.

    A loop over items that reads these is faster on short segments than a loop within a loop, whose every
    end is a mispredicted branch.
    """
    numbers = np.zeros(offsets[-1], np.uint32)
    _number_segments(frozen(offsets, np.int64), numbers)
    return frozen(numbers, np.uint32)


@kernel
def _number_segments(offsets: Integers, numbers: Codes) -> None:
    for i in range(1, len(offsets) - 1):
        numbers[offsets[i]] = 1
    number = np.uint32(0)
    for t in range(len(numbers)):
        number += numbers[t]
        numbers[t] = number


def as_number(amount: Any) -> Any:
    """In a kernel, `one_if` for a flag, and any other number as it is."""
    return float(amount)


@overload(as_number, jit_options=INLINED, strict=False)  # type: ignore[untyped-decorator]
def _as_number(amount: Any) -> Any:
    return (lambda amount: one_if(amount)) if isinstance(amount, numba.types.Boolean) else (lambda amount: amount)


def per_step(amounts: Any, t: Index) -> Any:
    """In a kernel, ``amounts[t]``, or `amounts` itself if it is one number for all steps, which then costs nothing."""
    return amounts[t] if np.ndim(amounts) else amounts


@overload(per_step, jit_options=INLINED, strict=False)  # type: ignore[untyped-decorator]
def _per_step(amounts: Any, t: Index) -> Any:
    is_array = isinstance(amounts, numba.types.Array)
    return (lambda amounts, t: amounts[t]) if is_array else (lambda amounts, t: amounts)
