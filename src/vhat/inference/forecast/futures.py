"""What followed some moments, as far as it was seen, and tables of lags for groups of them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.labels import ONE_STATE
from vhat.data.timing import Timing, priced
from vhat.inference.follow_up.lags import Bins, FollowUps
from vhat.inference.follow_up.table import Followed, LagTable, Rests
from vhat.inference.forecast.ageing import Ageing
from vhat.inference.forecast.moments import SAME_TIME
from vhat.inference.visits import EQUAL
from vhat.runtime.kernels import Flags, Floats, Integers, frozen, kernel
from vhat.targets.timeline import NONE, Clock, Timeline, discounted, rounded

_MOST_BINS, _MOST_BINS_IF_LONG, _LONG = 192, 48, 50
"""A moment may make an entry in every bin. So there are fewer bins if the mean one has this many steps ahead."""


@dataclass(frozen=True, eq=False)
class Futures:
    """For each moment: its step in a timeline, how long it was `followed`, and what it `earned` by the horizon.

    It `is_whole` if it was followed to its end or to the horizon.
    """

    line: Timeline
    steps: Integers
    clock: Clock
    bins: Bins
    followed: Floats
    earned: Floats
    is_whole: Flags
    ageing: Ageing | None

    @classmethod
    def of(cls, log: Episodes, steps: Integers, clock: Clock, ageing: Ageing | None = None) -> Self:
        """From the beginning of some steps on."""
        if log.time_unit:
            log = priced(Timing(log.time_unit, rate=clock.rate), log)
        is_paid_in_lumps = clock.is_real and (log.accrued is None or not np.array_equal(log.accrued, log.rewards))
        # What was paid at this very moment is past, so what is paid at the horizon counts: a year has 12 payments.
        slack = SAME_TIME * clock.horizon if is_paid_in_lumps and clock.horizon < math.inf else 0.0
        clock = Clock(clock.is_real, clock.horizon + slack, clock.rate)
        line, steps = Timeline.of(log, clock), frozen(steps, np.int64)
        line.lengths[~log.ended] += 2 * slack
        followed, earned = np.empty((2, len(steps)))
        _follow(line, steps, clock, followed, earned)
        # Sums in another order must not turn one return into several.
        earned = earned.round(11 - math.ceil(math.log10(np.abs(line.returns).max() or 1)))
        episodes = line.numbers[steps]
        is_long = clock.is_real or clock.horizon > _LONG
        is_long = is_long and (log.offsets[episodes + 1] - steps).mean() > _LONG
        bins = _bins(followed, clock, _MOST_BINS_IF_LONG if is_long else _MOST_BINS)
        is_whole = log.ended[episodes] | (followed >= clock.horizon)
        return cls(line, steps, clock, bins, followed, earned, is_whole, ageing)

    @cached_property
    def is_well_followed(self) -> Flags:
        """Whether a future is whole, or was followed for as long as half of those whose episodes are open."""
        of_open = self.followed[~self.line.ended[self.line.numbers[self.steps]]]
        return self.is_whole | (self.followed >= (np.quantile(of_open, 0.5, method="lower") if len(of_open) else 0))

    def table(self, cells: Integers, count: int, among: Integers | slice = slice(None)) -> LagTable:
        """The table of some moments, which fall into these `cells`."""
        table = LagTable(count, self.bins, self.clock)
        nothing = Rests(np.zeros((1, 1)), 1.0, frozen(np.zeros(len(self.line.ended)), np.int64), NONE)
        table.add(self.line, Followed(frozen(cells, np.uint32), frozen(self.steps[among], np.int64), EQUAL), nothing)
        return table

    def pooled(self) -> LagTable:
        return self.table(np.zeros(len(self.steps), np.int64), 1)

    def values(
        self, table: LagTable, otherwise: float, cells: Integers, among: Integers | slice = slice(None)
    ) -> Floats:
        """What was measured in each cell of a `table`, with a tail beyond it (after Brown, Hollander and Korwar 1974).

        The tail ends and earns at the pace of the longer half of the follow-ups, and ends ever more slowly if
        old episodes do. Where it would go on for ever, it is worth `otherwise`.
        """
        clock, widths = self.clock, np.diff(table.edges, prepend=0)
        middle = np.maximum((2 * table.followed >= table.followed[:, :1]).sum(axis=1) - 1, 0)
        is_late = np.arange(len(table.edges)) >= np.minimum(middle, table.last_of_many)[:, None]
        exposed = table.exposed(table.last) * is_late
        time = np.maximum(exposed @ widths, 1e-300)
        pace = (table.earned * is_late).sum(axis=1) / np.maximum(exposed @ table.widths, 1e-300)
        hazard, share = (table.ends * is_late).sum(axis=1) / time, outlasting(table)
        since, fading = table.edges[table.last], hazard + clock.rate
        left = np.maximum(clock.horizon - since, 0)
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            lasts = np.where(fading > 0, -np.expm1(-fading * left) / fading, left)
            if self.ageing:
                age = np.bincount(cells, self.line.begins[self.steps[among]], len(time)) / table.followed[:, 0]
                seen_at = age + exposed @ (widths * (table.edges - widths / 2)) / time
                slows = (share > 0) & (hazard > 0) & (seen_at > 0)
                at_last = (age + since)[slows]
                lasts[slows] = self.ageing.time_left(hazard[slows], seen_at[slows], at_last, left[slows], clock.rate)
            tail = pace * lasts
        tail = np.where(np.isfinite(tail), tail * np.exp(-clock.rate * since), otherwise)
        return table.measured + share * np.where(share > 0, tail, 0)

    def average(self) -> float:
        """The value of all the moments together."""
        return float(self.values(self.pooled(), np.nan, np.zeros(len(self.steps), np.int64))[0])

    def last_bins(self) -> Integers:
        """The bin in which each moment's follow-up stopped."""
        within = np.minimum(self.bins.edges.searchsorted(self.followed), len(self.bins.edges) - 1)
        return np.where(self.followed >= self.clock.horizon, len(self.bins.edges), within)


