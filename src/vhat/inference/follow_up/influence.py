"""How much of the start's error comes from each batch of episodes, of clusters and of days.

A cluster or a day has the same batch in every part of a log. So the errors of two groups can be paired.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.inference import periods
from vhat.inference.follow_up.curve import with_influence
from vhat.inference.follow_up.lags import Bins, FollowUps
from vhat.inference.follow_up.landmark import Completions
from vhat.inference.follow_up.table import Followed, LagTable, returns_within, stop_bins
from vhat.inference.passes import Addition, summarised
from vhat.inference.visits import EQUAL, Layout
from vhat.runtime.kernels import Floats, frozen
from vhat.targets.timeline import Clock, Timeline

_BATCHES = 251
_MOST_BINS = 128


class Influence(NamedTuple):
    """The error that comes from each batch, and how many `starts` each has."""

    errors: Floats
    starts: Floats

    @property
    def freedom(self) -> int:
        """Kish's effective number of batches, less 1."""
        return max(round(self.starts.sum() ** 2 / max((self.starts**2).sum(), 1)) - 1, 0)

    @property
    def variance(self) -> float:
        return float(self.errors @ self.errors) * (1 + 1 / self.freedom) if self.freedom else np.inf

    def correlation(self, other: "Influence") -> float:
        scale = float(np.linalg.norm(self.errors) * np.linalg.norm(other.errors))
        return float(self.errors @ other.errors) / scale if scale else 0.0

    def less(self, other: "Influence") -> "Influence":
        return Influence(self.errors - other.errors, self.starts + other.starts)

    def exceeds(self, variance: float) -> bool:
        """For periods: whether they differ by more than chance, given the variance that ignores them."""
        ratio = self.variance / variance if variance > 1e-24 else 0.0
        return periods.differ(*(np.full(1, each) for each in (ratio, self.freedom, self.starts.sum())))


class Influences(NamedTuple):
    """By each kind of unit that the log has."""

    episodes: Influence
    clusters: Influence | None = None
    periods: Influence | None = None

    @property
    def units(self) -> Influence:
        return self.clusters or self.episodes


def influences_of(
    experience: Experience, clock: Clock, day_edges: Floats | None, thresholds: Sequence[float] = ()
) -> list[Influences]:
    """Those on the start's measured mean, and then on the chance that its return is at most each threshold."""
    layout = Layout(len(experience.states), len(experience.states) * (2 if experience.onward else 1), 0)
    (follow_ups,), _ = summarised(experience, layout, partial(FollowUps, clock, True))
    bins = follow_ups.bins(_MOST_BINS)
    make = partial(_Batches, layout, clock, bins, day_edges, tuple(thresholds))
    (found,), _ = summarised(experience, layout, make)
    by_kind = {}
    for kind, table in found.tables.items():
        whole = LagTable(1, bins, clock)
        whole.sums[0] = table.sums.sum(axis=0)
        errors = [with_influence(whole, table, earned)[1][:, -1] for earned in (table.earned, *found.below[kind])]
        by_kind[kind] = [Influence(each.copy(), table.followed[:, 0].copy()) for each in errors]
    return [Influences(**dict(zip(by_kind, each, strict=True))) for each in zip(*by_kind.values(), strict=True)]


class _Batches:
    """For each kind of unit, the start's table with a cell for each batch, and the returns `below` each threshold."""

    def __init__(
        self, layout: Layout, clock: Clock, bins: Bins, day_edges: Floats | None, thresholds: tuple[float, ...]
    ) -> None:
        self._layout, self._clock, self._bins = layout, clock, bins
        self._day_edges, self._thresholds = day_edges, thresholds
        self.tables, self.below = dict[str, LagTable](), dict[str, Floats]()

    def read(self, chunk: Episodes) -> Addition:
        clock, firsts = self._clock, frozen(chunk.start_steps, np.int64)
        line, rests = Timeline.of(chunk, clock), Completions(np.zeros((1, self._layout.start + 1))).of(chunk, clock)
        units = {"episodes": chunk.first + np.arange(len(chunk)), "clusters": chunk.clusters}
        if self._day_edges is not None and chunk.start_days is not None:
            units["periods"] = periods.periods_of(chunk.start_days, self._day_edges)
        returns, stops = returns_within(line, firsts, clock), stop_bins(line, firsts, self._bins, clock)
        is_whole = chunk.ended[chunk.starters] | (stops == len(self._bins.edges))

        def add(first_unit: int) -> None:
            for kind, codes in units.items():
                if codes is not None:
                    batches = frozen(codes[chunk.starters] % _BATCHES, np.uint32)
                    self._table(kind).add(line, Followed(batches, firsts, EQUAL), rests)
                    for below, threshold in zip(self.below[kind], self._thresholds, strict=True):
                        counts = is_whole & (returns <= threshold + 1e-11 * abs(threshold))
                        np.add.at(below, (batches[counts], stops[counts]), 1.0)

        return add

    def merge(self, later: Self, first_unit: int) -> None:
        for kind, table in later.tables.items():
            self._table(kind).sums += table.sums
            self.below[kind] += later.below[kind]

    def _table(self, kind: str) -> LagTable:
        if kind not in self.tables:
            self.tables[kind] = LagTable(_BATCHES, self._bins, self._clock)
            self.below[kind] = np.zeros((len(self._thresholds), *self.tables[kind].ends.shape))
        return self.tables[kind]
