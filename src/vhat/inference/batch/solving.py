"""Solve a batch method's equations, and find how far the solution would move with other episodes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from vhat.data.experience import Experience
from vhat.data.question import Question
from vhat.inference.batch import cuts
from vhat.inference.batch.averages import Fit, groups_for
from vhat.inference.batch.equations import Equations, visits_under
from vhat.inference.batch.horizon import fit_horizon
from vhat.inference.batch.markov import LEAST_EPISODES
from vhat.inference.batch.visits import Layout, Rule
from vhat.inference.episode_counts import EpisodeCounts, Stops
from vhat.inference.intervals import Coupling
from vhat.inference.passes import Residuals, summarised
from vhat.inference.sums import Moments
from vhat.numerics.graph import without_rows
from vhat.numerics.solver import Solver
from vhat.runtime.kernels import Flags

_MOST_COMPARED_EXACTLY = 1 << 15


def fit(experience: Experience, question: Question, rules: Sequence[Rule], compared: bool = False) -> list[Fit]:
    """Fit each rule, in passes over the experience that they share.

    Only the first rule gets intervals. With `compared`, all get the influences that a comparison needs.
    """
    data = _Usable(experience, question, rules)
    compared = compared and data.units >= LEAST_EPISODES
    if question.horizon:
        fits = fit_horizon(data.experience, data.census, data.equations, data.units)
    else:
        solved = [_Solved(each, data, compared, each is data.equations[0]) for each in data.equations]
        makers = [each.second_pass for each in solved if each.second_pass]
        found = iter(summarised(data.experience, data.layout, *makers)[0] if makers else ())
        fits = [each.fit(next(found) if each.second_pass else None) for each in solved]
    return [replace(each, notes=data.notes) for each in fits]


class _Usable:
    """The equations of each rule, from all of the experience whose returns can be completed."""

    def __init__(self, experience: Experience, question: Question, rules: Sequence[Rule]) -> None:
        self.experience, self.layout = experience, Layout.of(experience, question)
        self.notes: tuple[str, ...] = ()
        self.idle = np.zeros(self.layout.size, bool)
        self.census = self._read(question, rules)
        self.census.require_data()
        self.layout = self.layout.for_runs(self.census)
        if block := self.layout.block:
            self.notes += (f"With so few episodes, blocks of about {block:,} steps take their place.",)
            self._read(question, rules)

        left, unusable = self.census, np.zeros(self.layout.size, bool)
        while self._undetermined(left).any():
            dead, self.idle = cuts.dead_ends(self.experience, self.layout, question, strict=left is self.census)
            if not (more := self._undetermined(left)).any():
                break
            unusable |= dead | more
            self.experience = cuts.cut_before(experience, unusable)
            if not (left := self._read(question, rules)).episodes:
                raise cuts.nothing_left()
        if left is not self.census:
            stopped_in = unusable[: self.layout.start] & self.census.cut_in[: self.layout.start]
            self.notes += (cuts.note(experience, stopped_in, self.census.steps - left.steps),)

    def _read(self, question: Question, rules: Sequence[Rule]) -> EpisodeCounts:
        # Returns that need no completing are final, so their spread can be taken in this very pass.
        makers = [
            partial(Equations, self.layout, question.gamma, rule, with_moments=rule.lam == 1 and rule is rules[0])
            for rule in rules
        ]
        (stops, *equations), self.units = summarised(
            self.experience, self.layout, partial(Stops, self.layout.states), *makers
        )
        self.equations: list[Equations] = equations
        census = EpisodeCounts(self.experience, question)
        census.merge(stops)
        return census

    def _undetermined(self, census: EpisodeCounts) -> Flags:
        """The cells in which episodes were cut, and whose value some rule leaves open."""
        found = np.zeros(self.layout.size, bool)
        if census.cut:
            for each in self.equations:
                found |= each.sums.weight == 0
                if census.question.needs_an_end:
                    found |= each.endless & ~self.idle
            found[self.layout.start :] = False
            found[: self.layout.start] &= census.cut_in[: self.layout.start]
        return found


class _Solved:
    """One rule's values, and the second pass that measures the residuals from them."""

    def __init__(self, equations: Equations, data: _Usable, compared: bool, with_intervals: bool) -> None:
        self.equations, self.data = equations, data
        self.values, self.solver = equations.sums.means(), None
        if equations.links:
            self.solver = Solver(without_rows(equations.matrix, data.idle))
            self.values = self.solver.solve(self.values)

        self.moments = equations.sums if isinstance(equations.sums, Moments) else None
        self.needs_moments = with_intervals and bool(self.solver or not self.moments)
        self.groups = groups_for(data.units, data.layout.size) if compared or (with_intervals and self.solver) else 0
        find = partial(visits_under, self.values, data.layout, equations.gamma, equations.rule)
        wanted = self.needs_moments or self.groups
        self.second_pass = partial(Residuals, find, self.values, self.groups, self.needs_moments) if wanted else None

    def fit(self, residuals: Residuals | None) -> Fit:
        weight, data = self.equations.sums.weight, self.data
        moments = residuals.moments if residuals and self.needs_moments else self.moments
        influence = coupling = None
        if residuals and self.groups:
            direct = influence = residuals.by_group.per_visit(weight)
            # Without the solve, a comparison overstates the noise in a difference, which only makes it cautious.
            if self.solver and (moments or len(weight) <= _MOST_COMPARED_EXACTLY):
                influence = self.solver.solve(direct, tolerance=3e-3)
                if moments:
                    staying = self.equations.matrix.diagonal() * ~data.idle
                    coupling = Coupling.of(direct, influence, 1 / (1 - staying))
        return Fit(data.layout, data.census, data.units, self.values, weight, moments, influence, coupling)