def whole_weights(table: LagTable) -> Floats:
    """By [cell, bin], the Kaplan–Meier weight of a whole future that stopped there (Bang and Tsiatis 2000)."""
    return table.survival * table.per_visit


def outlasting(table: LagTable) -> Floats:
    """For each cell, the chance of going on beyond its longest follow-up, short of the horizon."""
    return table.survival[:, -1] * (table.followed[:, -1] == 0)


def _bins(followed: Floats, clock: Clock, most: int) -> Bins:
    """Those of episodes of one step each, which last as long as the moments were followed."""

    count = len(followed)
    zeros, ended = np.zeros(count, np.int64), np.ones(count, bool)
    states, offsets = ONE_STATE, np.arange(count + 1)
    spans = Episodes(states, zeros.astype(np.uint32), followed, offsets, ended, zeros, durations=followed)
    follow_ups = FollowUps(clock._replace(is_real=True), False)
    follow_ups.read(spans)(0)
    return follow_ups.bins(most)


@kernel
def _follow(line: Timeline, steps: Integers, clock: Clock, followed: Floats, earned: Floats) -> None:
    for moment in range(len(steps)):
        first = steps[moment]
        episode, now = line.numbers[first], line.begins[first]
        followed[moment], earned[moment] = rounded(line.lengths[episode] - now), line.returns[first]
        if followed[moment] >= clock.horizon:
            step, stop = first, line.offsets[episode + 1]
            while stop - step > 1:
                middle = (step + stop) // 2
                is_within = rounded(line.begins[middle] - now) < clock.horizon
                step, stop = (middle, stop) if is_within else (step, middle)
            discount, time = discounted(line.begins[step] - now, clock.rate)
            until_horizon = line.rates[step] * (discounted(clock.horizon, clock.rate)[1] - time)
            earned[moment] += until_horizon - discount * line.afterwards[step]
