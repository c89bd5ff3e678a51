"""The sums that one pass over the visits keeps for each cell."""

from typing import Any, NamedTuple, Self

import numpy as np

from vhat.inference.periods import MOST_PERIODS
from vhat.inference.tails import DEPTH, NONZERO, ROW, Extremes, keep
from vhat.inference.visits import Visits
from vhat.runtime.kernels import AHEAD, Codes, Flags, Floats, Index, Integers, inlined, kernel, prefetch

_COLUMNS = 12
WEIGHT, TOTAL, _UNIT, _X, _W, _XX, _XW, _WW, _UNITS, _ORIGIN, _LEAST, _MOST = range(_COLUMNS)
_NO_EXTREMES = Extremes(0).table
CACHED = 1 << 17
"""A table of more numbers than this is fetched ahead."""


def _column(index: int) -> Any:
    """A view that survives pickling."""
    return property(lambda sums: sums._table[:, index])


class Sums:
    """Each cell's total `weight`, and the weighted `total` of its targets."""

    weight: Floats = _column(WEIGHT)
    total: Floats = _column(TOTAL)

    def __init__(self, size: int, columns: int = 2) -> None:
        self._table = np.zeros((size, columns))

    def add(self, visits: Visits, first_unit: int) -> None:
        _add(self._table[visits.base :], visits.cells, visits.targets, visits.weights)

    def merge(self, other: Self, rows: Integers | slice = slice(None)) -> None:
        """Add the sums from other units, with their cells in the order of `rows`."""
        self._table[:, :_UNIT] += other._table[rows, :_UNIT]

    def plus(self, other: "Sums") -> "Sums":
        """The sums of both."""
        if not self.weight.any():
            return other
        both = Sums(len(self._table))
        both.weight[:], both.total[:] = self.weight + other.weight, self.total + other.means() * other.weight
        return both

    def means(self) -> Floats:
        """The average target of each cell, or 0 where it has none."""
        return self.total / np.maximum(self.weight, 1e-300)


class PeriodSums:
    """Each period's weight and weighted total of each cell's targets. It gives their spread as `Moments` does."""

    def __init__(self, size: int) -> None:
        self._table = np.zeros((size, MOST_PERIODS, 2))

    def add(self, visits: Visits, episodes: Codes, periods: Codes) -> None:
        _add_by_period(self._table[visits.base :], visits.cells, visits.targets, visits.weights, episodes, periods)

    def merge(self, other: Self) -> None:
        self._table += other._table

    @property
    def units(self) -> Floats:
        return (self._table[..., WEIGHT] > 0).sum(axis=1).astype(float)

    @property
    def squared_weights(self) -> Floats:
        return (self._table[..., WEIGHT] ** 2).sum(axis=1)

    def squared_residuals(self, values: Floats) -> Floats:
        return ((self._table[..., TOTAL] - self._table[..., WEIGHT] * values[:, None]) ** 2).sum(axis=1)


class Moments(Sums):
    """Also the spread between episodes, from each one's weight w and weighted total x of a cell's targets.

    Targets are counted from their cell's first one, in `total` too. Otherwise squares far from 0 would cancel.

    Attributes:
        clusters, periods: the spread between those, if the episodes lie within any.
        extremes: the tails of the targets. None unless `with_tails`.
    """

    units: Floats = _column(_UNITS)
    squared_weights: Floats = _column(_WW)
    least: Floats = _column(_LEAST)
    most: Floats = _column(_MOST)

    def __init__(self, size: int, with_tails: bool = True) -> None:
        super().__init__(size, _COLUMNS)
        self.least[:], self.most[:] = np.inf, -np.inf
        self.extremes = Extremes(size) if with_tails else None
        self.clusters: Moments | None = None
        self.periods: PeriodSums | None = None
        self._by_periods, self._numbered = False, 0

    @property
    def shared(self) -> "Moments | PeriodSums | None":
        """The spread between the units, if those are not the episodes."""
        return self.periods if self._by_periods else self.clusters

    def add(
        self, visits: Visits, first_unit: int, only: Flags | None = None, grouping: "Grouping | None" = None
    ) -> None:
        """`only` says for each episode whether it counts. The visits are added to a `grouping` in the same loop."""
        episodes, first = visits.units, first_unit
        if nesting := visits.nesting:
            self._prepare(nesting.in_clusters, nesting.periods is not None, nesting.by_periods)
            if self.clusters:
                self.clusters.add(visits._replace(nesting=None), first_unit)
            if self.periods and nesting.periods is not None:
                self.periods.add(visits, nesting.episodes, nesting.periods)
            episodes, first = nesting.episodes, self._numbered
            self._numbered += int(episodes[-1]) + 1 if len(episodes) else 0
        extremes = self.extremes.rows(visits.base, visits.is_start) if self.extremes else _NO_EXTREMES
        table = self._table[visits.base :]
        weights = visits.weights if len(visits.weights) else None
        _add_moments(
            table, extremes, visits.cells, visits.targets, weights, episodes, first, only, *grouping or (None, None)
        )

    def _prepare(self, has_clusters: bool, has_periods: bool, by_periods: bool) -> None:
        self._by_periods |= by_periods
        if has_clusters and not self.clusters:
            self.clusters = Moments(len(self._table), with_tails=False)
        if has_periods and not self.periods:
            self.periods = PeriodSums(len(self._table))

    def merge(self, other: Self, rows: Integers | slice = slice(None)) -> None:
        assert isinstance(rows, slice), "Moments keep their cells in one order."
        self._prepare(bool(other.clusters), bool(other.periods), other._by_periods)
        for name in ("extremes", "clusters", "periods"):
            if getattr(other, name):
                getattr(self, name).merge(getattr(other, name))
        own, theirs = self._table.T, other._table.T
        own[_ORIGIN] = np.where(own[_UNITS] > 0, own[_ORIGIN], theirs[_ORIGIN])
        shift = theirs[_ORIGIN] - own[_ORIGIN]
        own[TOTAL] += theirs[TOTAL] + shift * theirs[WEIGHT]
        own[_XX] += theirs[_XX] + shift * (2 * theirs[_XW] + shift * theirs[_WW])
        own[_XW] += theirs[_XW] + shift * theirs[_WW]
        for column in (WEIGHT, _WW, _UNITS):
            own[column] += theirs[column]
        own[_LEAST], own[_MOST] = np.minimum(own[_LEAST], theirs[_LEAST]), np.maximum(own[_MOST], theirs[_MOST])

    def means(self) -> Floats:
        return super().means() + self._table[:, _ORIGIN] * (self.weight > 0)

    def squared_residuals(self, values: Floats) -> Floats:
        """The sum over episodes of (x − w · value)²."""
        table, shift = self._table, values - self._table[:, _ORIGIN]
        return np.maximum(table[:, _XX] - shift * (2 * table[:, _XW] - shift * table[:, _WW]), 0)


