"""Quantiles of the return, from the table of lags.

Each finished return stands also for the visits that were cut before it finished (Huang and Louis 1998; Bang and
Tsiatis 2002). Where the return is the time taken, that is Kaplan–Meier. With no cut, it is the sample quantile.

The interval lies between two order statistics. With cuts or dependent episodes, it takes their ranks from the
effective sample size (Woodruff 1952; Korn and Graubard 1998).
"""

import math
from bisect import bisect_left
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.data.question import LONGEST_HORIZON, Question
from vhat.data.shards import sharing_of
from vhat.errors import listing
from vhat.inference import periods
from vhat.inference.episode_counts import EpisodeCounts, Stops
from vhat.inference.fit import Fit
from vhat.inference.follow_up.distribution import Cumulative, Distribution, Masses
from vhat.inference.follow_up.influence import Influences, influences_of
from vhat.inference.follow_up.landmark import Completions, followed_visits, lag_tables
from vhat.inference.follow_up.table import LagTable, returns_within, stop_bins
from vhat.inference.passes import Addition, summarised
from vhat.inference.visits import Layout, Rule, Visit
from vhat.results.intervals import Interval
from vhat.runtime.kernels import Floats, frozen
from vhat.targets.timeline import Clock, Timeline

_SETTLED = math.log(1e4)
"""A discounted return counts as finished once the discount is below 1 in 10,000."""


def with_quantiles(fit: Fit, experience: Experience, question: Question, visit: Visit, of_states: bool) -> Fit:
    """The fit with the question's quantiles for the start and, if it has a table `of_states`, for each of those."""
    layout, rule = Layout.of(experience, question), Rule(1.0, visit)
    (stops,), _ = summarised(experience, layout, partial(Stops, layout.states))
    counts, rests = EpisodeCounts(experience, _settled(question), stops), Completions(np.zeros((1, layout.start + 1)))
    tables, earnings = lag_tables(experience, counts, layout, rule, rests)
    clock = Clock.of(question, experience.time_unit)
    (found,), _ = summarised(experience, layout, partial(_Returns, tables, layout, rule, clock))
    loses, gains = (earnings.usual + earnings.fastest + earnings.once) > 0
    in_cells, at_start = (
        Cumulative(each.masses(), len(table.sums), loses or not gains, gains or not loses)
        for each, table in zip(found.distributions, tables, strict=True)
    )

    shares, bounds = question.quantiles, stops.rewards.bounds(question, stops.episodes)
    sizes = _effective_sizes(experience, counts, tables[1], at_start)
    of_start = {
        share: _interval(at_start, tables[1], share, size, question.level, bounds)
        for share, size in zip(shares, sizes, strict=True)
    }
    fit = replace(fit, quantiles=of_start)
    if of_states:
        fit = replace(fit, state_quantiles={share: _quantile(in_cells, tables[0], share) for share in shares})
    elif not np.isnan(fit.values[:-1]).all():
        fit = fit.noting("Quantiles are given for the start alone, since features or a regressor fit only means.")
    if stops.starts and (hidden := [share for share in shares if math.isnan(of_start[share].value)]):
        fit = fit.noting(
            f"Open episodes hide the start's quantile at {listing(hidden)}: too many returns are still unfinished "
            "at the longest follow-up. A horizon that the data reach would show it."
        )
    return fit


def _settled(question: Question) -> Question:
    """The question with a horizon at which its discount has left nothing that matters."""
    if (timing := question.timing) and timing.rate:
        horizon = min(timing.horizon or math.inf, _SETTLED / timing.rate)
        return replace(question, timing=replace(timing, horizon=horizon))
    if question.gamma < 1:
        steps = math.ceil(_SETTLED / -math.log(max(question.gamma, 1e-100)))
        return replace(question, horizon=steps) if steps < (question.horizon or LONGEST_HORIZON) else question
    return question


def _quantile(chances: Cumulative, table: LagTable, share: float) -> Floats:
    """Open returns hide it if they matter more than a standard error does."""
    return chances.quantile(share, np.sqrt(share * (1 - share) / np.maximum(table.followed[:, 0], 1)))


