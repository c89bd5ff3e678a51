"""A discount that is either one number or an array with one for each step. Each kernel is compiled for both."""

import operator
from typing import Any, TypeAlias

import numba
import numpy as np
from numba.extending import intrinsic

from vhat.errors import InputError, fraction
from vhat.targets.batched.arrays import Reals, viewed

Discounts: TypeAlias = float | Reals


def discounts(gamma: Any, result: Reals, shape: tuple[int, ...]) -> Discounts:
    """`gamma` as a float, or as an array laid out like the kernel's `result`. `shape` is that of the rewards."""
    if type(gamma) is float and 0 <= gamma <= 1:
        return gamma
    if gamma is None or isinstance(gamma, int | float | str | np.generic):
        return fraction("gamma", gamma)
    array = viewed("gamma", gamma)
    if not array.ndim:
        return fraction("gamma", array.item())
    if array.shape not in (shape, shape[:1]):
        raise InputError(
            f"gamma has the shape {array.shape}. Give one number, an array shaped like the rewards, {shape}, "
            f"or one with only their time axis, {shape[:1]}."
        )
    if array.size and not (array.min() >= 0 and array.max() <= 1):
        place = np.argwhere(~((array >= 0) & (array <= 1)))[0]
        raise InputError(f"Each gamma must be in [0, 1], but gamma{place.tolist()} is {array[tuple(place)]}.")
    if array.shape != shape:
        array = array.repeat(result.shape[1])
    return np.ascontiguousarray(array, result.dtype).reshape(result.shape)


@intrinsic  # type: ignore[untyped-decorator]
def part(typing: Any, gamma: Any, index: Any) -> Any:
    """In a kernel, ``gamma[index]``. A constant stands for every part of itself, and costs nothing."""
    if isinstance(gamma, numba.types.Float):
        return gamma(gamma, index), lambda context, builder, signature, arguments: arguments[0]
    indexing = typing.resolve_function_type(operator.getitem, (gamma, index), {})

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_function(operator.getitem, signature)(builder, arguments)

    return indexing, generate
