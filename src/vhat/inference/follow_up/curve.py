"""The start's return over time: what had been earned by each lag, and the share that was still running."""

from functools import partial
from typing import Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.data.question import Question
from vhat.inference.episode_counts import Stops
from vhat.inference.follow_up.lags import Bins, FollowUps
from vhat.inference.follow_up.landmark import MOST_BINS_OF_START, Completions
from vhat.inference.follow_up.table import Followed, LagTable
from vhat.inference.passes import Addition, summarised
from vhat.inference.visits import EQUAL, Layout
from vhat.results.curve import Curve
from vhat.runtime.kernels import Floats, frozen
from vhat.targets.timeline import Clock, Timeline

_GROUPS = 61
_LEAST_POINTS = 100
_MOST_POINTS = 500


def curve_of(experience: Experience, question: Question) -> Curve:
    """The intervals hold for one time each, and come from how groups of episodes differ."""
    from scipy.special import stdtrit

    layout, clock = Layout.of(experience, Question()), Clock.of(question, experience.time_unit)
    makers = partial(FollowUps, clock, True), partial(Stops, layout.states)
    (follow_ups, stops), units = summarised(experience, layout, *makers)
    bins, groups = _without_gaps(follow_ups.bins(MOST_BINS_OF_START), clock), min(units, _GROUPS)
    (found,), _ = summarised(experience, layout, partial(_ByGroup, layout, clock, bins, groups))
    whole = LagTable(1, bins, clock)
    whole.sums[0] = found.table.sums.sum(axis=0)

    values, influence = with_influence(whole, found.table, found.table.earned)
    variance = (influence**2).sum(axis=0) * groups / max(groups - 1, 1)
    margin = stdtrit(groups - 1, (1 + question.level) / 2) * np.sqrt(variance) if groups > 1 else np.inf
    points = len(bins.edges) if whole.followed[0, 0] else 0
    shown = np.unique(np.linspace(0, points - 1, min(points, _MOST_POINTS)).round().astype(int))
    least, most = (0, 1) if question.is_chance else stops.rewards.bounds(question, stops.episodes)
    low, high = np.clip(least, values - margin, values), np.clip(most, values, values + margin)
    running, unit = (whole.survival * whole.going_on)[0], experience.time_unit if clock.is_real else "steps"
    return Curve(whole.edges[shown], values[shown], low[shown], high[shown], running[shown], unit)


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
