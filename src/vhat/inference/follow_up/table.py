"""The table of lags: for each cell and each bin of time since a visit, how many were followed and what they earned.

What a visit has earned is a broken line over discounted time. The table keeps only its changes, so a visit costs
one entry for each change in its reward, and at most one for each bin.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from vhat.data.timing import discounted_time
from vhat.inference.follow_up.lags import Bins, bin_of
from vhat.runtime.kernels import Codes, Floats, Index, Integers, frozen, inlined, kernel
from vhat.targets.timeline import Clock, Timeline, discounted, rounded

_MANY = 10
"""What fewer visits than this do is mostly chance."""

_COLUMNS = 6
_LEVEL, _SLOPE, _ENDS, _CUTS, _UNSEEN, _RESTS = np.arange(_COLUMNS)
"""NumPy's integers, since Numba would compile `_enter` anew for each plain one."""


class Followed(NamedTuple):
    """Visits to `cells` with `weights`, at some `steps` of a timeline. The last two may be empty: all are, with 1."""

    cells: Codes
    steps: Integers
    weights: Floats


class Rests(NamedTuple):
    """What is taken to follow a cut: ``values[time left / spacing, stop]``, plus something `extra` for each episode.

    The last row of values also serves any longer time.
    """

    values: Floats
    spacing: float
    stops: Integers
    extra: Floats


class LagTable:
    """Properties are by [cell, bin], and hold once every visit has been added."""

    def __init__(self, cells: int, bins: Bins, clock: Clock) -> None:
        self.bins, self.clock = bins, clock
        self.edges = np.append(bins.edges, bins.edges[-1])
        self.sums = np.zeros((cells, len(self.edges), _COLUMNS))

    def add(self, line: Timeline, visits: Followed, rests: Rests) -> None:
        _follow(line, visits, self.bins, self.clock, self.sums, rests, None)

    def pseudo_values(self, line: Timeline, visits: Followed) -> Floats:
        """For each visit, the `measured` value plus its influence times the number of visits.

        They average to that value, and their spread gives its variance. With no cut they are the plain returns.
        """
        found = np.zeros(len(visits.cells))
        _follow(line, visits, self.bins, self.clock, self._worth, None, found)
        return found

    def until(self, bin: int) -> "LagTable":
        """The same table, in which only the rewards up to the end of a bin count."""
        shorter = LagTable(0, self.bins, self.clock)
        shorter.sums, shorter.per_visit = self.sums, self.per_visit * (np.arange(len(self.edges)) <= bin)
        return shorter

    @property
    def ends(self) -> Floats:
        return self.sums[..., _ENDS]

    @property
    def cuts(self) -> Floats:
        """In the last bin, these are the visits that were followed all the way to the horizon."""
        return self.sums[..., _CUTS]

    @cached_property
    def followed(self) -> Floats:
        """How many visits were still followed as the bin began."""
        return _sums_from(self.ends + self.cuts)

    @cached_property
    def last(self) -> Integers:
        """For each cell, the bin of its longest follow-up."""
        return np.maximum((self.followed > 0).sum(axis=1) - 1, 0)

    @cached_property
    def last_of_many(self) -> Integers:
        """For each cell, the bin of its tenth-longest follow-up, or else the first."""
        return np.maximum((self.followed >= _MANY).sum(axis=1) - 1, 0)

    def exposed(self, last: Integers) -> Floats:
        """Like `followed`, but a visit that was cut within a bin counts only in part, unless it is the `last`."""
        return self.followed - self.sums[..., _UNSEEN] * (np.arange(len(self.edges)) < last[:, None])

    @cached_property
    def earned(self) -> Floats:
        """The discounted rewards of all visits within the bin."""
        slopes = self.sums[..., _SLOPE]
        earlier = slopes.cumsum(axis=1) - slopes
        return (self.sums[..., _LEVEL] + slopes * self._times + earlier * self.widths) * (self.followed > 0)

    @cached_property
    def widths(self) -> Floats:
        """The discounted time in each bin."""
        return np.diff(self._times, prepend=0)

    @cached_property
    def per_visit(self) -> Floats:
        """1 over the number of visits that were exposed, or 0 if there were none."""
        exposed = self.exposed(self.last)
        return np.divide(1, exposed, out=np.zeros_like(exposed), where=exposed > 0)

    @cached_property
    def going_on(self) -> Floats:
        """The chance of not ending within the bin."""
        return np.maximum(1 - self.ends * self.per_visit, 0)

    @cached_property
    def survival(self) -> Floats:
        """The Kaplan–Meier chance of not having ended as the bin begins."""
        return np.hstack([np.ones((len(self.sums), 1)), self.going_on[:, :-1].cumprod(axis=1)])

    @cached_property
    def measured(self) -> Floats:
        """For each cell, the mean return up to its longest follow-up."""
        return (self.survival * self.earned * self.per_visit).sum(axis=1)

    def extrapolated(self, since: Integers) -> Floats:
        """For each cell, what is added to that if visits that were cut in bin `since` or later get their `Rests`."""
        is_late, at = np.arange(len(self.edges)) >= since[:, None], (np.arange(len(since)), since)
        completed = ((self.earned + self.sums[..., _RESTS]) * is_late).sum(axis=1)
        by_others = (self.survival * self.earned * self.per_visit * is_late).sum(axis=1)
        return self.survival[at] * completed / np.maximum(self.followed[at], 1e-300) - by_others

    @cached_property
    def _times(self) -> Floats:
        return discounted_time(self.edges, self.clock.rate)

    @cached_property
    def _worth(self) -> Floats:
        """What each entry that a visit makes in the table adds to its pseudo-value."""
        mean, survival = self.earned * self.per_visit, self.survival
        weight = self.followed[:, :1] * survival * self.per_visit
        after = np.hstack([_sums_from(survival * mean)[:, 1:], np.zeros((len(mean), 1))])
        tail = after / np.maximum(survival * self.going_on, 1e-300)
        expected = weight * (mean - (1 - self.going_on) * tail)
        worth = np.zeros_like(self.sums)
        worth[..., _LEVEL] = weight
        worth[..., _SLOPE] = weight * (self._times - self.widths) + _sums_from(weight * self.widths)
        worth[..., _CUTS] = self.measured[:, None] - expected.cumsum(axis=1)
        worth[..., _ENDS] = worth[..., _CUTS] - weight * tail
        worth[..., _UNSEEN] = expected * (np.arange(len(self.edges)) < self.last[:, None])
        return worth


