"""Batch values with a limited number of steps to go.

Batch TD sweeps the fitted chain once for each step. MC averages windows of rewards, and completes a window
that a cut interrupts with the chain's value for the steps that remain.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.data.question import Question
from vhat.inference.batch.averages import Averages
from vhat.inference.batch.chain import GroupedChain
from vhat.inference.batch.equations import Equations
from vhat.inference.episode_counts import EpisodeCounts, Stops
from vhat.inference.intervals import Coupling
from vhat.inference.links import of_copies
from vhat.inference.passes import Addition, Residuals, groups_for, summarised
from vhat.inference.sums import Sums
from vhat.inference.visits import EQUAL, ONE_STEP, Layout, Rule, Visits
from vhat.numerics.sparse_sum import Entries, SparseSum
from vhat.numerics.sweeps import by_steps_left, last
from vhat.runtime.kernels import Floats, Integers
from vhat.targets.returns import lambda_returns
from vhat.targets.windows import Windows

MOST_SWEPT_GROUPS = 61


def solved_within_horizon(
    experience: Experience, counts: EpisodeCounts, equations: Sequence[Equations], units: int
) -> list[Averages]:
    """Solve each of the equations' rules for the horizon of the question."""
    layout, rules = equations[0].layout, [each.rule for each in equations]
    groups = min(groups_for(units, layout.size), MOST_SWEPT_GROUPS)
    chain = GroupedChain(experience, layout, counts.question, groups) if counts.cut or ONE_STEP in rules else None
    return [
        _swept(experience, counts, chain, units)
        if chain and rule == ONE_STEP
        else _of_windows(experience, counts, layout, rule, chain if counts.cut else None, units, groups)
        for rule in rules
    ]


@dataclass(frozen=True, eq=False)
class WindowReturns:
    """Gives each step's return within the horizon. `rests[steps left, stop]` completes what a cut interrupts."""

    layout: Layout
    question: Question
    rests: Floats

    @classmethod
    def of(cls, experience: Experience, question: Question) -> Self:
        layout = Layout.of(experience, Question())
        (stops,), _ = summarised(experience, layout, partial(Stops, layout.states))
        return cls.along(GroupedChain(experience, layout, question, 1) if stops.cut else None, layout, question)

    @classmethod
    def along(cls, chain: GroupedChain | None, layout: Layout, question: Question) -> Self:
        swept = chain.sweeps((question.horizon or 1) - 1) if chain else ()
        return cls(layout, question, by_steps_left(each.values[: layout.start] for each in swept))

    def windows(self, chunk: Episodes) -> tuple[Windows, Integers]:
        """The windows, and the place in `rests` of each that was interrupted."""
        found = Windows.of(self.layout.steps(chunk, self.question), self.question.horizon or 0)
        return found, np.minimum(found.left, len(self.rests) - 1) * self.layout.start + found.stops

    def __call__(self, chunk: Episodes) -> Floats:
        found, places = self.windows(chunk)
        return found.completed(self.rests.ravel()[places])


def _swept(experience: Experience, counts: EpisodeCounts, chain: GroupedChain, units: int) -> Averages:
    layout, question = chain.layout, counts.question
    values, before, direct, influence = last(chain.sweeps(question.horizon or 0))
    find = partial(_one_step_visits, before, values, layout, question)
    (found,), _ = summarised(experience, layout, partial(Residuals, find, values))
    return Averages(
        layout, counts, units, values, chain.weight, found.moments, influence, Coupling.of(direct, influence)
    )


def _one_step_visits(
    before: Floats, values: Floats, layout: Layout, question: Question, chunk: Episodes
) -> list[Visits]:
    found = layout.visits(chunk, lambda_returns(layout.steps(chunk, question), before, 0.0), ONE_STEP)
    return found + [each.at(values) for each in layout.copies(chunk, ONE_STEP)]


def _window_visits(returns: WindowReturns, rule: Rule, values: Floats, chunk: Episodes) -> list[Visits]:
    layout = returns.layout
    return layout.visits(chunk, returns(chunk), rule) + [each.at(values) for each in layout.copies(chunk, rule)]


class _WindowSums:
    """Each cell's `sums` of windows, the other cells that it has `copied`, and its `uses` of the rests."""

    def __init__(self, returns: WindowReturns, rule: Rule) -> None:
        self.returns, self.rule, size = returns, rule, returns.layout.size
        self.sums, self.copied, self.uses = Sums(size), SparseSum(size, size), SparseSum(returns.rests.size, size)

    def read(self, chunk: Episodes) -> Addition:
        layout = self.returns.layout
        windows, places = self.returns.windows(chunk)
        found = layout.visits(chunk, windows.completed(self.returns.rests.ravel()[places]), self.rule)
        copies = layout.copies(chunk, self.rule)
        uses = list(self._uses(chunk, windows, places, found)) if len(places) else []

        def add(first_unit: int) -> None:
            for visits in found + [each.at(np.zeros(layout.states)) for each in copies]:
                self.sums.add(visits, first_unit)
            for each in copies:
                self.copied.add(of_copies(each))
            for entries in uses:
                self.uses.add(entries)

        return add

    def _uses(self, chunk: Episodes, windows: Windows, places: Integers, found: list[Visits]) -> Iterator[Entries]:
        for visits in found:
            steps = windows.interrupted
            if visits.base == self.returns.layout.start:
                used = np.isin(steps, chunk.start_steps, kind="table")
                yield Entries.at(places[used], np.full(used.sum(), visits.base), windows.discounts[used])
            else:
                weights = windows.discounts * (1 if visits.weights is EQUAL else visits.weights[steps])
                yield Entries.at(places, visits.cells[steps] + np.uint32(visits.base), weights)

    def merge(self, later: Self, first_unit: int) -> None:
        self.sums.merge(later.sums)
        self.copied.merge(later.copied)
        self.uses.merge(later.uses)


def _of_windows(
    experience: Experience,
    counts: EpisodeCounts,
    layout: Layout,
    rule: Rule,
    chain: GroupedChain | None,
    units: int,
    groups: int,
) -> Averages:
    """Monte Carlo averages of windows, which the chain completes if any episode was cut."""
    returns = WindowReturns.along(chain, layout, counts.question)
    (first,), _ = summarised(experience, layout, partial(_WindowSums, returns, rule))
    weight, copying = first.sums.weight, first.copied.matrix(first.sums.weight)
    values = first.sums.means() + copying @ first.sums.means()

    find = partial(_window_visits, returns, rule, values)
    (second,), _ = summarised(experience, layout, partial(Residuals, find, values, groups))
    influence = direct = second.by_group.per_visit(weight)
    if chain:
        used = first.uses.matrix()
        for left, swept in enumerate(chain.sweeps(len(returns.rests) - 1)):
            users = used[left * layout.start : (left + 1) * layout.start].T
            influence = influence + users @ swept.influence[: layout.start] / np.maximum(weight, 1e-300)[:, None]
        influence += copying @ influence
    return Averages(layout, counts, units, values, weight, second.moments, influence, Coupling.of(direct, influence))
