"""A candidate's values as levels, with coarser groups of those where they have an order."""

from typing import NamedTuple

import numpy as np

from vhat.runtime.kernels import Floats, Integers

_BINS = (4, 32)
_REPEATS = 20
"""Numbers that come this often on average may be codes, so each also gets a level of its own."""
_ENOUGH_FOR_QUANTILES = 20_000


class Levels(NamedTuple):
    """Each visit's level in `codes`. Each of the `groupings`, from coarse to fine, gives each level's group."""

    codes: Integers
    groupings: list[Integers]
    values: int

    @classmethod
    def of(cls, numbers: Floats, *, is_ordered: bool) -> "Levels":
        """NaN is a blank, which is a level of its own."""
        codes, values = _numbered(numbers)
        if not is_ordered or len(values) <= _BINS[0]:
            return cls(codes, [np.arange(len(values))], len(values))
        some = numbers[:: len(numbers) // _ENOUGH_FOR_QUANTILES + 1]
        some = np.append(some[~np.isnan(some)], values[0])
        groupings = [_bins(values, np.quantile(some, np.arange(1, count) / count)) for count in _BINS]
        if len(values) <= max(_BINS[-1], len(numbers) / _REPEATS):
            return cls(codes, [*groupings, np.arange(len(values))], len(values))
        firsts = np.unique(groupings[-1], return_index=True)[1]
        return cls(groupings[-1][codes], [each[firsts] for each in groupings], len(values))


def renumbered(keys: Integers) -> tuple[Integers, Integers]:
    """Each key's place among the distinct keys, and the distinct keys in rising order. No key may be negative."""
    if keys.max() > 4 * len(keys):
        return np.unique(keys, return_inverse=True)[::-1]
    is_used = np.bincount(keys) > 0
    return (is_used.cumsum() - 1)[keys], np.flatnonzero(is_used)


def _numbered(numbers: Floats) -> tuple[Integers, Floats]:
    """Each number's place among the distinct ones, and those in rising order with NaN last."""
    least, most = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    if most - least < len(numbers):
        above = np.where(np.isnan(numbers), most + 1, numbers) - least
        whole = above.astype(np.int64)
        if np.array_equal(whole, above) and most + 1 > most:
            codes, used = renumbered(whole)
            return codes, np.where(used + least > most, np.nan, used + least)
    values, codes = np.unique(numbers, return_inverse=True)
    return codes, values


def _bins(values: Floats, edges: Floats) -> Integers:
    """A value that fills several quantiles, as 0 often does, gets a bin to itself."""
    edges, counts = np.unique(edges, return_counts=True)
    edges = np.sort(np.append(edges, np.nextafter(edges[counts > 1], -np.inf)))
    return renumbered(np.where(np.isnan(values), len(edges) + 1, edges.searchsorted(values)))[0]
