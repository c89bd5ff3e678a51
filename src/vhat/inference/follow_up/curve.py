"""The start's return over time: what had been earned by each lag, and the share that was still running."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.data.question import Question
from vhat.data.timing import discounted_time
from vhat.inference.dependence import allowing_for_dependence
from vhat.inference.episode_counts import EpisodeCounts, Stops
from vhat.inference.fit import Fit
from vhat.inference.follow_up.lags import Bins, FollowUps
from vhat.inference.follow_up.landmark import MOST_BINS_OF_START, Completions
from vhat.inference.follow_up.table import Followed, LagTable
from vhat.inference.intervals import Noise, Spread
from vhat.inference.passes import Addition, Residuals, summarised
from vhat.inference.task import Task
from vhat.inference.visits import EQUAL, Layout, Visits
from vhat.results.curve import Curve
from vhat.runtime.kernels import Floats, Integers, frozen
from vhat.targets.timeline import Clock, Timeline

_GROUPS = 61
_LEAST_POINTS = 100
_MOST_POINTS = 500
_MOST_MARKS = 12


def curve_of(experience: Experience, question: Question) -> Curve:
    """The intervals hold for one time each.

    At some *marks* in time they are made as a value's are, with its allowances for clusters, days and tails.
    Between the marks, they grow as the spread between groups of episodes does.
    """
    layout, clock = Layout.of(experience, Question()), Clock.of(question, experience.time_unit)
    makers = partial(FollowUps, clock, True), partial(Stops, layout.states)
    (follow_ups, stops), units = summarised(experience, layout, *makers)
    bins = _without_gaps(follow_ups.bins(MOST_BINS_OF_START), clock)
    (found,), _ = summarised(experience, layout, partial(_ByGroup, layout, clock, bins, min(units, _GROUPS)))
    whole, unit = LagTable(1, bins, clock), experience.time_unit if clock.is_real else "steps"
    whole.sums[0] = found.table.sums.sum(axis=0)
    if not whole.followed[0, 0]:
        none = np.empty(0)
        return Curve(none, none, none, none, none, unit)

    values, influence = with_influence(whole, found.table, found.table.earned)
    shown = _evenly(len(bins.edges), _MOST_POINTS)
    times, values, spread = whole.edges[shown], values[shown], np.linalg.norm(influence, axis=0)[shown]
    counts = EpisodeCounts(experience, replace(question, of="states"), stops)
    spread *= spread > counts.rounding(values)
    marks = _evenly(len(shown), _MOST_MARKS)
    at_marks = partial(_fits_at_marks, [whole.until(bin) for bin in shown[marks]], layout, counts)
    (fit,) = allowing_for_dependence(at_marks, [Task(experience, question)])
    below, above = (_between(marks, side, spread) for side in (fit.values - fit.low, fit.high - fit.values))

    least, most = (0, 1) if question.is_chance else stops.rewards.bounds(question, stops.episodes)
    if stops.rewards.are_time and clock.is_real:
        most = discounted_time(times, clock.rate)
    low, high = np.clip(least, values - below, values), np.clip(most, values, values + above)
    return Curve(times, values, low, high, (whole.survival * whole.going_on)[0, shown], unit)


def _evenly(count: int, most: int) -> Integers:
    """Some of the numbers under `count`, with the first and the last."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))


def _fits_at_marks(tables: list[LagTable], layout: Layout, counts: EpisodeCounts, tasks: Sequence[Task]) -> list[Fit]:
    """A fit with a cell for each table. The last has the place of the start."""
    values = np.array([table.measured[0] for table in tables])
    make = partial(Residuals, partial(_pseudo_visits, tables, layout), values)
    (found,), units = summarised(tasks[0].experience, layout, make)
    spread = Spread(values, found.moments, counts, units)
    noise = Noise.of_table(spread, None, counts)
    # Returns grow with time, so only a time with no spread of its own goes by the extremes of the others.
    most = np.where(spread.varies & (units > 1), np.maximum(*spread.deviations) / spread.returns, np.inf)
    noise = noise._replace(pulls=[np.minimum(pull, most) for pull in noise.pulls])
    return [Fit.with_noise(counts, values, found.moments.weight, noise)]


def _pseudo_visits(tables: list[LagTable], layout: Layout, chunk: Episodes) -> list[Visits]:
    line, firsts = Timeline.of(chunk, tables[0].clock), frozen(chunk.start_steps, np.int64)
    starts, places = Followed(frozen(np.zeros(len(firsts)), np.uint32), firsts, EQUAL), layout.units_at(chunk, firsts)
    return [
        Visits(cell, starts.cells, table.pseudo_values(line, starts), EQUAL, *places)
        for cell, table in enumerate(tables)
    ]


def _between(marks: Integers, margins: Floats, spread: Floats) -> Floats:
    """A margin for each point, from those at the marks. Where there is no spread to go by, they are interpolated."""
    points, is_finite = np.arange(len(spread)), np.isfinite(margins)
    scales = is_finite & (spread[marks] > 0)
    found = np.interp(points, marks, np.where(is_finite & ~scales, margins, 0))
    if scales.any():
        found = np.maximum(found, spread * np.interp(points, marks[scales], margins[scales] / spread[marks[scales]]))
    return np.where(np.interp(points, marks, ~is_finite) > 0, np.inf, found)


def _without_gaps(bins: Bins, clock: Clock) -> Bins:
    """Rewards also come while no follow-up ends. If all reach the horizon, the curve would be a single point."""
    evenly = np.linspace(0, bins.edges[-1], _LEAST_POINTS, endpoint=False)
    evenly = evenly if clock.is_real else np.ceil(evenly[1:])
    widths = np.diff(bins.edges, prepend=0)
    widest = max(bins.edges[-1] / 20, 0 if clock.is_real else 2)
    return bins.split_at(evenly[widths[bins.edges.searchsorted(evenly)] > widest])


def with_influence(whole: LagTable, by_group: LagTable, earned: Floats) -> tuple[Floats, Floats]:
    """The value at each edge, and each group's influence on it through what it `earned` and through its ends."""
    survival, per_visit, going_on = whole.survival[0], whole.per_visit[0], whole.going_on[0]
    mean, exposed = earned.sum(axis=0) * per_visit, by_group.exposed(whole.last)
    values = (survival * mean).cumsum()
    by_rewards = (survival * per_visit * (earned - exposed * mean)).cumsum(axis=1)
    lost = per_visit * (by_group.ends - exposed * (1 - going_on)) / np.where(going_on > 0, going_on, np.inf)
    return values, by_rewards - values * lost.cumsum(axis=1) + (lost * values).cumsum(axis=1)


class _ByGroup:
    """The start's table, with a cell for each group of units."""

    def __init__(self, layout: Layout, clock: Clock, bins: Bins, groups: int) -> None:
        self._layout, self.table = layout, LagTable(groups, bins, clock)

    def read(self, chunk: Episodes) -> Addition:
        clock, firsts = self.table.clock, frozen(chunk.start_steps, np.int64)
        line, units = Timeline.of(chunk, clock), self._layout.units(chunk)[firsts].astype(np.int64)
        rests = Completions(np.zeros((1, self._layout.start + 1))).of(chunk, clock)

        def add(first_unit: int) -> None:
            groups = frozen((first_unit + units) % len(self.table.sums), np.uint32)
            self.table.add(line, Followed(groups, firsts, EQUAL), rests)

        return add

    def merge(self, later: Self, first_unit: int) -> None:
        self.table.sums += np.roll(later.table.sums, first_unit, axis=0)
