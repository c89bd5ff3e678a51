"""Solve a batch method's equations, and find how far the solution would move with other episodes."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from vhat.data.experience import Experience
from vhat.data.question import Question
from vhat.inference.batch.averages import Averages
from vhat.inference.batch.dead_ends import dead_ends
from vhat.inference.batch.equations import Equations, visits_under
from vhat.inference.batch.horizon import MOST_SWEPT_GROUPS, WindowReturns, solved_within_horizon
from vhat.inference.batch.one_pass import OnePassEquations
from vhat.inference.batch.timed_chain import TimedChain
from vhat.inference.episode_counts import EpisodeCounts, Stops
from vhat.inference.follow_up.landmark import Completions, Landmark
from vhat.inference.intervals import Coupling
from vhat.inference.passes import Residuals, Summary, groups_for, summarised
from vhat.inference.sums import Moments
from vhat.inference.visits import Layout, Rule
from vhat.numerics.graph import without_rows
from vhat.numerics.solver import Solver
from vhat.runtime.kernels import Flags, Floats
from vhat.targets import cuts

_MOST_COMPARED_EXACTLY = 1 << 15
_MOST_GROUPED_AT_ONCE = 1 << 15
_MOST_BORROWED = 0.01


def solved(experience: Experience, question: Question, rules: Sequence[Rule], compared: bool = False) -> list[Averages]:
    """Fit each rule, in passes over the experience that they share. A cut return is completed from its last state.

    Only the first rule gets intervals. With `compared`, all get the influences that a comparison needs.
    """
    return Usable(experience, question, rules).solved(compared)


class Usable:
    """The equations of each rule, from all of the experience whose returns can be completed."""

    def __init__(self, experience: Experience, question: Question, rules: Sequence[Rule]) -> None:
        self.experience, self.layout, self.rules = experience, Layout.of(experience, question), rules
        self._is_compared = len(rules) > 1 and not experience.known_markov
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

    @cached_property
    def has_a_harmless_cut(self) -> bool:
        """Whether one episode was cut, and completing it supplies next to nothing of any cell's value."""
        return self.counts.has_a_lone_cut and bool(self.equations[0].matrix.sum(axis=1).max() <= _MOST_BORROWED)

    @property
    def needs_follow_up(self) -> bool:
        """Whether Monte Carlo needs the table of lags.

        The few cuts of one long run hardly matter. Nor does a single one among many episodes.
        """
        counts = self.counts
        return counts.question.has_time_horizon or (
            counts.are_open and not self.layout.block and not self.has_a_harmless_cut
        )

    def solved(self, compared: bool) -> list[Averages]:
        """See `solved`."""
        if self.counts.question.has_time_horizon:
            fits = [self._timed_chain().averages(self.experience, self.counts, self.units, with_intervals=True)]
        elif self.counts.question.horizon:
            fits = solved_within_horizon(self.experience, self.counts, self.equations, self.units)
        else:
            fits = self._fixed_points(
                [_Solved(each, self, compared, each is self.equations[0]) for each in self.equations]
            )
        return [replace(each, notes=self.notes) for each in fits]

    def followed_up(self) -> tuple[Landmark, Averages]:
        """The first rule by Kaplan–Meier, and the last one if states are Markov, which completes the longest visits."""
        experience, counts = self.experience, self.counts
        if counts.question.has_time_horizon:
            chain = self._timed_chain()
            markov, rests = chain.averages(experience, counts, self.units, with_intervals=False), chain.completions
        elif counts.question.horizon:
            (markov,) = solved_within_horizon(experience, counts, self.equations[-1:], self.units)
            rests = Completions(WindowReturns.of(experience, counts.question).rests)
        else:
            (markov,) = self._fixed_points([_Solved(self.equations[-1], self, compared=True, with_intervals=False)])
            rests = Completions(markov.values[None])
        assert markov.influence is not None
        found = Landmark.of(experience, counts, self.layout, self.rules[0], rests, markov.influence.shape[1])
        return replace(found, measured=replace(found.measured, notes=self.notes)), markov

    def _timed_chain(self) -> TimedChain:
        groups = min(groups_for(self.units, self.layout.size), MOST_SWEPT_GROUPS)
        return TimedChain(self.experience, self.layout, self.counts.question, groups)

    def _fixed_points(self, solutions: Sequence["_Solved"]) -> list[Averages]:
        makers = [each.second_pass for each in solutions if each.second_pass]
        found = iter(summarised(self.experience, self.layout, *makers)[0] if makers else ())
        return [each.averages(next(found) if each.second_pass else None) for each in solutions]

    def _read(self, question: Question, rules: Sequence[Rule]) -> EpisodeCounts:
        makers: list[Callable[[], Summary]] = [partial(Equations, self.layout, question, rule) for rule in rules]
        if question.has_time_horizon:
            makers = []
        elif rules[0].lam == 1 and not question.horizon:
            makers[0] = partial(OnePassEquations, self.layout, question, rules[0], self._groups_to_expect())
        (stops, *equations), self.units = summarised(
            self.experience, self.layout, partial(Stops, self.layout.states), *makers
        )
        self.equations: list[Equations] = equations
        return EpisodeCounts(self.experience, question, stops)

    def _groups_to_expect(self) -> int:
        """Sums by group serve a comparison, or many cut episodes. Taking them in the first pass may spare a second."""
        is_useful, size = self._is_compared or self.experience.may_have_many_cuts, self.layout.size
        return groups_for(sys.maxsize, size) if is_useful and size <= _MOST_GROUPED_AT_ONCE else 0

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

    def __init__(self, equations: Equations, data: Usable, compared: bool, with_intervals: bool) -> None:
        self.equations, self.data, self.compared = equations, data, compared
        self.values, self.solver = equations.sums.means(), None
        if equations.links:
            self.solver = Solver(without_rows(equations.matrix, data.idle))
            self.values = self.solver.solve(self.values)

        borrows = self.solver and not (equations.rule.lam == 1 and data.has_a_harmless_cut)
        self.groups = groups_for(data.units, data.layout.size) if compared or (with_intervals and borrows) else 0
        self.moments: Moments | None = None
        self.by_group: Floats | None = None
        if isinstance(equations, OnePassEquations) and equations.has_all_returns:
            self.moments, by_group = equations.completed(self.values, self.groups)
            self.by_group = by_group if equations.has_groups else None

        groups, self.needs_moments = self.groups * (self.by_group is None), with_intervals and not self.moments
        find = partial(visits_under, self.values, data.layout, equations.question, equations.rule)
        wanted = self.needs_moments or groups
        self.second_pass = partial(Residuals, find, self.values, groups, self.needs_moments) if wanted else None

    def averages(self, residuals: Residuals | None) -> Averages:
        weight, data = self.equations.sums.weight, self.data
        moments = residuals.moments if residuals and self.needs_moments else self.moments
        influence = coupling = None
        if self.groups:
            if self.by_group is None:
                assert residuals is not None
                direct = influence = residuals.by_group.per_visit(weight)
                if self.compared:
                    self._remove_rounding(direct)
            else:
                direct = influence = self.by_group / np.maximum(weight, 1e-300)[:, None]
            # Without the solve, a comparison overstates the noise in a difference, which only makes it cautious.
            if self.solver and (moments or self.equations.rule.lam == 1 or len(weight) <= _MOST_COMPARED_EXACTLY):
                influence = self.solver.solve(direct, tolerance=3e-3)
                if moments:
                    staying = self.equations.matrix.diagonal() * ~data.idle
                    coupling = Coupling.of(direct, influence, 1 / (1 - staying))
        return Averages(data.layout, data.counts, data.units, self.values, weight, moments, influence, coupling)

    def _remove_rounding(self, direct: Floats) -> None:
        """The residuals sum to 0 but for rounding, which far from 0 would hide differences."""
        leftover = direct.sum(axis=1) * ~self.data.idle
        self.values = self.values + (self.solver.solve(leftover, tolerance=3e-3) if self.solver else leftover)
