"""What each open episode has still to come, and how well such forecasts did before."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from vhat.errors import plural
from vhat.output import printing
from vhat.results.result import Result
from vhat.results.source import LogTerms
from vhat.results.wording import quantile_name, reworded
from vhat.runtime.kernels import Floats, Integers

if TYPE_CHECKING:
    import polars as pl


def _amount(value: float, unit: str | None = None) -> str:
    """Three digits are as many as a forecast can bear."""
    figure = printing.number(value, max(printing.decimals([value]) - 1, 0))
    return f"{figure} {unit}" if unit else figure


@dataclass(frozen=True, repr=False)
class Backtest:
    """Forecasts that were made from an earlier point in the log, against what then happened.

    Attributes:
        as_of: the earlier date. None if the log has no dates, so that some episodes were cut short at random instead.
        episodes: how many were open then.
        horizon, time_unit: how far ahead the forecasts looked. None is to the end.
        error: their root-mean-square error, in `unit`.
        naive_error: the same for one forecast for all, the average.
        bias: the mean of the forecast minus what happened.
        held: for each quantile, the share of episodes that came to no more than it. Those are left out
            whose quantile was hidden, or was the most that is possible.
    """

    as_of: str | None
    episodes: int
    horizon: float | None
    time_unit: str
    error: float
    naive_error: float
    bias: float
    held: Mapping[float, float]
    unit: str | None = None

    def __repr__(self) -> str:
        episodes = plural(self.episodes, "episode")
        tried = f"as of {self.as_of}, on the {episodes} open then" if self.as_of else f"on {episodes} cut short"
        ahead = f", looking {self.horizon:,.4g} {self.time_unit} ahead" if self.horizon else ""
        text = (
            f"Tried {tried}{ahead}, the forecasts were typically off by {_amount(self.error, self.unit)}. "
            f"Giving all of them the average was off by {_amount(self.naive_error)}."
        )
        held = [f"{quantile_name(level)} in {share:.0%}" for level, share in self.held.items() if not math.isnan(share)]
        return f"{text} What happened was at or under {' and '.join(held)} of cases." if held else text


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(Result):
    """What `forecast` gives. Each array has an item for each open episode, in the order of the log.

    Episodes that have no step yet come after the others that were read with them.

    Attributes:
        labels: the episodes' ids, their states, and the columns of `using`.
        waited, age: the time since an episode's last row, and since its first, in `time_unit`.
            Where steps are the clock, `waited` counts the steps that it has already spent in its state.
        values: the expected reward from now on, in `unit`.
        quantiles: for each level, the quantile of that reward. It is NaN where open episodes hide it.
        unit: what the rewards are measured in, such as hours or the name of their column.
        reach: how far ahead the forecasts look, in words.
        is_time: whether the reward is the time that an episode stays open.
        is_chance: whether it is an outcome of 0 or 1.
        terms: what the log calls things.
        backtest: how well the same forecast did earlier in the log, or None if that was not or could not be tried.
    """

    labels: pl.DataFrame
    waited: Floats
    age: Floats
    values: Floats
    quantiles: Mapping[float, Floats]
    unit: str | None
    time_unit: str
    reach: str
    is_time: bool = False
    backtest: Backtest | None = None
    notes: tuple[str, ...] = ()
    is_chance: bool = False
    terms: LogTerms = field(default_factory=LogTerms)

    def __len__(self) -> int:
        return len(self.values)

    def table(self) -> pl.DataFrame:
        """A row for each open episode: its labels, `waited`, `age`, `value`, and quantiles such as `p90`."""
        import polars as pl

        columns = {"waited": self.waited, "age": self.age, "value": self.values}
        columns |= {quantile_name(level): found for level, found in self.quantiles.items()}
        return printing.side_by_side(self.labels.get_columns(), [pl.Series(*each) for each in columns.items()])

    def most_at_risk(self, count: int | None = None) -> pl.DataFrame:
        """The rows of `table` with the most still to come first, be it time, gain or loss.

        Among equals, the oldest come first, and then those that have waited longest.
        """
        return self.table()[self.order()[:count]]

    def order(self) -> Integers:
        """The places of the episodes, as `most_at_risk` lists them."""
        return np.lexsort((-self.waited, -self.age, -np.abs(self.values)))

    def facts(self) -> dict[str, Any]:
        backtest = None
        if self.backtest:
            held = {quantile_name(level): share for level, share in self.backtest.held.items()}
            backtest = asdict(self.backtest) | {"held": held}
        units = {"unit": self.unit, "time_unit": self.time_unit}
        return {"open": len(self), **units, "reach": self.reach, "backtest": backtest, "notes": self.notes}

    def page(self) -> printing.Page:
        lead = [self._finding(), *([repr(self.backtest)] if self.backtest else [])]
        if len(self):
            lead.append(self._legend())
        figures = ("value", *map(quantile_name, self.quantiles))
        table = self.most_at_risk()
        times = [table[name].round(max(printing.decimals(table[name][:100].to_list()) - 1, 0)) for name in _TIMES]
        times = [time.cast(int) if (time == time.round()).all() else time for time in times]
        lead, notes = ([reworded(text, self.terms.noun) for text in texts] for texts in (lead, self.notes))
        percentages = ("value",) * self.is_chance
        return printing.Page(lead, table.with_columns(times), notes, figures=figures, percentages=percentages)

    def _finding(self) -> str:
        if not len(self):
            return f"No {self.terms.noun} is open, so there is nothing to forecast."
        known = self.values[~np.isnan(self.values)]
        count = f"{plural(len(self), 'episode')} {'is' if len(self) == 1 else 'are'} open."
        if not len(known):
            return f"{count} The log shows nothing of what follows from there."
        mean, total = _amount(float(known.mean()), self.unit), _amount(float(known.sum()))
        if self.is_chance:
            event = f'"{self.unit}"' if self.unit else "an outcome of 1"
            chance = f"their chance of {event} is {known.mean():.1%} on average"
            return f"{count} {self.reach.capitalize()}, {chance}, so expect {total} in all."
        if self.is_time:
            return f"{count} {self.reach.capitalize()}, expect them to stay open for another {mean} on average."
        return f"{count} {self.reach.capitalize()}, expect another {mean} from each on average, or {total} in all."

    def _legend(self) -> str:
        legend = "Those with the most still to come are first, and the oldest among equals. "
        legend += "value is what to expect from now on"
        if self.quantiles:
            level = max(self.quantiles)
            legend += f", and {100 * level:.10g} in 100 such cases come to {quantile_name(level)} or less"
        return f"{legend}. waited and age are in {self.time_unit}."


_TIMES = ("waited", "age")
