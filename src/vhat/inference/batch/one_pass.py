"""Monte Carlo's values and their spread from a single pass, as long as few episodes are cut.

The return of an episode that ended is final, so its spread can be taken at once. A cut one has to be completed with
values that are not yet known. So cut episodes are set aside, and only they are read again.
"""

from functools import cached_property
from typing import Self

import numpy as np

from vhat.data.episodes import CHUNK_STEPS, Episodes
from vhat.data.question import Question
from vhat.inference import units
from vhat.inference.batch.equations import Equations, visits_under
from vhat.inference.passes import Addition
from vhat.inference.sums import Moments, Sums
from vhat.inference.visits import Layout, Rule
from vhat.runtime.kernels import Floats
from vhat.targets.returns import plain_returns

_MOST_STEPS_ASIDE = 1 << 21
_MOST_STEPS_OF_A_CHUNK = CHUNK_STEPS // 16


class OnePassEquations(Equations):
    """For λ = 1. `aside` has the cut episodes, or is None if they could not be kept apart from the others."""

    def __init__(self, layout: Layout, question: Question, rule: Rule) -> None:
        super().__init__(layout, question, rule)
        self._ended, self._steps_aside = Moments(layout.size), 0
        self.aside: list[Episodes] | None = []

    def read(self, chunk: Episodes) -> Addition:
        if not self._can_set_aside(chunk):
            self.aside = None
            return super().read(chunk)
        returns = plain_returns(chunk, self.question.discounts(chunk))
        found = self.layout.visits(chunk, returns, self.rule, by_step=False)
        cut = None if chunk.ended.all() else chunk.bare().taken(np.flatnonzero(~chunk.ended))
        add_cut = super().read(cut) if cut else None

        def add(first_unit: int) -> None:
            for visits in found:
                self._ended.add(visits, first_unit, only=chunk.ended if cut else None)
            if cut and add_cut:
                add_cut(first_unit)
                self._set_aside([cut])

        return add

    def _can_set_aside(self, chunk: Episodes) -> bool:
        """This goes by the chunk alone, so that the order of sums does not depend on threads."""
        if self.layout.block or self.layout.start > self.layout.states:
            return False
        if chunk.ended.all():
            return True
        return not units.are_shared(chunk) and chunk.lengths[~chunk.ended].sum() <= _MOST_STEPS_OF_A_CHUNK

    def merge(self, later: Self, first_unit: int) -> None:
        super().merge(later, first_unit)
        self._ended.merge(later._ended)
        self._set_aside(later.aside)

    def _set_aside(self, cut: list[Episodes] | None) -> None:
        self._steps_aside += sum(each.steps for each in cut or ())
        if cut is None or self._steps_aside > _MOST_STEPS_ASIDE:
            self.aside = None
        elif (aside := self.aside) is not None:
            aside += cut

    @cached_property
    def sums(self) -> Sums:
        return self._added.plus(self._ended)

    def moments(self, values: Floats) -> Moments:
        """Those of all returns, where these values complete the episodes that were set aside. Call it once."""
        assert self.aside is not None
        if self.aside:
            of_cut = Moments(self.layout.size)
            for visits in visits_under(values, self.layout, self.question, self.rule, Episodes.join(self.aside)):
                of_cut.add(visits, 0)
            self._ended.merge(of_cut)
        return self._ended
