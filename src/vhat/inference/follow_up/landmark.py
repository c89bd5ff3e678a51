"""The landmark Kaplan–Meier estimator, with rewards (Aalen and Johansen 1978; Ghosh and Lin 2000).

From each visit, the reward at each lag is averaged over the visits that were still followed then, and counts by
the chance of lasting that long. It needs only that cuts have nothing to do with how episodes go.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.inference.batch.averages import Averages
from vhat.inference.episode_counts import EpisodeCounts
from vhat.inference.fit import Fit
from vhat.inference.follow_up.beyond import Earnings, room_beyond
from vhat.inference.follow_up.lags import EVERY_STEP, Bins, FollowUps
from vhat.inference.follow_up.table import Followed, LagTable, Rests
from vhat.inference.passes import Addition, Residuals, summarised
from vhat.inference.visits import Layout, Rule, Visits
from vhat.results.intervals import Measured
from vhat.runtime.kernels import Floats, frozen
from vhat.targets.timeline import NONE, Clock, Timeline

MOST_BINS_OF_START = 4096
_MOST_BINS = 512
_MOST_BINS_IF_LONG, _LONG = 48, 50
"""A visit may make an entry in every bin. So there are fewer bins if the mean episode has this many steps."""
_MOST_ENTRIES, _LEAST_BINS = 1 << 20, 8


class Completions(NamedTuple):
    """The values of stops, in a row for each `spacing` of time left. They complete only the longest visits."""

    values: Floats
    spacing: float = 1.0

    def of(self, chunk: Episodes, clock: Clock) -> Rests:
        takes_back = clock.is_real and len(self.values) == 1 and chunk.outcomes is not None  # See `priced`.
        return Rests(self.values, self.spacing, chunk.stops, chunk.outcomes if takes_back else NONE)  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Landmark:
    """What was `measured` in each cell up to its longest follow-up, and the tables that it came from."""

    measured: Averages
    tables: list[LagTable]
    earnings: Earnings

    @classmethod
    def of(
        cls, experience: Experience, counts: EpisodeCounts, layout: Layout, rule: Rule, rests: Completions, groups: int
    ) -> Self:
        """Three passes: for the bins, for the tables, and for each visit's influence."""
        tables, earnings = lag_tables(experience, counts, layout, rule, rests)
        values = _in_cells(layout, [table.measured for table in tables])
        find = partial(pseudo_visits, tables, layout, rule)
        (found,), units = summarised(experience, layout, partial(Residuals, find, values, groups))
        weight = found.moments.weight
        influence = found.by_group.per_visit(weight) if groups else None
        return cls(Averages(layout, counts, units, values, weight, found.moments, influence, None), tables, earnings)

    @property
    def values(self) -> Floats:
        """With the longest open visits completed from their states.

        That goes for all which fewer than ten outlast. A question in time leaves it to the very longest, since a
        state says little about how much of a wait is left. So does the chance of an ending.
        """
        question = self.measured.counts.question
        only_last = question.timing is not None or question.is_chance
        added = [table.extrapolated(table.last if only_last else table.last_of_many) for table in self.tables]
        return self.measured.values + _in_cells(self.measured.layout, added)

    def fit(self, values: Floats) -> Fit:
        """The intervals of what was measured, with room for what lies beyond, and stretched to hold some values."""
        fit, of_start = self.measured.fit(), self.tables[-1]
        rooms = [room_beyond(table, self.earnings) for table in self.tables]
        below, above = (np.concatenate(side) for side in list(zip(*rooms, strict=True))[:2])
        if fit.counts.cut and fit.counts.starts:
            start, reach = fit.within_the_possible().start, float(of_start.edges[of_start.last[0]])
            unit = fit.counts.time_unit if of_start.clock.is_real else "steps"
            falls_short = bool(rooms[-1].is_out_of_reach[0] and below[-1] + above[-1] > 0)
            fit = replace(fit, measured=Measured(start.value, start.low, start.high, reach, unit, falls_short))
        wider = replace(fit.wider(below, above), completes_cuts=False)
        return wider.moved_to(values[self.measured.layout.asked])


def lag_tables(
    experience: Experience, counts: EpisodeCounts, layout: Layout, rule: Rule, rests: Completions
) -> tuple[list[LagTable], Earnings]:
    """The table of the cells that the question asks for, and that of the start."""
    clock, cells = Clock.of(counts.question, experience.time_unit), layout.answer.stop - layout.answer.start
    makers = partial(FollowUps, clock, False), partial(FollowUps, clock, True), partial(Earnings, clock)
    (of_visits, of_starts, earnings), _ = summarised(experience, layout, *makers)
    if counts.question.is_chance:
        earnings.allow_once(1.0)
    most = _MOST_BINS_IF_LONG if counts.steps > _LONG * max(counts.episodes, _MOST_BINS) else _MOST_BINS
    bins = of_visits.bins(max(min(most, _MOST_ENTRIES // cells), _LEAST_BINS)), of_starts.bins(MOST_BINS_OF_START)
    (found,), _ = summarised(experience, layout, partial(_Tables, layout, rule, clock, bins, rests))
    return found.tables, earnings


def pseudo_visits(tables: list[LagTable], layout: Layout, rule: Rule, chunk: Episodes) -> list[Visits]:
    """The visits of each table, with pseudo-values as their targets."""
    line = Timeline.of(chunk, tables[0].clock)
    pairs = zip(tables, followed_visits(layout, rule, chunk), strict=True)
    return [visits._replace(targets=table.pseudo_values(line, followed)) for table, (visits, followed) in pairs]


def followed_visits(layout: Layout, rule: Rule, chunk: Episodes) -> list[tuple[Visits, Followed]]:
    """The visits to the cells that the question asks for, and those to the start."""
    *_, asked, starts = layout.visits(chunk, chunk.rewards, rule)
    steps = EVERY_STEP, frozen(chunk.start_steps, np.int64)
    return [(each, Followed(each.cells, at, each.weights)) for each, at in zip((asked, starts), steps, strict=True)]


def _in_cells(layout: Layout, by_table: list[Floats]) -> Floats:
    values = np.zeros(layout.size)
    values[layout.asked] = np.concatenate(by_table)
    return values


class _Tables:
    def __init__(self, layout: Layout, rule: Rule, clock: Clock, bins: tuple[Bins, Bins], rests: Completions) -> None:
        self._layout, self._rule, self._clock, self._rests = layout, rule, clock, rests
        self.tables = [LagTable(layout.answer.stop - layout.answer.start, bins[0], clock), LagTable(1, bins[1], clock)]

    def read(self, chunk: Episodes) -> Addition:
        line, rests = Timeline.of(chunk, self._clock), self._rests.of(chunk, self._clock)
        followed = [each for _, each in followed_visits(self._layout, self._rule, chunk)]
        # Small tables are filled apart, which any thread may do, and are then only added.
        is_small = self.tables[0].sums.size < chunk.steps
        own = [LagTable(len(each.sums), each.bins, each.clock) for each in self.tables] if is_small else self.tables

        def fill(first_unit: int = 0) -> None:
            for table, visits in zip(own, followed, strict=True):
                table.add(line, visits, rests)

        if not is_small:
            return fill
        fill()
        return lambda first_unit: self._add(own)

    def merge(self, later: Self, first_unit: int) -> None:
        self._add(later.tables)

    def _add(self, tables: list[LagTable]) -> None:
        for own, other in zip(self.tables, tables, strict=True):
            own.sums += other.sums
