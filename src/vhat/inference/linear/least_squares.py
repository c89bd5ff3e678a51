"""LSTD(λ) (Sutton & Barto, section 9.8), which at λ = 1 is least-squares Monte Carlo.

The intervals are those of the best weights for the features, however far that fit is from the true values.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from vhat.data.episodes import Episodes
from vhat.inference import units
from vhat.inference.fit import Fit
from vhat.inference.linear.basis import Basis
from vhat.inference.linear.equations import equations
from vhat.inference.linear.residuals import (
    MOST_GROUPS,
    Errors,
    FeatureResiduals,
    ResidualPass,
    Start,
    borrowed,
    linear_fit,
)
from vhat.inference.linear.solving import solver
from vhat.inference.passes import summarised
from vhat.inference.task import Task
from vhat.inference.visits import Layout, Rule, counting_visits
from vhat.runtime.kernels import Codes, Floats
from vhat.runtime.threads import together
from vhat.targets import cuts
from vhat.targets.returns import lambda_errors, whole_steps
from vhat.targets.steps import Steps


@dataclass(frozen=True, eq=False)
class LinearProblem:
    """What a least-squares fit works on: the task, its features, and the units into which its episodes fall."""

    task: Task
    basis: Basis
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, task: Task) -> "LinearProblem":
        """As in a table, an episode that was cut where the features say nothing is cut earlier."""
        basis, size = Basis(task), task.cells.states
        unknown = basis.unknown.reshape(size, -1).all(axis=1)
        stopped_in = unknown & task.counts.cut_in[:size]
        if task.policies or not stopped_in.any():
            return cls(task, basis)
        usable = replace(task, experience=cuts.cut_before(task.experience, np.append(unknown, np.zeros(size, bool))))
        return cls(usable, Basis(usable), (cuts.note(task.experience, stopped_in, task.log.steps - usable.log.steps),))

    @property
    def layout(self) -> Layout:
        return Layout.of(self.task.experience, self.task.question).for_runs(self.task.counts)

    @property
    def groups(self) -> int:
        return min(self.layout.unit_count(self.task.log), MOST_GROUPS)

    def residuals(self, find: Callable[[Episodes], Errors]) -> FeatureResiduals:
        """One pass over the errors that `find` gives."""
        make = partial(ResidualPass, self.basis.rows, self.basis.size, self.groups, self.layout, find)
        return summarised(self.task.experience, self.layout, make)[0][0]

    def start_units(self) -> Codes:
        """The unit in which each episode's first step lies."""
        log = self.task.log
        if self.layout.block:
            return self.layout.units_at(log, log.start_steps)[0]
        return units.of_episodes(log)[log.starters]

    def _effective_groups(self) -> float:
        """Kish's effective number of groups. Clusters may differ much in size."""
        log = self.task.log
        if not units.are_shared(log):
            return self.groups
        steps = np.bincount(units.of_episodes(log) % self.groups, log.lengths)
        return float(steps.sum() ** 2 / (steps**2).sum())

    def start_of_values(self, values: Floats, influence: Floats) -> Start:
        """The start as the mean value of the first cells. For another policy, a first action is still to come."""
        log, cells = self.task.log, self.task.cells
        firsts = log.state_codes[log.start_steps]
        if cells.width and self.task.policies:
            firsts = firsts + np.uint32(cells.first_stop)
        elif cells.width:
            firsts = log.pair_codes()[log.start_steps]
        return Start.of_values(self.basis, values, influence, firsts, self.start_units())

    def fit(self, weights: Floats, influence: Floats, errors: Floats, start: Start) -> Fit:
        found = linear_fit(self.task.counts, self.basis, weights, influence, errors, start, self._effective_groups())
        return found.noting(*self.notes)


def least_squares(data: LinearProblem, rule: Rule) -> Fit:
    """The weights under which the λ-returns' errors are unrelated to every feature."""
    task, basis, layout = data.task, data.basis, data.layout
    is_mc = rule.lam == 1 and not task.policies
    steps_of, lam = (partial(_whole_returns, task.steps, layout, rule), 0.0) if is_mc else (task.steps, rule.lam)
    matrix, totals = equations(task.experience, layout, basis, steps_of, lam)
    solve = solver(matrix)
    weights = solve(totals)
    values = basis.values(weights)
    residuals = data.residuals(partial(_errors, steps_of, values, lam))
    influence = solve(residuals.sums.T)
    if not (is_mc and layout.starts_by_return(rule)):
        return data.fit(weights, influence, residuals.range, data.start_of_values(values, influence))

    # As in a table, Monte Carlo's start averages the first returns.
    firsts = together([partial(_at_starts, steps_of, part) for part in task.log.parts()])
    earned, discounts, stops = map(np.concatenate, zip(*firsts, strict=True))
    start = Start(earned + discounts * values[stops], data.start_units(), borrowed(basis, influence, stops, discounts))
    return data.fit(weights, influence, residuals.range, start)


def _whole_returns(steps_of: Callable[[Episodes], Steps], layout: Layout, rule: Rule, chunk: Episodes) -> Steps:
    return counting_visits(whole_steps(steps_of(chunk)), layout.episodes(chunk), rule.visit)


def _errors(steps_of: Callable[[Episodes], Steps], values: Floats, lam: float, chunk: Episodes) -> Errors:
    steps = steps_of(chunk)
    return Errors(steps.cells, lambda_errors(steps, values, lam))


def _at_starts(steps_of: Callable[[Episodes], Steps], part: Callable[[], Episodes]) -> tuple[Floats, Floats, Codes]:
    chunk = part()
    steps, places = steps_of(chunk), chunk.start_steps
    return steps.rewards[places], steps.discounts[places], steps.next_cells[places]
