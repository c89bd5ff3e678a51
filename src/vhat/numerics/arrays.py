"""Work on long arrays of codes, which NumPy would first copy into 64 bits."""

from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from vhat.runtime.kernels import Codes, Integers, frozen, kernel
from vhat.runtime.threads import cores, together

_WORTH_THREADS = 1 << 22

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


def run_lasts(codes: Codes) -> Integers | None:
    """The last place of each code, if the codes rise from 0 by one at a time."""
    lasts = np.empty(int(codes[-1]) + 1 if codes[-1] < len(codes) else 0, np.int64)
    return lasts if len(lasts) and _find_lasts(frozen(codes, np.uint32), lasts) else None


def gathered(values: Array, places: Codes | Integers, out: Array | None = None) -> Array:
    """``values[places]``."""
    found = np.empty(len(places), values.dtype) if out is None else out
    bits = f"u{values.itemsize}"
    given, codes, written = frozen(values, values.dtype).view(bits), frozen(places, np.uint32), found.view(bits)
    if len(codes) < _WORTH_THREADS:
        _gather(given, codes, written)
    else:
        parts = zip(np.array_split(codes, cores()), np.array_split(written, cores()), strict=True)
        together([partial(_gather, given, *each) for each in parts])
    return cast(Array, found)


@kernel
def _gather(values: NDArray[Any], places: Codes, found: NDArray[Any]) -> None:
    for i in range(len(places)):
        found[i] = values[places[i]]


@kernel
def _find_lasts(codes: Codes, lasts: Integers) -> bool:
    jumps = np.uint32(codes[0] << 1)
    for i in range(len(codes) - 1):
        jumps |= np.uint32(codes[i + 1] - codes[i])
    if jumps > 1:
        return False
    for i in range(len(codes)):
        lasts[codes[i]] = i
    return True


@kernel
def _count(codes: Codes, counts: Integers) -> None:
    for i in range(len(codes)):
        counts[codes[i]] += 1


@kernel
def _counting_sort(codes: Codes, places: Integers, order: Codes) -> None:
    for row in range(len(codes)):
        order[places[codes[row]]] = row
        places[codes[row]] += 1
