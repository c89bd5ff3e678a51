"""One value, and how sure it is."""

import math
from dataclasses import dataclass

from vhat.output import printing

_ROUNDING = 1e-9
"""An interval this narrow, as a share of its value, shows only the error of the arithmetic."""


@dataclass(frozen=True)
class Interval:
    """A value and its confidence interval, whose ends are NaN where there is no honest one."""

    value: float
    low: float = math.nan
    high: float = math.nan

    def __float__(self) -> float:
        return self.value

    def within(self, least: float, most: float) -> "Interval":
        """The interval with its ends in a range, unless its value lies outside."""
        return Interval(self.value, min(max(self.low, least), self.value), max(min(self.high, most), self.value))

    def describe(self, level: float) -> str:
        """The value and its interval in words."""
        places = printing.decimals([self.value])
        if 0 < self.high - self.low <= _ROUNDING * abs(self.value):
            return printing.number(self.value, places)
        if 0 < self.high - self.low < math.inf:
            places = max(places, printing.decimals([self.high - self.low]) - 2)
        low, high = (printing.signed(end, places) for end in (self.low, self.high))
        return printing.number(self.value, places) + self.limits(level, low, high)

    def limits(self, level: float, low: str, high: str) -> str:
        """The interval in brackets after a space, given its ends as text. An infinite end is put in words."""
        if not self.low < self.high:
            return ""
        if math.isinf(self.low) and math.isinf(self.high):
            return " (the data set no limit on it either way)"
        if math.isinf(self.high):
            return f" ({100 * level:g}% interval {low} or more, with no upper limit)"
        if math.isinf(self.low):
            return f" ({100 * level:g}% interval {high} or less, with no lower limit)"
        return f" ({100 * level:g}% interval {low} to {high})"


@dataclass(frozen=True)
class Measured(Interval):
    """The start's return over the stretch that the data cover.

    Attributes:
        horizon, unit: how long that stretch is. The horizon is None where no episode was cut.
        falls_short: whether too much is still open after it to say what the rest will add.
        is_score: whether it is the mean return of a simulator's episodes, as far as its time limit let each go.
    """

    horizon: float | None = None
    unit: str | None = None
    falls_short: bool = False
    is_score: bool = False
