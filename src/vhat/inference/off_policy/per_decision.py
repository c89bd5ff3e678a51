"""Weighted per-decision importance sampling: a weighted mean for each *lag*, the number of steps since a visit.

One pass sums each cell's weights, and its weighted terms, by lag. A second gives every visit its part in the estimate.
An episode that has finished keeps its last weight, and earns nothing.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.inference.off_policy import lag_sums
from vhat.inference.off_policy.first_visits import FirstVisits, VisitFinder, WeightedSums
from vhat.inference.off_policy.lag_sums import LagWindows
from vhat.inference.off_policy.pair_counts import folds_of
from vhat.inference.off_policy.policies import Policies
from vhat.inference.off_policy.support import impossible_weights
from vhat.inference.passes import Addition, Summary, summarised
from vhat.inference.visits import EQUAL
from vhat.runtime.kernels import Codes, Floats, Integers, frozen
from vhat.targets.ratios import Ratios

_MOST_LAGS = 1 << 22
"""The most lags, over all cells together, that one pair of passes keeps. More take further passes."""
_FORGOTTEN = 1e-16
"""The discount at which later rewards are lost to rounding."""


class Guesses(NamedTuple):
    """What a model expects of each step. Its term is then its reward, plus the value `after` it, less that `before`.

    Each table has a row for each number of steps left after the step, and the last row serves for more.
    Along a row come the guesses for one half of the episodes, and then those for the other half.

    Attributes:
        before: for each state and action.
        after: for each stop, and then for the end of an episode. A third such part may follow, for cut episodes.
        baseline: for each state. It is what a visit to the state is worth before any term is added.
    """

    before: Floats
    after: Floats
    baseline: Floats


class Estimated(NamedTuple):
    """The `sums` of one number for each visit, whose mean is the estimate, and which varies as the estimate does.

    `beyond` is the share of each cell's value that lies after the longest follow-up.
    """

    sums: WeightedSums
    beyond: Floats


def per_decision(
    candidates: Sequence[Policies],
    guesses: Sequence[Guesses],
    follows_up: bool = False,
    also: Sequence[Callable[[], Summary]] = (),
) -> tuple[list[Estimated], list[Any]]:
    """The estimates for several target policies on one log, and the summaries that were `also` made on the way.

    With `follows_up`, a cut episode hands its weight on to those that were followed for longer, as in Kaplan–Meier.
    """
    first = candidates[0]
    finder, question, logged = VisitFinder.of(first), first.question, first.logged
    most = min(question.horizon or math.inf, _lags_until_forgotten(question.gamma), logged.stops.steps + 1)
    targets = [(each.ratios, own) for each, own in zip(candidates, guesses, strict=True)]
    found = [Estimated(WeightedSums(finder), np.zeros(finder.cells + 1)) for _ in candidates]
    others: list[Any] = []
    for offsets in _blocks_of_cells(first, finder, int(most)):
        reader = _Reader(finder, targets, question.gamma, question.horizon, int(most), offsets)
        (by_lag, *made), _ = summarised(logged.experience, finder.layout, partial(_ByLag, reader), *also)
        if not all(np.isfinite(table).all() for table in by_lag.tables):
            raise impossible_weights(logged)
        means = [lag_sums.means(table, offsets, question.gamma, follows_up) for table in by_lag.tables]
        (parts,), _ = summarised(logged.experience, finder.layout, partial(_Parts, reader, means))
        for whole, sums, own in zip(found, parts.sums, means, strict=True):
            whole.sums.merge(sums, 0)
            whole.beyond[:] += own.beyond
        others, also = others + made, ()
    return found, others


def _lags_until_forgotten(gamma: float) -> float:
    if gamma == 1:
        return math.inf
    return math.ceil(math.log(_FORGOTTEN) / math.log(gamma)) if gamma else 1


def _blocks_of_cells(policies: Policies, finder: VisitFinder, most: int) -> Iterator[Integers]:
    """For each block, where each cell's lags begin in its table. Cells outside the block have none."""
    longest, taken = policies.logged.longest_after, policies.logged.pair_counts.taken
    of_cells = longest if finder.of_states else (longest[:, None] * (taken > 0)).ravel()
    lags = np.minimum(np.append(of_cells * (not finder.is_start_only), longest.max()), most)
    ends = lags.cumsum()
    edges = np.unique([0, *ends.searchsorted(np.arange(_MOST_LAGS, ends[-1], _MOST_LAGS)), len(lags)])
    for first, stop in pairwise(edges):
        cells = np.arange(len(lags))
        yield np.append(0, (lags * ((first <= cells) & (cells < stop))).cumsum())


