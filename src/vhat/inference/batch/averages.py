"""A batch method's solution for every cell of a table, with how its targets vary."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from vhat.inference.episode_counts import EpisodeCounts
from vhat.inference.fit import Fit
from vhat.inference.intervals import Coupling, Noise, Spread
from vhat.inference.sums import Moments
from vhat.inference.visits import Layout
from vhat.runtime.kernels import Floats


@dataclass(frozen=True, eq=False)
class Averages:
    """`influence[cell, group]` is how much of the cell's error comes from one group of units."""

    layout: Layout
    counts: EpisodeCounts
    units: int
    values: Floats
    weight: Floats
    moments: Moments | None
    influence: Floats | None
    coupling: Coupling | None
    notes: tuple[str, ...] = ()

    @cached_property
    def spread(self) -> Spread:
        assert self.moments is not None
        return Spread(self.values, self.moments, self.counts, self.units)

    def label(self, cell: int) -> Any:
        """The state, or the state and the action, that a cell of the answer stands for."""
        states, actions = self.counts.states, self.counts.actions
        state, action = divmod(int(cell) - self.layout.answer.start, self.layout.width or 1)
        return (states[state], actions[action]) if actions else states[state]

    def agrees_with(self, other: "Averages") -> bool:
        """Whether two answers differ only by rounding."""
        own, others = self.values[self.layout.answer], other.values[self.layout.answer]
        return bool(np.abs(own - others).max() <= self.counts.rounding(own))

    def fit(self) -> Fit:
        """The cells that the question asks for."""
        noise = Noise.of_table(self.spread, self.coupling, self.counts)
        influence = None if self.influence is None else self.influence[self.layout.start]
        cells = self.layout.asked
        influences = self.influence[cells] if self.layout.block and self.influence is not None else None
        more = {"influence": influence, "influences": influences, "notes": self.notes}
        return Fit.with_noise(self.counts, self.values, self.weight, noise, cells, **more)
