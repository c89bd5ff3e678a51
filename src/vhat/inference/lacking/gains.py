"""The share of the squared error that a candidate removes, by cross-validation over independent units.

The state alone predicts its mean return. A candidate adds an effect for each of its levels, and then for each level
within each state. Effects are shrunk by their credibility (Bühlmann and Straub 1970), with the folds as the periods
of observation. So an effect counts only as far as different units agree on it, and an id has none.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from vhat.inference.lacking.levels import Levels, renumbered
from vhat.inference.lacking.outcomes import Outcomes
from vhat.runtime.kernels import Codes, Floats, Integers

FOLDS = 5


class Gain(NamedTuple):
    """A share of the error, with its standard error.

    A candidate whose effects are too faint to learn gains 0 in every fold, with no spread. So the upper end also
    has room for what noise could hide among this many `effects`: their sum of squares is then about chi-square.
    """

    share: float
    error: float
    effects: int
    units: int

    def bounds(self, level: float) -> tuple[float, float]:
        t = float(stdtrit(self.units - 1, (1 + level) / 2))
        hidden = (t**2 + t * math.sqrt(2 * self.effects)) / self.units if self.effects else 0.0
        return self.share - t * self.error, min(max(self.share, 0) + math.hypot(t * self.error, hidden), 1.0)


class Baseline:
    """The state's own held-out errors, against which each candidate is scored. `units` count from 0."""

    def __init__(self, states: Codes, units: Integers, outcomes: Outcomes) -> None:
        self._states, self._units, self._count = renumbered(states.astype(np.int64))[0], units, int(units.max()) + 1
        self._folds = (np.random.default_rng(0).permutation(self._count) % FOLDS)[units]
        centre, scale = outcomes.targets.mean(), np.abs(outcomes.targets).max() or 1.0
        self._targets = (outcomes.targets - centre) / scale
        counts, sums = self._by_fold(self._states)
        counts, sums = counts.sum(axis=0) - counts, sums.sum(axis=0) - sums
        overall = sums.sum(axis=1, keepdims=True) / counts.sum(axis=1, keepdims=True)
        self._means = np.where(counts > 0, sums / np.maximum(counts, 1), overall)

        predicted = self._means[self._folds, self._states]
        self._residuals = self._targets - predicted
        squares = outcomes.weights * ((outcomes.seen - centre) / scale - predicted) ** 2
        self._errors = np.bincount(units, squares) / outcomes.weights.mean()

    @property
    def is_exact(self) -> bool:
        """Whether the state leaves no error but that of rounding."""
        return bool(self._errors.sum() < 1e-20 * len(self._units))

    def gain(self, levels: Levels) -> Gain:
        """What a candidate adds. Pseudo-values may stand in for returns, since the error removed is linear in those."""
        size = len(levels.groupings[-1])
        cells, keys = renumbered(self._states * size + levels.codes)
        if len(keys) == self._means.shape[1] or self.is_exact:
            return Gain(0.0, 0.0, 0, self._count)
        states, own = np.divmod(keys, size)
        alone = [grouping[own] for grouping in levels.groupings]
        within_states = [renumbered(states * size + groups)[0] for groups in alone]
        counts, sums = self._by_fold(cells)
        effects = np.empty_like(sums)
        for fold in range(FOLDS):
            others = np.arange(FOLDS) != fold
            residuals = sums[others] - counts[others] * self._means[fold, states]
            effects[fold] = _effects(counts[others], residuals, [*alone, *within_states])

        added = effects.ravel()[self._folds * len(keys) + cells]
        removed, total = np.bincount(self._units, added * (2 * self._residuals - added)), self._errors.sum()
        share = removed.sum() / total
        variance = ((removed - share * self._errors) ** 2).sum() * self._count / (self._count - 1)
        return Gain(min(float(share), 1.0), math.sqrt(variance) / total, min(size - 1, self._count), self._count)

    def _by_fold(self, cells: Integers) -> tuple[Floats, Floats]:
        """The visits and the sum of their targets, by [fold, cell]."""
        size = int(cells.max()) + 1
        places = self._folds * size + cells
        counts, sums = (np.bincount(places, each, FOLDS * size).reshape(FOLDS, size) for each in (None, self._targets))
        return counts.astype(float), sums.astype(float)


def _effects(counts: Floats, residuals: Floats, groupings: list[Integers]) -> Floats:
    """Each cell's sum of effects, where each grouping is fitted to what those before it have left."""
    found = np.zeros(counts.shape[1])
    for groups in groupings:
        left = residuals - counts * found
        visits, sums = (np.array([np.bincount(groups, row) for row in each], float) for each in (counts, left))
        found += _credible_means(visits, sums)[groups]
    return found


def _credible_means(counts: Floats, sums: Floats) -> Floats:
    """From visits and sums by [fold, group], each group's mean, shrunk toward 0."""
    visits, totals = counts.sum(axis=0), sums.sum(axis=0)
    groups = np.count_nonzero(visits)
    repeats = np.count_nonzero(counts) - groups
    if not repeats:
        return np.zeros(len(visits))
    between = (totals**2 / np.maximum(visits, 1)).sum()
    noise = max(((sums**2 / np.maximum(counts, 1)).sum() - between) / repeats, 0)
    signal = max(between - groups * noise, 0) / visits.sum()
    return totals * signal / np.maximum(visits * signal + noise, 1e-300)