class Grouping(NamedTuple):
    """The flat `table` of some `GroupSums`, and the place in it of each visit."""

    table: Floats
    places: Codes


@kernel
def _add(table: Floats, cells: Codes, targets: Floats, weights: Floats) -> None:
    for t in range(len(cells)):
        weight = weights[t] if len(weights) else 1.0
        table[cells[t], WEIGHT] += weight
        table[cells[t], TOTAL] += weight * targets[t]


@kernel
def _add_by_period(
    table: Floats, cells: Codes, targets: Floats, weights: Floats, episodes: Codes, periods: Codes
) -> None:
    for t in range(len(cells)):
        weight, period = weights[t] if len(weights) else 1.0, periods[episodes[t]]
        table[cells[t], period, WEIGHT] += weight
        table[cells[t], period, TOTAL] += weight * targets[t]


@kernel
def _add_moments(
    table: Floats,
    extremes: Floats,
    cells: Codes,
    targets: Floats,
    weights: Floats | None,
    units: Codes,
    first_unit: int,
    only: Flags | None,
    by_group: Floats | None,
    group_places: Any,
) -> None:
    # The tables are flat, since a stride that is not known when compiling would hold up every visit.
    sums, tails, is_large = table.ravel(), extremes.ravel(), table.size > CACHED
    for t in range(len(cells)):
        if is_large and t + AHEAD < len(cells):
            for column in (WEIGHT, _XX, _MOST):
                prefetch(sums, cells[t + AHEAD] * _COLUMNS + column)
        if by_group is not None and by_group.size > CACHED and t + AHEAD < len(cells):
            prefetch(by_group, group_places[t + AHEAD])
        if only is not None and not only[units[t]]:
            continue
        cell, target, dw = np.int64(cells[t]), targets[t], 1.0 if weights is None else weights[t]
        row, stamp = cell * _COLUMNS, np.float64(first_unit + 1 + units[t])
        if len(tails):
            tails[cell * ROW + NONZERO] += dw * (target != 0)
            is_extreme = (-target > tails[cell * ROW + DEPTH - 1]) | (target > tails[cell * ROW + ROW // 2 + DEPTH - 1])
        else:
            is_extreme = (target < sums[row + _LEAST]) | (target > sums[row + _MOST])
        if is_extreme:
            _note_extreme(table, extremes, cell, target, dw, stamp)

        # The products grow with each visit, by (x + dx)(w + dw) − xw, so a unit needs no second look.
        same = np.float64(sums[row + _UNIT] == stamp)
        x, w, dx = same * sums[row + _X], same * sums[row + _W], dw * (target - sums[row + _ORIGIN])
        sums[row + WEIGHT] += dw
        sums[row + TOTAL] += dx
        sums[row + _UNIT], sums[row + _X], sums[row + _W] = stamp, x + dx, w + dw
        sums[row + _XX] += dx * (x + (x + dx))
        sums[row + _XW] += dw * x + dx * (w + dw)
        sums[row + _WW] += dw * (w + (w + dw))
        sums[row + _UNITS] += 1 - same
        if by_group is not None:
            by_group[group_places[t] + np.uint64(WEIGHT)] += dw
            by_group[group_places[t] + np.uint64(TOTAL)] += dw * target


@inlined
def _note_extreme(table: Floats, extremes: Floats, cell: Index, target: float, weight: float, stamp: float) -> None:
    """A cell's first target is one too, and becomes its origin."""
    if not table[cell, _UNIT]:
        table[cell, _ORIGIN] = target
    table[cell, _LEAST], table[cell, _MOST] = min(table[cell, _LEAST], target), max(table[cell, _MOST], target)
    for side in range(2 if len(extremes) and weight else 0):
        outward = target if side else -target
        if outward > extremes[cell, side, DEPTH - 1]:
            keep(extremes, cell, side, outward, stamp)