def returns_within(line: Timeline, steps: Integers, clock: Clock) -> Floats:
    """What was seen to follow each of some steps, up to the horizon."""
    whole = line.returns[steps]
    reaches = stop_bins(line, steps, bins := _one_bin(clock.horizon), clock) == 1
    if reaches.any():
        worth, found = np.zeros((1, 2, _COLUMNS)), np.zeros(reaches.sum())
        worth[..., _LEVEL], worth[..., _SLOPE] = 1, discounted_time(clock.horizon, clock.rate)
        visits = Followed(frozen(np.zeros(len(found)), np.uint32), frozen(steps[reaches], np.int64), np.empty(0))
        _follow(line, visits, bins, clock, worth, None, found)
        # These are differences of longer returns, so their last digits are only rounding.
        scale = np.maximum(np.maximum(np.abs(found), np.abs(whole[reaches])), 1e-200)
        digits = 10 ** (12 - np.ceil(np.log10(scale)))
        whole[reaches] = (found * digits).round() / digits
    return whole


def stop_bins(line: Timeline, steps: Integers, bins: Bins, clock: Clock) -> Integers:
    """For visits at some steps, the bin in which each ended, was cut, or reached the horizon."""
    found = np.zeros(len(steps), np.int64)
    _stop_bins(line, steps, bins, clock.horizon, found)
    return found


def _one_bin(edge: float) -> Bins:
    return Bins(np.full(1, edge), np.zeros(1, np.int32), 0)


@kernel
def _stop_bins(line: Timeline, steps: Integers, bins: Bins, horizon: float, found: Integers) -> None:
    for visit, step in enumerate(steps):
        followed = rounded(line.lengths[line.numbers[step]] - line.begins[step])
        found[visit] = len(bins.edges) if followed >= horizon else bin_of(bins, followed)


