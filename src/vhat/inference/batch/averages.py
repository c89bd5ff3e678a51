"""A batch method's answer for every cell, with what its intervals are made from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from vhat.inference.batch.visits import Layout
from vhat.inference.episode_counts import EpisodeCounts
from vhat.inference.intervals import Coupling, Spread, intervals
from vhat.inference.sums import Moments
from vhat.results.estimate import Estimate, Interval
from vhat.runtime.kernels import Floats


def groups_for(units: int, cells: int) -> int:
    """How many groups of units to keep sums for: as many as stay cheap.

    The numbers are prime, so that a rhythm in the episodes, such as home and away, does not line up.
    """
    return min(units, 127 if cells <= 1 << 13 else 61 if cells <= 1 << 15 else 31 if cells <= 1 << 17 else 17)


@dataclass(frozen=True, eq=False)
class Fit:
    """`influence[cell, group]` is how much of the cell's error comes from one group of units."""

    layout: Layout
    census: EpisodeCounts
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
        return Spread(self.values, self.moments, self.census, self.units)

    def label(self, cell: int) -> Any:
        """The state, or the state and the action, that a cell of the answer stands for."""
        states, actions = self.census.states, self.census.actions
        state, action = divmod(int(cell) - self.layout.answer.start, self.layout.width or 1)
        return (states[state], actions[action]) if actions else states[state]

    def agrees_with(self, other: "Fit") -> bool:
        """Whether two answers differ only by rounding."""
        own, others = self.values[self.layout.answer], other.values[self.layout.answer]
        return bool(np.abs(own - others).max() <= 1e-9 * np.abs(own).max())

    def estimate(self, method: object, values: Floats | None = None, wider: tuple[Any, Any] = (0, 0)) -> Estimate:
        """The answer with its intervals. Given other `values`, the intervals stretch to contain them."""
        values = self.values if values is None else values
        low, high = intervals(self.values, self.spread, self.coupling, self.census)
        low, high = np.minimum(low - wider[0], values), np.maximum(high + wider[1], values)
        cells, start = self.layout.answer, self.layout.start
        visits = self.weight[cells].round().astype(np.int64)
        at_start = Interval(float(values[start]), float(low[start]), float(high[start]))
        return self.census.estimate(method, values[cells], low[cells], high[cells], visits, at_start).noting(
            *self.notes
        )
