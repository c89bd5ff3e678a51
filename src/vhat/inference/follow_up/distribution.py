"""The returns that followed each cell's visits, with their chances, in bounded memory."""

from typing import NamedTuple, Self

import numpy as np

from vhat.runtime.kernels import Floats, Integers

_MOST_KEPT = 1 << 21
_LEAST_DROPPED, _MOST_DROPPED = 12, 52
"""Returns are kept as one if they differ only in this many last bits."""


class Masses(NamedTuple):
    """Returns, with the chance of each in its cell. `whole` is for finished returns, and `open` for those so far."""

    cells: Integers
    returns: Floats
    whole: Floats
    open: Floats

    def joined(self, dropped: int) -> "Masses":
        """Sorted, and with the returns that differ only in the `dropped` bits as their largest."""
        if not len(self.cells):
            return self
        order = np.argsort(self.returns)
        order = order[np.argsort(self.cells[order].astype(np.min_scalar_type(self.cells.max())), kind="stable")]
        cells, returns = self.cells[order], self.returns[order]
        whole, still_open = self.whole[order], self.open[order]
        slots = (returns.view(np.int64) + (1 << dropped - 1)) >> dropped
        firsts = np.flatnonzero(np.append(True, (cells[1:] != cells[:-1]) | (slots[1:] != slots[:-1])))
        largest = np.maximum.reduceat(returns, firsts)
        return Masses(cells[firsts], largest, np.add.reduceat(whole, firsts), np.add.reduceat(still_open, firsts))


class Distribution:
    """Exact up to two million distinct returns. Beyond that, the nearest are joined."""

    def __init__(self) -> None:
        self._parts = [Masses(np.zeros(0, np.int64), *np.zeros((3, 0)))]
        self._dropped = _LEAST_DROPPED

    def add(self, masses: Masses) -> None:
        self._parts.append(masses)
        if sum(len(part.cells) for part in self._parts[1:]) > max(_MOST_KEPT, len(self._parts[0].cells)):
            self._parts = [self.masses()]

    def merge(self, later: Self) -> None:
        self._dropped = max(self._dropped, later._dropped)
        self.add(later.masses())

    def masses(self) -> Masses:
        found = Masses(*map(np.concatenate, zip(*self._parts, strict=True))).joined(self._dropped)
        while len(found.cells) > max(_MOST_KEPT, 64 * int(found.cells.max(initial=0))):
            if self._dropped == _MOST_DROPPED:
                break
            self._dropped = max(self._dropped + 2, 28)
            found = found.joined(self._dropped)
        return found


class Cumulative:
    """Each cell's distribution function, as far as open returns let it be known.

    Attributes:
        least, most: the chance of a return up to each of the masses, with the open ones as high, or as low, as may be.
    """

    def __init__(self, masses: Masses, cells: int, may_fall: bool, may_rise: bool) -> None:
        self.masses, self._bounds = masses, masses.cells.searchsorted(np.arange(cells + 1))
        whole, so_far = self._running(masses.whole), self._running(masses.open)
        self._unbounded_below = np.bincount(masses.cells, masses.open, cells) * may_fall
        self.least = whole if may_rise else whole + so_far
        self.most = whole + (self._unbounded_below[masses.cells] if may_fall else so_far)

    def lowest(self, share: float) -> Floats:
        """For each cell, the least that this quantile can be."""
        return np.where(self._unbounded_below >= share - 1e-9, -np.inf, self._at(self.first(self.most, share)))

    def highest(self, share: float) -> Floats:
        return self._at(self.first(self.least, share))

    def quantile(self, share: float, tolerance: Floats) -> Floats:
        """NaN unless the open returns could change the chance below it by at most the tolerance."""
        places = self.first((self.least + self.most) / 2, share)
        lowest, highest = self.lowest(share), self.highest(share)
        is_near = np.append(self.most - self.least, np.inf)[places] <= tolerance
        is_known = np.isfinite(lowest) & np.isfinite(highest) & (is_near | (lowest == highest))
        return np.where(is_known, self._at(places), np.nan)

    def first(self, chances: Floats, share: float) -> Integers:
        """For each cell, the first place at which the chances reach a share, or -1."""
        short = np.bincount(self.masses.cells[chances < share - 1e-9], minlength=len(self._bounds) - 1)
        places = self._bounds[:-1] + short
        return np.where(places < self._bounds[1:], places, -1)

    def _at(self, places: Integers) -> Floats:
        return np.append(self.masses.returns, np.inf)[places]

    def _running(self, chances: Floats) -> Floats:
        sums = np.append(0, chances.cumsum(dtype=np.longdouble))
        return (sums[1:] - sums[self._bounds[self.masses.cells]]).astype(float)
