"""What every method returns. A `Fit` alone makes intervals, and an `Estimate`."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import Any, Self

import numpy as np

from vhat.errors import plural
from vhat.inference import periods
from vhat.inference.episode_counts import EpisodeCounts
from vhat.inference.intervals import Noise, possible
from vhat.inference.possible import ENOUGH_EPISODES
from vhat.results.curve import LateCurve
from vhat.results.diagnostics import MarkovTest, Support
from vhat.results.estimate import Estimate
from vhat.results.intervals import Interval, Measured
from vhat.runtime.kernels import Flags, Floats

_UNDETERMINED = 0.25
"""With this chance of meeting what the log happened to miss, the values that it did show are no guide."""
_UNDETERMINED_IF_AVOIDED = 0.02
"""The same for actions that the behaviour avoids, which it may do because they are unlike the rest."""
_BY_CELL = ("values", "low", "high", "visits", "variance", "freedom")


@dataclass(frozen=True, eq=False)
class Fit:
    """Arrays have an item for each state, or each state and action, and a last one for the start.

    Attributes:
        low, high: the ends of each interval, or NaN where the method gives none.
        visits: the number of targets that went into each value.
        variance: how much each value would vary with other episodes.
        freedom: the degrees of freedom of `variance`.
        centre: the value around which the start's interval was made, if the start was then moved to a less noisy one.
        may_vary_by_period: False if the fit has itself shown that episodes which began on nearby days are not alike.
        alternatives: for a difference on a log with dates, the fit without periods as its units, and with them.
        influence: how much of the start's error comes from each group of episodes. Differences are taken on this.
        influences: the same for every cell, as [cell, group], kept only for a few long runs.
        function: gives the values of any observations, where features or a regressor do that.
        completes_cuts: whether a cut episode's return was completed from the state in which it stopped.
        is_model_free: whether another policy's start has an interval that needs no Markov assumption.
        quantiles, state_quantiles: those of the return, for the start and for the other cells.
        covers_unvisited: whether values hold also where there was no visit, as those of a model or a function do.
    """

    counts: EpisodeCounts
    values: Floats
    low: Floats
    high: Floats
    visits: Floats
    variance: Floats
    influence: Floats | None = None
    function: Any = None
    covers_unvisited: bool = False
    completes_cuts: bool = True
    measured: Measured | None = None
    if_markov: Interval | None = None
    curve: LateCurve | None = None
    markov: MarkovTest | None = None
    support: Support | None = None
    is_model_free: bool = False
    verdict: str | None = None
    notes: tuple[str, ...] = ()
    freedom: Floats | None = None
    centre: float | None = None
    may_vary_by_period: bool = True
    alternatives: "tuple[Fit, Fit] | None" = None
    influences: Floats | None = None
    quantiles: Mapping[float, Interval] = field(default_factory=dict)
    state_quantiles: Mapping[float, Floats] = field(default_factory=dict)

    @classmethod
    def without_intervals(cls, counts: EpisodeCounts, values: Floats, start: float, visits: Any, **more: Any) -> Self:
        """For a method whose error has no honest measure."""
        none = np.full(values.size + 1, np.nan)
        return cls(counts, np.append(values, start), none, none, np.append(visits, counts.starts), none, **more)

    @classmethod
    def with_noise(
        cls, counts: EpisodeCounts, values: Floats, visits: Floats, noise: Noise, cells: Any = slice(None), **more: Any
    ) -> Self:
        """With the intervals that chance calls for. `cells` picks those of the fit from the arrays given."""
        below, above = noise.margins(counts.question.level)
        least, most = possible(counts.model)
        low, high = np.maximum(values - below, least), np.minimum(values + above, most)
        more["freedom"] = np.broadcast_to(noise.freedom, values.shape)[cells]
        if noise.by_period:
            more["may_vary_by_period"] = periods.differ(*(each[cells] for each in (*noise.by_period, visits)))
        fit = cls(counts, values[cells], low[cells], high[cells], visits[cells], noise.variance[cells], **more)
        return fit.moved_to(fit.values)

    def within_the_possible(self) -> Self:
        """With no interval beyond what a model or the kind of rewards allows, unless its value is."""
        counts, rewards = self.counts, self.counts.rewards
        if counts.question.is_chance:
            return self._as_chances()
        least, most = possible(counts.model) if counts.model else rewards.bounds(counts.question, counts.episodes)
        low, high = np.maximum(self.low, least), np.minimum(self.high, most)
        if not (counts.model or rewards.are_counts):
            is_unknown = np.isinf(self.low) & np.isinf(self.high)
            low, high = np.where(is_unknown, self.low, low), np.where(is_unknown, self.high, high)
        low, high = np.where(self.values < low, self.values, low), np.where(self.values > high, self.values, high)
        return replace(self, low=low, high=high)

    def _as_chances(self) -> Self:
        values, low, high = (np.clip(each, 0, 1) for each in (self.values, self.low, self.high))
        if_markov = self.if_markov and Interval(*np.clip(astuple(self.if_markov), 0, 1).tolist())
        return replace(self, values=values, low=low, high=high, if_markov=if_markov)

    @property
    def start(self) -> Interval:
        if self.counts.episodes and not self.counts.starts:
            return Interval(np.nan, *((0.0, 1.0) if self.counts.question.is_chance else (-np.inf, np.inf)))
        return Interval(float(self.values[-1]), float(self.low[-1]), float(self.high[-1]))

    def exact(self) -> Self:
        """The same values, known for certain."""
        return replace(self, low=self.values, high=self.values)

    def moved_to(self, values: Floats) -> Self:
        """With other values. The intervals stretch to contain them."""
        low, high = np.fmin(self.low, values), np.fmax(self.high, values)
        is_first_move = self.centre is None and values[-1] != self.values[-1]
        return replace(
            self, values=values, low=low, high=high, centre=self.values[-1] if is_first_move else self.centre
        )

    @property
    def centred_start(self) -> Interval:
        """The start's interval, with the value that its `influence` belongs to."""
        start = self.start
        is_moved = self.centre is not None and start.low <= self.centre <= start.high
        return replace(start, value=float(self.centre or 0)) if is_moved else start

    def with_start_at(self, value: float) -> Self:
        """With another value for the start. Its interval stretches to contain it."""
        low, high = self.low.copy(), self.high.copy()
        low[-1], high[-1] = np.fmin(low[-1], value), np.fmax(high[-1], value)
        return replace(self, values=np.append(self.values[:-1], value), low=low, high=high)

    def with_unbounded_start(self) -> Self:
        """With an interval for the start that rules nothing out."""
        return replace(self, low=np.append(self.low[:-1], -np.inf), high=np.append(self.high[:-1], np.inf))

    def with_start_of(self, other: "Fit") -> Self:
        """With another fit's start, and the influences on it."""
        arrays: dict[str, Any] = {
            name: np.append(self._by_cell(name)[:-1], other._by_cell(name)[-1]) for name in _BY_CELL
        }
        may_vary = self.may_vary_by_period or other.may_vary_by_period
        return replace(self, **arrays, influence=other.influence, centre=other.centre, may_vary_by_period=may_vary)

    def after(self, cells: int) -> Self:
        """A fit of the start alone, after some cells that have no value."""
        blank = Fit.without_intervals(self.counts, np.full(cells, np.nan), np.nan, np.zeros(cells))
        arrays: dict[str, Any] = {name: np.append(blank._by_cell(name)[:-1], self._by_cell(name)) for name in _BY_CELL}
        return replace(self, **arrays)

    def _by_cell(self, name: str) -> Floats:
        found = getattr(self, name)
        return np.full(len(self.values), np.nan) if found is None else found

    def wider(self, below: Floats, above: Floats) -> Self:
        """With room for a bias."""
        return replace(self, low=self.low - below, high=self.high + above)

    def with_doubt(self, margins: Floats) -> Self:
        """With room for a further error, which is independent of the rest and would need these margins by itself."""
        below, above = (np.hypot(end - self.values, margins) for end in (self.low, self.high))
        return replace(self, low=self.values - below, high=self.values + above)

    def with_intervals_of(self, other: "Fit", cells: Flags) -> Self:
        """With another fit's intervals in some cells."""
        low, high = np.where(cells, other.low, self.low), np.where(cells, other.high, self.high)
        return replace(self, low=low, high=high, influence=other.influence if cells[-1] else self.influence)

    def allowing_for(self, unseen: Floats, avoided: Floats, shown: Sequence[float], sure: Sequence[float]) -> Self:
        """With room for a share of each value that the data do not show.

        Args:
            unseen: that share. It may be anything in the range of values that the data have `shown`.
            avoided: the part of it that the behaviour would never show.
            sure: the range in which any value is certain to lie.
        """
        unseen = np.maximum(unseen, avoided)
        undetermined = (unseen >= _UNDETERMINED) | (avoided >= _UNDETERMINED_IF_AVOIDED)
        ends = []
        for end, seen, limit, further in zip((self.low, self.high), shown, sure, (np.minimum, np.maximum), strict=True):
            finite = np.where(np.isfinite(end), end, seen)
            moved = further(end, finite + unseen * (seen - finite))
            bound = finite + np.minimum(2 * unseen, 1) * (limit - finite) if np.isfinite(limit) else limit
            moved = np.where(undetermined, further(moved, bound), moved)
            ends.append(np.clip(np.where(np.isnan(self.values), limit, moved), sure[0], sure[1]))
        return replace(self, low=ends[0], high=ends[1]).moved_to(self.values)

    def without(self, cells: Flags) -> Self:
        """With no value for some cells, and so no interval."""
        values, low, high = (np.where(cells, np.nan, each) for each in (self.values, self.low, self.high))
        return replace(self, values=values, low=low, high=high)

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def estimate(self, method: object) -> Estimate:
        """The answer in the user's terms. With no visit, a value is 0 where episodes end, and mostly NaN elsewhere."""
        counts, size = self.counts, len(self.counts.states)
        shape = (size, len(counts.actions)) if counts.actions else (size,)
        visits = self.visits[:-1].round().astype(np.int64).reshape(size, -1)
        at_ends = counts.only_ends(visits.sum(axis=1) > 0)

        def filled(figures: Floats) -> Floats:
            own = figures[:-1].reshape(size, -1)
            own = own.copy() if self.covers_unvisited else np.where(visits > 0, own, np.nan)
            own[at_ends] = 0
            return own.reshape(shape)

        return Estimate(
            state_labels=counts.states,
            action_labels=counts.actions,
            values=filled(self.values),
            low=filled(self.low),
            high=filled(self.high),
            visits=visits.reshape(shape),
            start=self.start,
            quantiles=self.quantiles,
            state_quantiles={share: filled(np.append(each, 0)) for share, each in self.state_quantiles.items()},
            question=counts.question,
            method=str(method),
            episode_count=counts.episodes,
            step_count=counts.steps,
            longest_cut=counts.longest_cut,
            if_markov=self.if_markov,
            unit=counts.reward_unit,
            pays_one_at_most=counts.rewards.pays_one_at_most and counts.episodes >= ENOUGH_EPISODES,
            followed=self.measured,
            late_curve=self.curve,
            markov=self.markov,
            support=self.support,
            function=self.function,
            verdict=self.verdict,
            notes=(*filter(None, [self.verdict, _on_cuts(counts, self.completes_cuts)]), *self.notes),
        )


def _on_cuts(counts: EpisodeCounts, are_completed: bool) -> str | None:
    if not counts.cut or counts.question.average:
        return None
    basis = "where each stopped" if are_completed else "others that were followed for longer"
    return (
        f"{counts.cut:,} of {plural(counts.episodes, 'episode')} {'was' if counts.cut == 1 else 'were'} still open "
        f"when last seen (cut before reaching an end). What was still to come is estimated from {basis}."
    )
