"""Monte Carlo's values and their spread from a single pass, as long as most episodes end.

The return of an episode that ended is final, so its spread can be taken at once. A cut one has to be completed with
values that are not yet known. So cut episodes are set aside, and only they are read again.
"""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from vhat.data.episodes import CHUNK_STEPS, Episodes
from vhat.data.question import Question
from vhat.inference import units
from vhat.inference.batch.equations import Equations, visits_under
from vhat.inference.group_sums import GroupSums
from vhat.inference.passes import Addition
from vhat.inference.sums import Moments, Sums
from vhat.inference.visits import Layout, Rule
from vhat.runtime.kernels import Floats, Integers
from vhat.targets.returns import plain_returns

_MOST_STEPS_ASIDE = 1 << 23
_MOST_STEPS_OF_A_CHUNK = CHUNK_STEPS // 8


class _Cut(NamedTuple):
    """Some cut episodes, and the number of each among all episodes."""

    episodes: Episodes
    numbers: Integers


class OnePassEquations(Equations):
    """For λ = 1. Unless there are 0 `groups`, the returns are summed by group too."""

    def __init__(self, layout: Layout, question: Question, rule: Rule, groups: int) -> None:
        super().__init__(layout, question, rule)
        self._moments, self._by_group = Moments(layout.size), GroupSums(layout.size, groups)
        self._aside: list[_Cut] = []
        self._steps_aside, self.has_all_returns = 0, True

    @property
    def has_groups(self) -> bool:
        return self._by_group.groups > 0

    @cached_property
    def sums(self) -> Sums:
        return self._added.plus(self._moments)

    def read(self, chunk: Episodes) -> Addition:
        if not self._can_set_aside(chunk):
            self.has_all_returns = False
            return super().read(chunk)
        returns = plain_returns(chunk, self.question.discounts(chunk))
        found = self.layout.visits(chunk, returns, self.rule, by_step=False)
        numbers = np.flatnonzero(~chunk.ended)
        cut = chunk.bare().taken(numbers) if len(numbers) else None
        add_cut, only = (super().read(cut), chunk.ended) if cut else (None, None)

        def add(first_unit: int) -> None:
            for visits in found:
                self._moments.add(visits, first_unit, only, self._by_group.grouping(visits, first_unit))
            if cut and add_cut:
                add_cut(first_unit)
                self._set_aside(_Cut(cut, numbers + first_unit))

        return add

    def merge(self, later: Self, first_unit: int) -> None:
        super().merge(later, first_unit)
        self._moments.merge(later._moments)
        self._by_group.merge(later._by_group, first_unit)
        self.has_all_returns &= later.has_all_returns
        for cut in later._aside:
            self._set_aside(cut._replace(numbers=cut.numbers + first_unit))

    def completed(self, values: Floats, groups: int) -> tuple[Moments, Floats]:
        """The moments of all returns, and their residuals as [cell, group]. The values complete the cut returns."""
        of_cut, first_unit = Moments(self.layout.size * bool(self._aside)), 0
        for cut in self._aside:
            for visits in visits_under(values, self.layout, self.question, self.rule, cut.episodes):
                of_cut.add(visits, first_unit, grouping=self._by_group.grouping_by(visits, cut.numbers))
            first_unit += len(cut.episodes)
        if self._aside:
            self._moments.merge(of_cut)
            self._aside = []
        return self._moments, self._by_group.residuals(values, groups)

    def _can_set_aside(self, chunk: Episodes) -> bool:
        """This goes by the chunk alone, so that the order of sums does not depend on threads."""
        if self.layout.block or self.layout.start > self.layout.states:
            return False
        if chunk.ended.all():
            return True
        cut_steps = chunk.lengths[~chunk.ended].sum()
        return not units.are_shared(chunk) and cut_steps <= _MOST_STEPS_OF_A_CHUNK

    def _set_aside(self, cut: _Cut) -> None:
        self._steps_aside += cut.episodes.steps
        if self._steps_aside > _MOST_STEPS_ASIDE:
            self.has_all_returns = False
        self._aside.append(cut)
        if not self.has_all_returns:
            self._aside = []
