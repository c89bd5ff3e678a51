"""Sums for each cell within groups of units. They show how the errors of different cells go together."""

from typing import Self

import numpy as np

from vhat.inference.periods import MOST_PERIODS
from vhat.inference.sums import CACHED, TOTAL, WEIGHT, Grouping
from vhat.inference.visits import Visits
from vhat.runtime.kernels import AHEAD, Codes, Floats, Integers, kernel, prefetch


class GroupSums:
    """Each cell's weight and weighted total of targets, within groups that the units join in turn."""

    def __init__(self, size: int, groups: int) -> None:
        self.groups, self._table = groups, np.zeros((size, groups, 2))

    def grouping(self, visits: Visits, first_unit: int) -> Grouping | None:
        """For `Moments.add`, which fills the sums."""
        if not self.groups or not len(visits.units):
            return None
        return self._grouping(visits, _in_turn(visits, first_unit, self.groups))

    def grouping_by(self, visits: Visits, numbers: Integers) -> Grouping | None:
        """The same for visits whose units have these numbers."""
        return self._grouping(visits, (numbers % self.groups).astype(np.uint32)) if self.groups else None

    def _grouping(self, visits: Visits, group_of: Codes) -> Grouping:
        places = np.empty(len(visits.cells), np.uint32)
        _group_places(visits.cells, visits.units, group_of, self.groups, places)
        return Grouping(self._table[visits.base :].ravel(), places)

    def merge(self, later: Self, first_unit: int) -> None:
        self._table += np.roll(later._table, first_unit, axis=1)

    def residuals(self, values: Floats, groups: int) -> Floats:
        """The sums of the targets less these values, as [cell, group], for the first groups."""
        table = self._table[:, :groups]
        return table[..., TOTAL] - table[..., WEIGHT] * values[:, None]


class GroupResiduals:
    """`GroupSums.residuals` in half the memory, where the values are known in advance."""

    def __init__(self, values: Floats, groups: int) -> None:
        self._values, self.groups = values, groups
        self._sums = np.zeros((len(values), groups))

    def add(self, visits: Visits, first_unit: int) -> None:
        if len(visits.units):
            group_of = _in_turn(visits, first_unit, self.groups)
            _add_residuals(self._sums[visits.base :], self._values[visits.base :], *visits[1:5], group_of)

    def merge(self, later: Self, first_unit: int) -> None:
        self._sums += np.roll(later._sums, first_unit, axis=1)

    def per_visit(self, weight: Floats) -> Floats:
        """Each group's direct influence on each cell's value, as [cell, group]. This uses up the sums."""
        sums = vars(self).pop("_sums")
        return np.divide(sums, np.maximum(weight, 1e-300)[:, None], out=sums)


def _in_turn(visits: Visits, first_unit: int, groups: int) -> Codes:
    """The group of each unit of the visits."""
    units, first = max(int(visits.units[-1]) + 1, MOST_PERIODS), first_unit % groups
    return np.tile(np.arange(groups, dtype=np.uint32), units // groups + 2)[first:]


@kernel
def _group_places(cells: Codes, units: Codes, group_of: Codes, groups: int, places: Codes) -> None:
    for t in range(len(cells)):
        places[t] = 2 * (cells[t] * groups + group_of[units[t]])


@kernel
def _add_residuals(
    sums: Floats, values: Floats, cells: Codes, targets: Floats, weights: Floats, units: Codes, group_of: Codes
) -> None:
    for t in range(len(cells)):
        if sums.size > CACHED and t + AHEAD < len(cells):
            prefetch(sums, cells[t + AHEAD] * sums.shape[1] + group_of[units[t + AHEAD]])
        residual = targets[t] - values[cells[t]]
        sums[cells[t], group_of[units[t]]] += weights[t] * residual if len(weights) else residual
