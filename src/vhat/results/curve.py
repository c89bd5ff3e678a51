"""The start's return over time, which is worked out only if someone asks for it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from vhat.results.intervals import Measured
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


class LateCurve:
    """Keeps what it needs to make a curve, until it has done so. A pickle holds only the curve."""

    def __init__(self, make: Callable[[], Curve] | Curve) -> None:
        self._make = make

    @property
    def curve(self) -> Curve:
        return self.let_go()

    def let_go(self) -> Curve:
        """Make the curve now, so that the episodes need not be kept."""
        self._make = self._make if isinstance(self._make, Curve) else self._make()
        return self._make

    def __reduce__(self) -> tuple[Any, ...]:
        return LateCurve, (self.curve,)