@dataclass(frozen=True, eq=False)
class _Reader:
    """Turns a chunk into what the kernels take. What does not depend on the target policy is worked out once."""

    finder: VisitFinder
    targets: Sequence[tuple[Ratios, Guesses]]
    gamma: float
    horizon: int | None
    most: int
    offsets: Integers

    def visits(self, chunk: Episodes) -> list[tuple[FirstVisits, LagWindows]]:
        """The visits to the cells of the block, with the steps that follow each."""
        found, has_lags = [], np.diff(self.offsets) > 0
        for visits in self.finder(chunk):
            if not (kept := has_lags.take(visits.cells)).all():
                steps, cells = frozen(visits.steps[kept], np.int64), frozen(visits.cells[kept], np.uint32)
                visits = visits._replace(steps=steps, cells=cells)
            arrays = visits.steps, visits.cells, chunk.numbers, chunk.offsets, chunk.ended, self.offsets
            found.append((visits, LagWindows(*arrays, self.most, visits.from_own)))
        return found

    def steps(self, chunk: Episodes, folds: Codes) -> Iterator[tuple[Floats, Any]]:
        """For each target: each step's ratio and term, and with a horizon what else its term depends on."""
        pairs, places, some = chunk.pair_codes(), np.empty((chunk.steps, 2), np.uint32), self.targets[0][1]
        pair_count, stop_count = some.before.shape[1] // 2, self.finder.layout.start + 1
        arrays = chunk.state_codes, pairs, folds, chunk.offsets, chunk.ended, chunk.stops
        lag_sums.find_places(*arrays, pair_count, stop_count, some.after.shape[1] > 2 * stop_count, places)
        for ratios, guesses in self.targets:
            steps = np.empty((chunk.steps, 2))
            propensities: Any = chunk.propensities if ratios.steps_have_propensities else frozen((), np.float64)
            before, after = (0 * table[0] if self.horizon else table[0] for table in (guesses.before, guesses.after))
            tables = frozen(ratios.by_pair.ravel(), np.float64), before, after
            lag_sums.find_terms(pairs, propensities, chunk.rewards, places, *tables, self.gamma, steps)
            yield steps, (guesses.before, guesses.after, places, self.horizon) if self.horizon else None

    def baselines(self, chunk: Episodes, folds: Codes, visits: FirstVisits) -> Iterator[Floats]:
        """For each target, what its model expects of each visit."""
        cells = chunk.state_codes.take(visits.steps) if visits.from_own else visits.cells
        tables = [guesses.baseline if visits.from_own else guesses.before for _, guesses in self.targets]
        places = cells + folds.take(visits.steps) * np.uint32(tables[0].shape[1] // 2)
        return (table[min((self.horizon or 1) - 1, len(table) - 1)].take(places) for table in tables)


class _ByLag:
    """For each target, a table with a row for each cell and lag."""

    def __init__(self, reader: _Reader) -> None:
        self._reader, self.tables = reader, self._empty(reader)

    @staticmethod
    def _empty(reader: _Reader) -> Floats:
        return np.zeros((len(reader.targets), reader.offsets[-1], lag_sums.COLUMNS))

    def read(self, chunk: Episodes) -> Addition:
        def add_to(tables: Floats) -> None:
            visits = self._reader.visits(chunk)
            for table, (steps, timed) in zip(tables, self._reader.steps(chunk, folds_of(chunk)), strict=True):
                for _, windows in visits:
                    lag_sums.add(table, windows, steps, timed, self._reader.gamma)

        if self._reader.offsets[-1] > 2 * chunk.steps:  # A table for each chunk would cost more than threads save.
            return lambda first_unit: add_to(self.tables)
        add_to(own := self._empty(self._reader))
        return lambda first_unit: self._add(own)

    def merge(self, later: Self, first_unit: int) -> None:
        self._add(later.tables)

    def _add(self, tables: Floats) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            self.tables += tables


class _Parts:
    """For each target, the `sums` of its visits' parts."""

    def __init__(self, reader: _Reader, means: Sequence[lag_sums.Means]) -> None:
        self._reader, self._means = reader, means
        self.sums = [WeightedSums(reader.finder) for _ in means]

    def read(self, chunk: Episodes) -> Addition:
        reader, folds, found = self._reader, folds_of(chunk), []
        kinds = [
            (windows, reader.finder.averaged(chunk, visits, EQUAL, EQUAL), reader.baselines(chunk, folds, visits))
            for visits, windows in reader.visits(chunk)
        ]
        for sums, means, (steps, timed) in zip(self.sums, self._means, reader.steps(chunk, folds), strict=True):
            for windows, visits, baselines in kinds:
                parts, weights = next(baselines), np.empty(len(visits.cells))
                lag_sums.add_parts(means, windows, steps, timed, reader.gamma, parts, weights)
                found.append((sums, visits._replace(targets=parts), weights))

        def add(first_unit: int) -> None:
            for sums, visits, weights in found:
                sums.add(visits, weights, first_unit)

        return add

    def merge(self, later: Self, first_unit: int) -> None:
        for own, theirs in zip(self.sums, later.sums, strict=True):
            own.merge(theirs, first_unit)
