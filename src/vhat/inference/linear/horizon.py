"""Linear values with a limited number of steps to go: one least-squares fit for each, by backward induction."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.shards import Sharded
from vhat.inference.fit import Fit
from vhat.inference.linear.equations import ByCells
from vhat.inference.linear.least_squares import Regression
from vhat.inference.linear.residuals import Errors, FeatureResiduals, Start
from vhat.inference.linear.solving import solver, weighted_products
from vhat.inference.passes import summarised
from vhat.inference.visits import Rule, counting_visits
from vhat.numerics.sweeps import by_steps_left, last, sweeps
from vhat.runtime.kernels import Floats
from vhat.targets.returns import lambda_returns
from vhat.targets.steps import Steps
from vhat.targets.windows import Windows


class _Sweep(NamedTuple):
    """The values of all cells, their weights, each group's influence on those, and the range of the errors."""

    values: Floats
    weights: Floats
    influence: Floats
    errors: Floats


def _sweeps(data: Regression, horizon: int) -> Iterator[_Sweep]:
    """With 0, 1, 2, … steps to go, each fitted to one-step targets under the values before."""
    task, basis = data.task, data.basis
    (table,), _ = summarised(task.experience, data.layout, partial(ByCells, task.cells, task.steps, 0.0))
    solve = solver(weighted_products(basis.matrix, table.weights))
    totals, onward = basis.matrix.T @ table.totals, basis.matrix.T @ (table.links.matrix() @ basis.with_mixtures)
    steps, units = task.steps(task.log), data.layout.units(task.log)
    new_residuals = partial(FeatureResiduals, basis.rows, basis.size, data.groups)

    def sweep(before: _Sweep) -> _Sweep:
        weights = solve(totals + onward @ before.weights)
        values, residuals = basis.values(weights), new_residuals()
        errors = steps.ratios * (lambda_returns(steps, before.values, 0.0) - values.take(steps.cells))
        residuals.add(Errors(steps.cells, errors), units)
        return _Sweep(values, weights, solve(residuals.sums.T + onward @ before.influence), residuals.range)

    zeros = np.zeros(basis.size)
    return sweeps(sweep, _Sweep(basis.values(zeros), zeros, np.zeros((basis.size, data.groups)), np.zeros(2)), horizon)


def swept(data: Regression) -> Fit:
    """Batch TD within the horizon."""
    values, weights, influence, errors = last(_sweeps(data, data.task.question.horizon or 0))
    return data.fit(weights, influence, errors, data.start_of_values(values, influence))


@dataclass(frozen=True, eq=False)
class WindowReturns:
    """Gives each step's return within the horizon. The `weights` for the steps left complete what a cut interrupts."""

    steps_of: Callable[[Episodes], Steps]
    horizon: int
    features: Any
    weights: Floats

    @classmethod
    def of(cls, data: Regression) -> Self:
        task, horizon = data.task, data.task.question.horizon or 0
        found = _sweeps(data, horizon - 1) if task.counts.cut else ()
        return cls(task.steps, horizon, data.basis.with_mixtures, by_steps_left(each.weights for each in found))

    def __call__(self, chunk: Episodes) -> Floats:
        from scipy import sparse

        windows = Windows.of(self.steps_of(chunk), self.horizon)
        if not len(windows.stops):
            return windows.sums
        active, rows = sparse.coo_array(self.features[windows.stops]), np.minimum(windows.left, len(self.weights) - 1)
        return windows.completed(
            np.bincount(active.row, active.data * self.weights[rows[active.row], active.col], len(rows)).astype(float)
        )


def of_windows(data: Regression, rule: Rule) -> Fit:
    """Monte Carlo within the horizon."""
    if isinstance(data.task.experience, Sharded):
        data = replace(data, notes=(*data.notes, "With features and a horizon, Monte Carlo does not use the executor."))
    task, basis, log = data.task, data.basis, data.task.log
    units, returns_of = data.layout.units(log), WindowReturns.of(data)
    steps, returns = counting_visits(task.steps(log), data.layout.episodes(log), rule.visit), returns_of(log)
    shares = np.broadcast_to(steps.ratios, log.steps)
    visits, totals = (
        np.bincount(steps.cells, each, task.cells.learned).astype(float) for each in (shares, shares * returns)
    )
    solve = solver(weighted_products(basis.matrix, visits))
    weights = solve(basis.matrix.T @ totals)
    values = basis.values(weights)
    residuals = FeatureResiduals(basis.rows, basis.size, data.groups)
    residuals.add(Errors(steps.cells, shares * (returns - values.take(steps.cells))), units)

    # The completions bring the uncertainty of the values that they were taken from.
    windows, taken_over, of_start = (
        Windows.of(steps, returns_of.horizon),
        residuals.sums.T.copy(),
        np.zeros(data.groups),
    )
    rows, is_start = (
        np.minimum(windows.left, len(returns_of.weights) - 1),
        np.isin(windows.interrupted, log.start_steps),
    )
    for left, sweep in enumerate(_sweeps(data, len(returns_of.weights) - 1) if len(rows) else ()):
        own = np.flatnonzero(rows == left)
        rests = windows.discounts[own, None] * (basis.with_mixtures[windows.stops[own]] @ sweep.influence)
        places = windows.interrupted[own]
        taken_over += basis.matrix[steps.cells[places]].T @ (shares[places, None] * rests)
        of_start += rests[is_start[own]].sum(axis=0)
    influence = solve(taken_over)
    if not data.layout.starts_by_return(rule):
        return data.fit(weights, influence, residuals.range, data.start_of_values(values, influence))
    return data.fit(weights, influence, residuals.range, Start(returns[log.start_steps], data.start_units(), of_start))
