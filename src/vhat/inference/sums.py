"""The sums that one pass over the visits keeps for each cell."""

from typing import Any, Self

import numpy as np

from vhat.inference.periods import MOST_PERIODS
from vhat.inference.tails import DEPTH, NONZERO, Extremes, keep
from vhat.inference.visits import Visits
from vhat.runtime.kernels import AHEAD, Codes, Flags, Floats, Integers, frozen, kernel, prefetch

_COLUMNS = 12
_WEIGHT, _TOTAL, _UNIT, _X, _W, _XX, _XW, _WW, _UNITS, _ORIGIN, _LEAST, _MOST = range(_COLUMNS)
_NO_EXTREMES = Extremes(0).table
_ALL = frozen(np.empty(0), np.bool_)


def _column(index: int) -> Any:
    """A view that survives pickling."""
    return property(lambda sums: sums._table[:, index])


class Sums:
    """Each cell's total `weight`, and the weighted `total` of its targets."""

    weight: Floats = _column(_WEIGHT)
    total: Floats = _column(_TOTAL)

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
        return (self._table[..., _WEIGHT] > 0).sum(axis=1).astype(float)

    @property
    def squared_weights(self) -> Floats:
        return (self._table[..., _WEIGHT] ** 2).sum(axis=1)

    def squared_residuals(self, values: Floats) -> Floats:
        return ((self._table[..., _TOTAL] - self._table[..., _WEIGHT] * values[:, None]) ** 2).sum(axis=1)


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

    def add(self, visits: Visits, first_unit: int, only: Flags | None = None) -> None:
        """`only` says for each episode whether it counts. Their units may then not be shared."""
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
        table, only = self._table[visits.base :], _ALL if only is None else only
        _add_moments(table, extremes, visits.cells, visits.targets, visits.weights, episodes, first, only)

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
        own[_TOTAL] += theirs[_TOTAL] + shift * theirs[_WEIGHT]
        own[_XX] += theirs[_XX] + shift * (2 * theirs[_XW] + shift * theirs[_WW])
        own[_XW] += theirs[_XW] + shift * theirs[_WW]
        for column in (_WEIGHT, _WW, _UNITS):
            own[column] += theirs[column]
        own[_LEAST], own[_MOST] = np.minimum(own[_LEAST], theirs[_LEAST]), np.maximum(own[_MOST], theirs[_MOST])

    def means(self) -> Floats:
        return super().means() + self._table[:, _ORIGIN] * (self.weight > 0)

    def squared_residuals(self, values: Floats) -> Floats:
        """The sum over episodes of (x − w · value)²."""
        table, shift = self._table, values - self._table[:, _ORIGIN]
        return np.maximum(table[:, _XX] - shift * (2 * table[:, _XW] - shift * table[:, _WW]), 0)


class GroupResiduals:
    """Each cell's residuals from given values, summed within groups that the units join in turn."""

    def __init__(self, values: Floats, groups: int) -> None:
        self._values, self.groups = values, groups
        self._sums = np.zeros((len(values), groups))

    def add(self, visits: Visits, first_unit: int) -> None:
        if len(visits.units):
            units = max(int(visits.units[-1]) + 1, MOST_PERIODS)
            _add_residuals(self._sums[visits.base :], self._values[visits.base :], *visits[1:5], first_unit, units)

    def merge(self, later: Self, first_unit: int) -> None:
        self._sums += np.roll(later._sums, first_unit, axis=1)

    def per_visit(self, weight: Floats) -> Floats:
        """Each group's direct influence on each cell's value, as [cell, group]."""
        return self._sums / np.maximum(weight, 1e-300)[:, None]


@kernel
def _add(table: Floats, cells: Codes, targets: Floats, weights: Floats) -> None:
    for t in range(len(cells)):
        weight = weights[t] if len(weights) else 1.0
        table[cells[t], _WEIGHT] += weight
        table[cells[t], _TOTAL] += weight * targets[t]


@kernel
def _add_by_period(
    table: Floats, cells: Codes, targets: Floats, weights: Floats, episodes: Codes, periods: Codes
) -> None:
    for t in range(len(cells)):
        weight, period = weights[t] if len(weights) else 1.0, periods[episodes[t]]
        table[cells[t], period, _WEIGHT] += weight
        table[cells[t], period, _TOTAL] += weight * targets[t]


@kernel
def _add_moments(
    table: Floats,
    extremes: Floats,
    cells: Codes,
    targets: Floats,
    weights: Floats,
    units: Codes,
    first_unit: int,
    only: Flags,
) -> None:
    # The products grow with each visit, by (x + dx)(w + dw) − xw, so a unit needs no second look.
    for t in range(len(cells)):
        if len(table) > 1 << 12 and t + AHEAD < len(cells):
            for column in (_WEIGHT, _XX, _MOST):
                prefetch(table, cells[t + AHEAD] * _COLUMNS + column)
        if len(only) and not only[units[t]]:
            continue
        c, target, dw = cells[t], targets[t], weights[t] if len(weights) else 1.0
        stamp = np.float64(first_unit + 1 + units[t])
        same = np.float64(table[c, _UNIT] == stamp)
        table[c, _ORIGIN] = origin = table[c, _ORIGIN] if table[c, _UNIT] else target
        x, w, dx = same * table[c, _X], same * table[c, _W], dw * (target - origin)
        table[c, _WEIGHT] += dw
        table[c, _TOTAL] += dx
        table[c, _UNIT], table[c, _X], table[c, _W] = stamp, x + dx, w + dw
        table[c, _XX] += dx * (x + (x + dx))
        table[c, _XW] += dw * x + dx * (w + dw)
        table[c, _WW] += dw * (w + (w + dw))
        table[c, _UNITS] += 1 - same
        if len(extremes):
            extremes[c, 0, NONZERO] += dw * (target != 0)
            if not (-target > extremes[c, 0, DEPTH - 1]) | (target > extremes[c, 1, DEPTH - 1]):
                continue
        table[c, _LEAST] = target if target < table[c, _LEAST] else table[c, _LEAST]
        table[c, _MOST] = target if target > table[c, _MOST] else table[c, _MOST]
        if len(extremes):
            if -target > extremes[c, 0, DEPTH - 1] and dw:
                keep(extremes, c, 0, -target, stamp)
            if target > extremes[c, 1, DEPTH - 1] and dw:
                keep(extremes, c, 1, target, stamp)


@kernel
def _add_residuals(
    sums: Floats, values: Floats, cells: Codes, targets: Floats, weights: Floats, units: Codes, first: int, count: int
) -> None:
    """The `count` units are numbered from `first` on."""
    groups = sums.shape[1]
    group_of, group = np.empty(count, np.uint32), first % groups
    for unit in range(count):
        group_of[unit], group = group, group + 1 if group + 1 < groups else 0
    for t in range(len(cells)):
        if sums.size > 1 << 15 and t + AHEAD < len(cells):
            prefetch(sums, cells[t + AHEAD] * groups + group_of[units[t + AHEAD]])
        residual = targets[t] - values[cells[t]]
        sums[cells[t], group_of[units[t]]] += weights[t] * residual if len(weights) else residual
