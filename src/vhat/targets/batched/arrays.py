"""Whatever NumPy can view, as the (time, batch) arrays that the kernels take."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vhat.errors import InputError

Reals: TypeAlias = NDArray[np.floating[Any]]

_SINGLE, _DOUBLE, _BOOL = np.dtype(np.float32), np.dtype(np.float64), np.dtype(bool)


def prepared(names: str, *given: Any) -> tuple[Any, Any, tuple[int, ...]]:
    """Arrays of numbers and then two of flags, an array for the result, and the shape to give that."""
    first = given[0]
    if type(first) is np.ndarray and first.ndim == 2 and (first.dtype is _SINGLE or first.dtype is _DOUBLE):
        # On a small batch the general path below would take several times as long as the kernel.
        shape, dtype, numbers = first.shape, first.dtype, len(given) - 2
        for array in given:
            if (
                type(array) is not np.ndarray
                or array.shape != shape
                or array.dtype is not (dtype if numbers > 0 else _BOOL)
            ):
                break
            if not array.flags.c_contiguous:
                break
            numbers -= 1
        else:
            return given, np.empty(shape, dtype), shape

    arrays = [viewed(name, each) for name, each in zip(names.split(), given, strict=True)]
    shape = arrays[0].shape
    if not shape or any(array.shape != shape for array in arrays):
        shapes = ", ".join(f"{name} {array.shape}" for name, array in zip(names.split(), arrays, strict=True))
        raise InputError(f"The arrays must have one shape, with time first, but they are: {shapes}.")
    floats = [array.dtype.itemsize for array in arrays[:-2] if array.dtype.kind == "f"]
    dtype, flat = _SINGLE if max(floats, default=8) <= 4 else _DOUBLE, (shape[0], int(np.prod(shape[1:])))
    types = [dtype] * (len(arrays) - 2) + [_BOOL] * 2
    return (
        [np.ascontiguousarray(*each).reshape(flat) for each in zip(arrays, types, strict=True)],
        np.empty(flat, dtype),
        shape,
    )


def viewed(name: str, given: Any) -> NDArray[Any]:
    """An argument as an array of numbers."""
    try:
        array = np.asarray(given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"NumPy cannot view {name}: {error} For a tensor, pass tensor.detach().cpu().") from None
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name} must hold numbers, not {array.dtype}.")
    return array
