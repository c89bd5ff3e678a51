"""The equations A w = b of LSTD(λ) (Sutton & Barto, eqs. 9.20 and 12.5), summed over the steps."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.features.rows import Rows, anticipate
from vhat.inference import links
from vhat.inference.linear.basis import Basis
from vhat.inference.linear.solving import MOST_DENSE
from vhat.inference.passes import Addition, summarised
from vhat.inference.stepwise.traces import FADED, Traces, fade, place_of
from vhat.inference.visits import Layout
from vhat.numerics.sparse_sum import SparseSum
from vhat.runtime.kernels import Codes, Floats, kernel, per_step, span
from vhat.targets.returns import accumulated
from vhat.targets.steps import Cells, PerStep, Steps

_REPEATS = 20
"""With this many steps for each state, summing by states first saves work."""


def equations(
    experience: Experience, layout: Layout, basis: Basis, steps_of: Callable[[Episodes], Steps], lam: float
) -> tuple[Any, Floats]:
    """A and b. A is dense only if the features are, or are few."""
    from scipy import sparse

    rarely_repeat = basis.visits.sum() < _REPEATS * layout.states
    if rarely_repeat and basis.size <= MOST_DENSE and (lam > 0 or sparse.issparse(basis.matrix)):
        (found,), _ = summarised(experience, layout, partial(_ByFeatures, basis.rows, basis.size, steps_of, lam))
        return found.sums[:, :-1], found.sums[:, -1]
    (found,), _ = summarised(experience, layout, partial(ByCells, basis.cells, steps_of, lam))
    own = sparse.diags_array(found.weights, shape=(basis.cells.learned, basis.cells.end), format="csr")
    return basis.matrix.T @ ((own - found.links.matrix()) @ basis.with_mixtures), basis.matrix.T @ found.totals


class ByCells:
    """A table's equations: each cell's `weights` × its value = its `totals` + its `links` @ the values."""

    def __init__(self, cells: Cells, steps_of: Callable[[Episodes], Steps], lam: float) -> None:
        self._steps_of, self._lam = steps_of, lam
        self.weights, self.totals = np.zeros((2, cells.learned))
        self.links = SparseSum(cells.learned, cells.end)

    def read(self, chunk: Episodes) -> Addition:
        steps, lam = self._steps_of(chunk), self._lam
        earned = accumulated(steps.ratios * steps.rewards, steps.discounts, steps.continues * steps.ratios, lam)
        entries = links.of_lambda_returns(steps, lam, steps.cells) if lam else [links.of_targets(steps)]

        def add(first_unit: int) -> None:
            _add_by_cell(steps.cells, steps.ratios, earned, self.weights, self.totals)
            for each in entries:
                self.links.add(each)

        return add

    def merge(self, later: Self, first_unit: int) -> None:
        self.weights += later.weights
        self.totals += later.totals
        self.links.merge(later.links)


class _ByFeatures:
    """The equations summed feature by feature, for states that hardly repeat. `sums` has A, and then b as a column."""

    def __init__(self, rows: Rows, size: int, steps_of: Callable[[Episodes], Steps], lam: float) -> None:
        self._rows, self._steps_of, self._lam, self.sums = rows, steps_of, lam, np.zeros((size, size + 1))

    def read(self, chunk: Episodes) -> Addition:
        own = np.zeros_like(self.sums)
        _add_steps(self._rows, self._steps_of(chunk), self._lam, Traces.empty(len(own)), own)

        def add(first_unit: int) -> None:
            self.sums += own

        return add

    def merge(self, later: Self, first_unit: int) -> None:
        self.sums += later.sums


@kernel
def _add_by_cell(cells: Codes, ratios: PerStep, earned: Floats, weights: Floats, totals: Floats) -> None:
    for t in range(len(cells)):
        weights[cells[t]] += per_step(ratios, t)
        totals[cells[t]] += earned[t]


@kernel
def _add_steps(rows: Rows, steps: Steps, lam: float, traces: Traces, sums: Floats) -> None:
    """A += z (x − γx′)ᵀ, and b += z r."""
    changed, changes = np.empty(2 * len(sums) + 1, np.uint32), np.empty(2 * len(sums) + 1)
    for t in range(len(steps.cells)):
        ratio, discount, following = per_step(steps.ratios, t), per_step(steps.discounts, t), steps.next_cells[t]
        anticipate(rows, steps.cells, t)
        changed[0], changes[0], n = len(sums), steps.rewards[t], 1
        for k in range(*span(rows.offsets, steps.cells[t])):
            traces.weights[place_of(traces, rows.features[k])] += ratio * rows.amounts[k]
            changed[n], changes[n], n = rows.features[k], rows.amounts[k], n + 1
        own = n
        for k in range(*span(rows.offsets, following)):
            twin = k - rows.offsets[following] + 1  # Neighbouring states share most of their tiles.
            if twin < own and changed[twin] == rows.features[k]:
                changes[twin] -= discount * rows.amounts[k]
            else:
                changed[n], changes[n], n = rows.features[k], -discount * rows.amounts[k], n + 1
        for j in range(traces.size[0]):
            row, trace = traces.cells[j], traces.weights[j]
            for k in range(n):
                sums[row, changed[k]] += trace * changes[k]
        if lam and steps.continues[t]:
            fade(traces, lam * discount * steps.continues[t] * per_step(steps.ratios, t + 1), FADED)
        else:
            traces.size[0] = 0
