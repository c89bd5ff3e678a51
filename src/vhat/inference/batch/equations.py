"""The linear equations of a batch method: each cell's value is the average of its targets."""

from collections.abc import Iterable
from functools import cached_property
from typing import Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.question import Question
from vhat.inference import links
from vhat.inference.batch import moves
from vhat.inference.passes import Addition
from vhat.inference.sums import Sums
from vhat.inference.visits import ONE_STEP, Layout, Rule, Visits
from vhat.numerics.graph import Sparse, leading_to
from vhat.numerics.sparse_sum import Entries, SparseSum
from vhat.runtime.kernels import Flags, Floats
from vhat.targets.returns import lambda_returns


def visits_under(values: Floats, layout: Layout, question: Question, rule: Rule, chunk: Episodes) -> list[Visits]:
    """All the visits of a chunk, with their targets under these values."""
    returns = lambda_returns(layout.steps(chunk, question), values, rule.lam)
    return layout.visits(chunk, returns, rule, by_step=False) + [each.at(values) for each in layout.copies(chunk, rule)]


class Equations:
    """values = sums.means() + matrix @ values, where `sums` are of the targets with all values at 0."""

    def __init__(self, layout: Layout, question: Question, rule: Rule) -> None:
        self.layout, self.question, self.rule = layout, question, rule
        self._added = Sums(layout.size)
        self.links = SparseSum(layout.size, layout.start)

    def read(self, chunk: Episodes) -> Addition:
        layout, rule, zeros = self.layout, self.rule, np.zeros(self.layout.size)
        steps = layout.steps(chunk, self.question)
        if rule == ONE_STEP and moves.repeat_often(steps, layout):
            return self._add_later(*moves.counted(steps, chunk.start_steps, layout))
        targets = lambda_returns(steps, zeros, rule.lam) if rule.lam else steps.rewards
        found, copies = layout.visits(chunk, targets, rule), layout.copies(chunk, rule)

        def entries() -> Iterable[Entries]:
            for visits in found if rule.lam < 1 or not chunk.ended.all() else ():
                if visits.base == layout.start:
                    yield links.of_start_returns(steps, chunk.starters, layout.start)
                elif rule.lam == 1:
                    yield links.of_whole_returns(steps, visits)
                elif rule.lam == 0:
                    yield links.of_visits(steps, visits)
                else:
                    yield from links.of_lambda_returns(steps, rule.lam, visits.cells, visits.base)
            yield from map(links.of_copies, copies)

        # Traces give many entries for each step, so those are made only as they are added.
        made = entries() if 0 < rule.lam < 1 else list(entries())
        return self._add_later(found + [each.at(zeros) for each in copies], made)

    def _add_later(self, found: list[Visits], made: Iterable[Entries]) -> Addition:
        def add(first_unit: int) -> None:
            for visits in found:
                self._added.add(visits, first_unit)
            for each in made:
                self.links.add(each)

        return add

    def merge(self, later: Self, first_unit: int) -> None:
        self._added.merge(later._added)
        self.links.merge(later.links)

    @cached_property
    def sums(self) -> Sums:
        return self._added

    @cached_property
    def matrix(self) -> Sparse:
        return self.links.matrix(self.sums.weight, columns=self.layout.size)

    @cached_property
    def exits(self) -> Flags:
        """Without discounting, the cells of which some target reaches the end of an episode."""
        return (self.sums.weight > 0) & (self.matrix.sum(axis=1) < 1 - 1e-11)

    @cached_property
    def endless(self) -> Flags:
        """The cells with data whose targets lead only to each other, which leaves them undetermined."""
        if self.question.gamma < 1 or self.question.timing or not self.links:
            return np.zeros(self.layout.size, bool)
        return (self.sums.weight > 0) & ~leading_to(self.matrix, self.exits)
