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
from vhat.inference.linear.least_squares import LinearProblem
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


def _sweeps(data: LinearProblem, horizon: int) -> Iterator[_Sweep]:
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


def swept(data: LinearProblem) -> Fit:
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
    def of(cls, data: LinearProblem) -> Self:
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


def of_windows(data: LinearProblem, rule: Rule) -> Fit:
    """Monte Carlo within the horizon."""
    if isinstance(data.task.experience, Sharded):
        data = replace(data, notes=(*data.notes, "With features and a horizon, Monte Carlo does not use the executor."))
    task, basis, log = data.task, data.basis, data.task.log
    returns_of = WindowReturns.of(data)
    returns = returns_of(log)
    steps = counting_visits(task.steps(log), data.layout.episodes(log), rule.visit)
    shares = np.broadcast_to(steps.ratios, log.steps)

    visits = np.bincount(steps.cells, shares, task.cells.learned).astype(float)
    totals = np.bincount(steps.cells, shares * returns, task.cells.learned).astype(float)
    solve = solver(weighted_products(basis.matrix, visits))
    weights = solve(basis.matrix.T @ totals)
    values = basis.values(weights)

    residuals = FeatureResiduals(basis.rows, basis.size, data.groups)
    residuals.add(Errors(steps.cells, shares * (returns - values.take(steps.cells))), data.layout.units(log))
    on_equations, on_start = _influence_of_completions(data, returns_of, steps, shares)
    influence = solve(residuals.sums.T + on_equations)
    if data.layout.starts_by_return(rule):
        start = Start(returns[log.start_steps], data.start_units(), on_start)
    else:
        start = data.start_of_values(values, influence)
    return data.fit(weights, influence, residuals.range, start)


def _influence_of_completions(
    data: LinearProblem, returns_of: WindowReturns, steps: Steps, shares: Floats
) -> tuple[Floats, Floats]:
    """Fitted values complete the returns that a cut interrupts, and bring their own uncertainty with them.

    Returns each group's influence by that route: on the features' equations, and on the first steps' returns.
    """
    basis, windows, most_left = data.basis, Windows.of(steps, returns_of.horizon), len(returns_of.weights) - 1
    on_equations, on_start = np.zeros((basis.size, data.groups)), np.zeros(data.groups)
    if not len(windows.left):
        return on_equations, on_start
    steps_left = np.minimum(windows.left, most_left)
    is_start = np.isin(windows.interrupted, data.task.log.start_steps)
    for left, sweep in enumerate(_sweeps(data, most_left)):
        own = np.flatnonzero(steps_left == left)
        rests = windows.discounts[own, None] * (basis.with_mixtures[windows.stops[own]] @ sweep.influence)
        places = windows.interrupted[own]
        on_equations += basis.matrix[steps.cells[places]].T @ (shares[places, None] * rests)
        on_start += rests[is_start[own]].sum(axis=0)
    return on_equations, on_start