def _sums_from(amounts: Floats) -> Floats:
    """For each bin, the sum over it and the later ones."""
    return amounts[:, ::-1].cumsum(axis=1)[:, ::-1]


@inlined
def _enter(
    table: Floats, cell: int, bin: int, column: Index, amount: float, weight: float, found: Any, visit: int
) -> None:
    if found is None:
        table[cell, bin, column] += weight * amount
    else:
        found[visit] += table[cell, bin, column] * amount


@inlined
def _last_within(line: Timeline, first: int, step: int, stop: int, edge: float, horizon: float) -> int:
    """From `step` on, the last step that begins at most `edge` after the first, and within the horizon."""
    stride, grows = 1, True
    while stride:
        lag = rounded(line.begins[step + stride] - line.begins[first]) if step + stride < stop else np.inf
        is_within = lag <= edge and lag < horizon
        grows &= is_within
        step += stride * is_within
        stride = 2 * stride if grows else stride // 2
    return step


@inlined
def _rest(rests: Any, line: Timeline, first: int, followed: float, clock: Clock) -> float:
    if rests is None:
        return 0.0
    episode, last = line.numbers[first], len(rests.values) - 1
    left = min((clock.horizon - followed) / rests.spacing, last)
    row, stop = int(left), rests.stops[episode]
    value = rests.values[row, stop] + (left - row) * (rests.values[min(row + 1, last), stop] - rests.values[row, stop])
    found = discounted(followed, clock.rate)[0] * value
    if len(rests.extra):
        last_step = line.begins[line.offsets[episode + 1] - 1] - line.begins[first]
        found += discounted(last_step, clock.rate)[0] * rests.extra[episode]
    return float(found)


@kernel
def _follow(line: Timeline, visits: Followed, bins: Bins, clock: Clock, table: Floats, rests: Any, found: Any) -> None:
    """Enter each visit in the table or, with `found`, add up what the table says that its entries are worth."""
    for visit in range(len(visits.cells)):
        cell, weight = visits.cells[visit], visits.weights[visit] if len(visits.weights) else 1.0
        if not weight:
            continue
        first = visits.steps[visit] if len(visits.steps) else visit
        episode = line.numbers[first]
        step, stop, level, slope = first, line.offsets[episode + 1], 0.0, 0.0
        while step < stop:
            lag = rounded(line.begins[step] - line.begins[first])
            if lag >= clock.horizon:
                break
            bin = bin_of(bins, lag)
            if line.next_changes[step] < stop:
                step = _last_within(line, first, step, stop, bins.edges[bin], clock.horizon)
            discount, time = discounted(line.begins[step] - line.begins[first], clock.rate)
            new_level = line.returns[first] - discount * line.afterwards[step] - line.rates[step] * time
            _enter(table, cell, bin, _LEVEL, new_level - level, weight, found, visit)
            _enter(table, cell, bin, _SLOPE, line.rates[step] - slope, weight, found, visit)
            level, slope, step = new_level, line.rates[step], line.next_changes[step]

        followed = rounded(line.lengths[episode] - line.begins[first])
        if followed >= clock.horizon:
            _enter(table, cell, len(bins.edges), _CUTS, 1.0, weight, found, visit)
            continue
        bin = bin_of(bins, followed)
        _enter(table, cell, bin, _LEVEL, line.returns[first] - level, weight, found, visit)
        _enter(table, cell, bin, _SLOPE, -slope, weight, found, visit)
        _enter(table, cell, bin, _ENDS if line.ended[episode] else _CUTS, 1.0, weight, found, visit)
        if not line.ended[episode]:
            width = bins.edges[bin] - (bins.edges[bin - 1] if bin else 0.0)
            unseen = (bins.edges[bin] - followed) / width if width else 0.0
            _enter(table, cell, bin, _UNSEEN, unseen, weight, found, visit)
            _enter(table, cell, bin, _RESTS, _rest(rests, line, first, followed, clock), weight, found, visit)
