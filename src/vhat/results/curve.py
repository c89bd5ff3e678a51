"""The start's return over time, which is worked out only if someone asks for it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from vhat.results.intervals import Measured
from vhat.results.late import Late
from vhat.runtime.kernels import Floats

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False)
class Curve:
    """By each `time`, what had been earned, its interval, and the share of episodes that were still `running`."""

    time: Floats
    value: Floats
    low: Floats
    high: Floats
    running: Floats
    unit: str | None

    def table(self) -> pl.DataFrame:
        import polars as pl

        return pl.DataFrame({name: column for name, column in vars(self).items() if name != "unit"})

    @property
    def end(self) -> Measured | None:
        """The last point, unless no episode's beginning was seen."""
        if not len(self.time):
            return None
        value, low, high, time = (float(each[-1]) for each in (self.value, self.low, self.high, self.time))
        return Measured(value, low, high, time, self.unit)


LateCurve = Late[Curve]
