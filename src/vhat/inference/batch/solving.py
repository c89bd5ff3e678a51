"""Solve a batch method's equations, and find how far the solution would move with other episodes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from vhat.data.experience import Experience
from vhat.data.question import Question
from vhat.inference.batch.averages import Averages
from vhat.inference.batch.dead_ends import dead_ends
from vhat.inference.batch.equations import Equations, visits_under
from vhat.inference.batch.horizon import solved_within_horizon
from vhat.inference.episode_counts import EpisodeCounts, Stops
from vhat.inference.intervals import Coupling
from vhat.inference.passes import Residuals, groups_for, summarised
from vhat.inference.sums import Moments
from vhat.inference.visits import Layout, Rule
from vhat.numerics.graph import without_rows
from vhat.numerics.solver import Solver
from vhat.runtime.kernels import Flags
from vhat.targets import cuts

_MOST_COMPARED_EXACTLY = 1 << 15


def solved(experience: Experience, question: Question, rules: Sequence[Rule], compared: bool = False) -> list[Averages]:
    """Fit each rule, in passes over the experience that they share.

    Only the first rule gets intervals. With `compared`, all get the influences that a comparison needs.
    """
    data = _Usable(experience, question, rules)
    if question.horizon:
        fits = solved_within_horizon(data.experience, data.counts, data.equations, data.units)
    else:
        solutions = [_Solved(each, data, compared, each is data.equations[0]) for each in data.equations]
        makers = [each.second_pass for each in solutions if each.second_pass]
        found = iter(summarised(data.experience, data.layout, *makers)[0] if makers else ())
        fits = [each.averages(next(found) if each.second_pass else None) for each in solutions]
    return [replace(each, notes=data.notes) for each in fits]


class _Usable:
    """The equations of each rule, from all of the experience whose returns can be completed."""

    def __init__(self, experience: Experience, question: Question, rules: Sequence[Rule]) -> None:
        self.experience, self.layout = experience, Layout.of(experience, question)
        self.notes: tuple[str, ...] = ()
        self.idle = np.zeros(self.layout.size, bool)
        self.counts = self._read(question, rules)
        self.counts.require_data()
        self.layout = self.layout.for_runs(self.counts)
        if block := self.layout.block:
            self.notes += (f"With so few episodes, blocks of about {block:,} steps take their place.",)
            self._read(question, rules)

        left, unusable = self.counts, np.zeros(self.layout.size, bool)
        while self._undetermined(left).any():
            dead, self.idle = dead_ends(self.experience, self.layout, question, strict=left is self.counts)
            if not (more := self._undetermined(left)).any():
                break
            unusable |= dead | more
            self.experience = cuts.cut_before(experience, unusable)
            if not (left := self._read(question, rules)).episodes:
                raise cuts.nothing_left()
        if left is not self.counts:
            stopped_in = unusable[: self.layout.start] & self.counts.cut_in[: self.layout.start]
            self.notes += (cuts.note(experience, stopped_in, self.counts.steps - left.steps),)

    def _read(self, question: Question, rules: Sequence[Rule]) -> EpisodeCounts:
        # Returns that need no completing are final, so their spread can be taken in this very pass.
        makers = [
            partial(Equations, self.layout, question, rule, with_moments=rule.lam == 1 and rule is rules[0])
            for rule in rules
        ]
        (stops, *equations), self.units = summarised(
            self.experience, self.layout, partial(Stops, self.layout.states), *makers
        )
        self.equations: list[Equations] = equations
        return EpisodeCounts(self.experience, question, stops)

    def _undetermined(self, counts: EpisodeCounts) -> Flags:
        """The cells in which episodes were cut, and whose value some rule leaves open."""
        found = np.zeros(self.layout.size, bool)
        if counts.cut:
            for each in self.equations:
                found |= each.sums.weight == 0
                if counts.question.needs_an_end:
                    found |= each.endless & ~self.idle
            found[self.layout.start :] = False
            found[: self.layout.start] &= counts.cut_in[: self.layout.start]
        return found


class _Solved:
    """One rule's values, and the second pass that measures the residuals from them."""

    def __init__(self, equations: Equations, data: _Usable, compared: bool, with_intervals: bool) -> None:
        self.equations, self.data, self.compared = equations, data, compared
        self.values, self.solver = equations.sums.means(), None
        if equations.links:
            self.solver = Solver(without_rows(equations.matrix, data.idle))
            self.values = self.solver.solve(self.values)

        self.moments = equations.sums if isinstance(equations.sums, Moments) else None
        self.needs_moments = with_intervals and bool(self.solver or not self.moments)
        self.groups = groups_for(data.units, data.layout.size) if compared or (with_intervals and self.solver) else 0
        find = partial(visits_under, self.values, data.layout, equations.question, equations.rule)
        wanted = self.needs_moments or self.groups
        self.second_pass = partial(Residuals, find, self.values, self.groups, self.needs_moments) if wanted else None

    def averages(self, residuals: Residuals | None) -> Averages:
        weight, data = self.equations.sums.weight, self.data
        moments = residuals.moments if residuals and self.needs_moments else self.moments
        influence = coupling = None
        if residuals and self.groups:
            direct = influence = residuals.by_group.per_visit(weight)
            if self.compared:  # The residuals sum to 0 but for rounding, which far from 0 would hide differences.
                leftover = direct.sum(axis=1) * ~data.idle
                self.values = self.values + (self.solver.solve(leftover, tolerance=3e-3) if self.solver else leftover)
            # Without the solve, a comparison overstates the noise in a difference, which only makes it cautious.
            if self.solver and (moments or len(weight) <= _MOST_COMPARED_EXACTLY):
                influence = self.solver.solve(direct, tolerance=3e-3)
                if moments:
                    staying = self.equations.matrix.diagonal() * ~data.idle
                    coupling = Coupling.of(direct, influence, 1 / (1 - staying))
        return Averages(data.layout, data.counts, data.units, self.values, weight, moments, influence, coupling)
