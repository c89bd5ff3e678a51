"""How far the weights of features would move with other episodes, and so the values that they give."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.features.rows import Rows, add, anticipate
from vhat.inference.episode_counts import EpisodeCounts
from vhat.inference.fit import Fit
from vhat.inference.intervals import Noise
from vhat.inference.linear.basis import Basis
from vhat.inference.passes import Addition
from vhat.inference.tails import stretches_of
from vhat.inference.visits import Layout
from vhat.runtime.kernels import Codes, Floats, kernel, span
from vhat.runtime.threads import together

MOST_GROUPS = 31
_WORTH_THREADS = 1 << 16
_RIDGE_ERROR = 1e-9
"""The share of the values' range by which even a perfect fit may be off."""


class Errors(NamedTuple):
    """Each step's cell, and its weighted error under the fitted values."""

    cells: Codes
    errors: Floats


class FeatureResiduals:
    """Errors times their features, summed by groups of units. `range` spans the errors."""

    def __init__(self, rows: Rows, size: int, groups: int) -> None:
        self._rows, self.sums, self.range = rows, np.zeros((groups, size)), np.zeros(2)

    def add(self, found: Errors, units: Codes, first_unit: int = 0) -> None:
        self._widen(found.errors.min(), found.errors.max())
        _add_residuals(self._rows, *found, units, first_unit, self.sums)

    def merge(self, later: Self, first_unit: int) -> None:
        self.sums += np.roll(later.sums, first_unit, axis=0)
        self._widen(*later.range)

    def _widen(self, least: float, most: float) -> None:
        self.range = np.array([min(self.range[0], least), max(self.range[1], most)])


class ResidualPass(FeatureResiduals):
    """The same as a `Summary`, of the errors that `find` gives for each chunk."""

    def __init__(self, rows: Rows, size: int, groups: int, layout: Layout, find: Callable[[Episodes], Errors]) -> None:
        super().__init__(rows, size, groups)
        self._layout, self._find = layout, find

    def read(self, chunk: Episodes) -> Addition:
        return partial(self.add, self._find(chunk), self._layout.units(chunk))


@dataclass(frozen=True, eq=False)
class Start:
    """The start's value: the mean of some `targets`, one for each episode that began, in these `units`.

    `borrowed` is the influence that the targets take over from fitted values, for each group.
    """

    targets: Floats
    units: Codes
    borrowed: Floats

    @classmethod
    def of_values(cls, basis: Basis, values: Floats, influence: Floats, cells: Codes, units: Codes) -> Self:
        """Where each target is the value of a cell."""
        return cls(values[cells], units, borrowed(basis, influence, cells, np.ones(len(cells))))


def borrowed(basis: Basis, influence: Floats, cells: Codes, weights: Floats) -> Floats:
    """The influence on a weighted sum of some cells' values, given the `influence` on the weights."""
    used = (cells != basis.cells.end) & (weights != 0)
    return weights[used] @ basis.with_mixtures[cells[used]] @ influence


def linear_fit(
    counts: EpisodeCounts,
    basis: Basis,
    weights: Floats,
    influence: Floats,
    errors: Floats,
    start: Start,
    effective_groups: float,
) -> Fit:
    """The fit, from the weights and each group's `influence` on them. `errors` span those of the targets."""
    size, groups, starts = basis.cells.learned, influence.shape[1], max(len(start.targets), 1)
    values = np.append(basis.matrix @ weights, start.targets.sum() / starts)
    deviations = start.targets - values[-1]
    of_start = (np.bincount(start.units % groups, deviations, groups) + start.borrowed) / starts

    squares, largest, leverages = np.empty((3, size + 1))
    arrays = basis.rows, np.ascontiguousarray(influence), 1 / np.maximum(basis.exposures, 1e-300)
    halves = (0, size // 2), (size // 2, size)
    together([partial(_spread, *arrays, *half, squares, largest, leverages) for half in halves], size > _WORTH_THREADS)
    squares[-1], largest[-1], leverages[-1] = (of_start**2).sum(), (of_start**2).max(), 1 / starts

    errors = errors * (np.abs(errors).max() > counts.rounding(values) + _RIDGE_ERROR * np.ptp(values))
    noise = Noise.of_groups(squares, largest, effective_groups, 1 / np.clip(leverages, 1e-300, 1), errors, counts)
    noise = noise.stretched(stretches_of(start.targets))
    visits, function = np.append(basis.visits, counts.starts), basis.function(weights)
    fit = Fit.with_noise(counts, values, visits, noise, influence=of_start, function=function, covers_unvisited=True)
    return fit.without(np.append(basis.unknown, False)) if basis.unknown.any() else fit


@kernel
def _add_residuals(rows: Rows, cells: Codes, errors: Floats, units: Codes, first_unit: int, sums: Floats) -> None:
    first = 0
    while first < len(cells):
        group, t = sums[(first_unit + units[first]) % len(sums)], first
        while t < len(cells) and units[t] == units[first]:
            anticipate(rows, cells, t)
            add(rows, cells[t], group, errors[t])
            t += 1
        first = t


@kernel
def _spread(
    rows: Rows,
    influence: Floats,
    rarities: Floats,
    first: int,
    stop: int,
    squares: Floats,
    largest: Floats,
    leverages: Floats,
) -> None:
    """For each cell: the sum and the largest of its squared influences, and one over the visits behind its features."""
    parts = np.empty(influence.shape[1])
    for cell in range(first, stop):
        leverage = 0.0
        for group in range(len(parts)):
            parts[group] = 0
        for k in range(*span(rows.offsets, cell)):
            feature, amount = rows.features[k], rows.amounts[k]
            leverage += amount**2 * rarities[feature]
            for group in range(len(parts)):
                parts[group] += amount * influence[feature, group]
        total = most = 0.0
        for group in range(len(parts)):
            total, most = total + parts[group] ** 2, max(most, parts[group] ** 2)
        squares[cell], largest[cell], leverages[cell] = total, most, leverage
