"""Work on long arrays of codes, which NumPy would first copy into 64 bits."""

from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from vhat.runtime.kernels import Codes, Integers, frozen, kernel

Array = TypeVar("Array", bound=NDArray[Any])


def grouped(codes: Codes, count: int) -> Codes | None:
    """The stable order that brings equal codes together, or None if they already are."""
    if (codes[1:] >= codes[:-1]).all():
        return None
    order = np.empty(len(codes), np.uint32)
    _counting_sort(frozen(codes, np.uint32), np.append(0, counted(codes, count).cumsum()), order)
    return order


def counted(codes: Codes, count: int) -> Integers:
    """``np.bincount``."""
    counts = np.zeros(count, np.int64)
    _count(frozen(codes, np.uint32), counts)
    return counts


def gathered(values: Array, places: Codes | Integers, out: Array | None = None) -> Array:
    """``values[places]``."""
    found = np.empty(len(places), values.dtype) if out is None else out
    bits = f"u{values.itemsize}"
    _gather(frozen(values, values.dtype).view(bits), frozen(places, np.uint32), found.view(bits))
    return cast(Array, found)


@kernel
def _gather(values: NDArray[Any], places: Codes, found: NDArray[Any]) -> None:
    for i in range(len(places)):
        found[i] = values[places[i]]


@kernel
def _count(codes: Codes, counts: Integers) -> None:
    for i in range(len(codes)):
        counts[codes[i]] += 1


@kernel
def _counting_sort(codes: Codes, places: Integers, order: Codes) -> None:
    for row in range(len(codes)):
        order[places[codes[row]]] = row
        places[codes[row]] += 1
