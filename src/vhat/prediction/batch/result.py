"""A batch method's answer for every cell, with what its intervals are made from."""

from dataclasses import dataclass

import numpy as np

from vhat.core.estimate import Estimate, Interval
from vhat.core.kernels import Floats
from vhat.prediction.batch.intervals import intervals
from vhat.prediction.batch.sums import Moments
from vhat.prediction.batch.visits import Layout
from vhat.prediction.census import Census


def groups_for(units: int, cells: int) -> int:
    """How many groups of units to keep sums for: as many as stay cheap.

    The numbers are prime, so that a rhythm in the episodes, such as home and away, does not line up.
    """
    return min(units, 127 if cells <= 1 << 13 else 61 if cells <= 1 << 15 else 31 if cells <= 1 << 17 else 17)


@dataclass(frozen=True, eq=False)
class Fit:
    """`influence[cell, group]` is how much of the cell's error comes from one group of units."""

    layout: Layout
    census: Census
    values: Floats
    weight: Floats
    moments: Moments | None
    influence: Floats | None
    direct_variance: Floats | None
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        layout: Layout,
        census: Census,
        values: Floats,
        weight: Floats,
        moments: Moments | None,
        direct: Floats | None,
        influence: Floats | None,
    ) -> "Fit":
        """`direct` is the part of the influence that comes through a cell's own residuals."""
        own = None if direct is None or direct is influence else np.einsum("cg,cg->c", direct, direct)
        return cls(layout, census, values, weight, moments, influence, own)

    def estimate(self, method: object, values: Floats | None = None) -> Estimate:
        """The answer with its intervals. Given other `values`, the intervals stretch to contain them."""
        assert self.moments is not None
        values = self.values if values is None else values
        low, high = intervals(self.values, self.moments, self.influence, self.direct_variance, self.census)
        low, high = np.minimum(low, values), np.maximum(high, values)
        cells, start = self.layout.answer, self.layout.start
        visits = self.weight[cells].round().astype(np.int64)
        at_start = Interval(float(values[start]), float(low[start]), float(high[start]))
        return self.census.estimate(method, values[cells], low[cells], high[cells], visits, at_start).noting(
            *self.notes
        )