def _interval(
    chances: Cumulative, table: LagTable, share: float, size: int, level: float, bounds: tuple[float, float]
) -> Interval:
    from scipy.special import bdtr

    def rank(doubt: float) -> int:
        return bisect_left(range(size), doubt, key=lambda below: bdtr(below, size, share))

    lower, upper = rank((1 - level) / 2), rank((1 + level) / 2) + 1
    value = float(_quantile(chances, table, share)[0])
    low = max(chances.lowest(min(lower / size, share))[0] if lower else -math.inf, bounds[0])
    high = min(chances.highest(max(upper / size, share))[0] if upper <= size else math.inf, bounds[1])
    return Interval(value, float(np.fmin(low, value)), float(np.fmax(high, value)))


def _effective_sizes(experience: Experience, counts: EpisodeCounts, table: LagTable, chances: Cumulative) -> list[int]:
    """For each quantile, how many independent and finished returns would show it as well."""
    shares, below = counts.question.quantiles, chances.masses.whole.cumsum()
    sharing, is_cut = sharing_of(experience), bool(table.cuts[0, :-1].any())
    day_edges = periods.edges_of(sharing.days)
    if not counts.starts or not (is_cut or day_edges is not None or 0 < sharing.clusters < counts.episodes):
        return [counts.starts] * len(shares)
    inner = np.flatnonzero((below > 1e-9) & (below < 1 - 1e-9))
    if not len(inner):  # All finished returns are equal, so their spread says nothing.
        finished = int(table.ends.sum() + table.cuts[0, -1])
        return [min(finished or counts.starts, sharing.clusters or counts.starts)] * len(shares)
    places = [inner[np.abs(below[inner] - share).argmin()] for share in shares]
    found = influences_of(experience, table.clock, day_edges, chances.masses.returns[places].tolist())[1:]
    return [_size(each, below[place], counts, is_cut) for each, place in zip(found, places, strict=True)]


def _size(influences: Influences, chance: float, counts: EpisodeCounts, is_cut: bool) -> int:
    from scipy.special import stdtrit

    kinds = [influences.episodes] if is_cut else []
    kinds += [influences.clusters] if influences.clusters else []
    if influences.periods and influences.periods.exceeds(influences.units.variance):
        kinds.append(influences.periods)
    size, tail = float(counts.starts), (1 + counts.question.level) / 2
    for kind in kinds:
        if not kind.freedom:
            return 0
        allowance = (stdtrit(counts.starts - 1, tail) / stdtrit(kind.freedom, tail)) ** 2
        size = min(size, allowance * chance * (1 - chance) / max(kind.variance, 1e-300))
    return round(size)


class _Returns:
    """The `distributions` of the returns in each table's cells."""

    def __init__(self, tables: list[LagTable], layout: Layout, rule: Rule, clock: Clock) -> None:
        self._tables, self._layout, self._rule, self._clock = tables, layout, rule, clock
        self.distributions = [Distribution() for _ in tables]

    def read(self, chunk: Episodes) -> Addition:
        line, found = Timeline.of(chunk, self._clock), []
        for table, (_, visits) in zip(self._tables, followed_visits(self._layout, self._rule, chunk), strict=True):
            is_every_step = len(visits.steps) < len(visits.cells)
            steps = frozen(np.arange(chunk.steps), np.int64) if is_every_step else visits.steps
            cells, stops = visits.cells.astype(np.int64), stop_bins(line, steps, table.bins, table.clock)
            chances = table.survival[cells, stops] * table.per_visit[cells, stops]
            chances *= visits.weights if len(visits.weights) else 1.0
            is_whole = line.ended[line.numbers[steps]] | (stops == len(table.bins.edges))
            # A visit that others outlast has passed its chance on to them.
            kept = (is_whole | (stops == table.last[cells])) & (chances > 0)
            returns = returns_within(line, steps, self._clock) + 0.0  # Which also makes -0 into 0.
            found.append(Masses(*(each[kept] for each in (cells, returns, chances * is_whole, chances * ~is_whole))))

        def add(first_unit: int) -> None:
            for distribution, masses in zip(self.distributions, found, strict=True):
                distribution.add(masses)

        return add

    def merge(self, later: Self, first_unit: int) -> None:
        for own, other in zip(self.distributions, later.distributions, strict=True):
            own.merge(other)
