"""A forest of honest trees with a Kaplan–Meier estimate in each leaf, after Ishwaran and others (2008)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.question import Question
from vhat.inference.follow_up.table import LagTable
from vhat.inference.forecast.ageing import Ageing
from vhat.inference.forecast.columns import Column
from vhat.inference.forecast.distributions import Distributions
from vhat.inference.forecast.futures import Futures, outlasting
from vhat.inference.forecast.inputs import Inputs, Known
from vhat.inference.forecast.moments import Moments, divided, moments_like, waits_longest
from vhat.inference.forecast.trees import Sample, leaves_of
from vhat.inference.possible import ENOUGH_EPISODES, RewardKind
from vhat.runtime.kernels import Flags, Floats, Integers
from vhat.targets.timeline import Clock

_MOST_MOMENTS, _LEAST_MOMENTS, _MOMENTS_PER_STEP = 200_000, 20_000, 5
_MOST_PAIRS, _LEAST_PAIRS = 16, 4
"""Trees come in pairs that swap their halves. The more moments there are, the fewer trees are needed."""
_MOST_ROOTS, _MOST_LEAVES, _MOST_COMPLETED = 100, 1000, 5000
_LEAST_EPISODES = 20
"""In a leaf, unless the log is small."""


@dataclass(frozen=True)
class Asked:
    """What to forecast, and by which further columns."""

    question: Question
    levels: Sequence[float]
    columns: Sequence[Column]

    def clock(self, log: Episodes) -> Clock:
        return Clock.of(self.question, log.time_unit)


class Predictions(NamedTuple):
    """For each case: what is `known` of it, its value, its quantiles by [level, case], and the share of its
    futures that outlasts all follow-ups. `average` is the value that ignores all that is known."""

    known: Known
    values: Floats
    quantiles: Floats
    unseen: Floats
    average: float


def predicted(history: Episodes, cases: Episodes, asked: Asked) -> Predictions:
    """What follows the last moment of each of the `cases`. It is NaN in a state from which nothing was followed."""
    rng, clock, now = np.random.default_rng(0), asked.clock(history), Moments.at_ends(cases)
    known, levels = Known.at(cases, now, clock), np.array(asked.levels, float)
    nothing = np.full(len(cases), np.nan)
    most = min(max(_MOMENTS_PER_STEP * history.steps, _LEAST_MOMENTS), _MOST_MOMENTS)
    log, past = moments_like(now, history, most, rng) if len(cases) else (cases, now)
    if not len(past.steps):
        return Predictions(known, nothing, np.tile(nothing, (len(levels), 1)), nothing, np.nan)

    futures, size = Futures.of(*divided(log, past), clock, Ageing.of(history, clock)), len(past.steps)
    average = futures.average()
    bounds = RewardKind.of(history).bounds(asked.question, ENOUGH_EPISODES)

    places = np.unique(np.append(past.places, now.places), return_inverse=True)[1]
    targets, distributions = _targets(futures, places[:size], average), Distributions(futures, bounds)
    is_seen = np.bincount(places[:size], minlength=places.max() + 1)[places[size:]] > 0
    has_few = places.max() < _MOST_ROOTS
    inputs = Inputs(Known.at(log, past, clock), known, None if has_few else places, asked.columns)
    order, roots = (places * has_few).argsort(kind="stable"), np.append(0, np.bincount(places * has_few).cumsum())
    least = int(np.clip(len(log) // 40, 2, _LEAST_EPISODES))

    pairs = int(np.clip(_LEAST_PAIRS * _MOST_MOMENTS // size, _LEAST_PAIRS, _MOST_PAIRS))
    case_leaves, values, unseen, before = np.empty((len(cases), 2 * pairs), np.int64), [], [], 0
    for tree in range(2 * pairs):
        if tree % 2 == 0:
            halves = (rng.permutation(len(log)) % 2)[past.episodes]
        grows = halves == tree % 2
        sample = Sample(inputs.binned(targets[:, 0], grows), targets, past.episodes, futures.is_well_followed, grows)
        leaves = leaves_of(sample, order, roots, least, _MOST_LEAVES)
        among = _filling(leaves[:size], grows, roots, order)
        table = futures.table(leaves[among], leaves.max() + 1, among)
        distributions.add(table, leaves[among], among)
        values.append(futures.values(table, average, leaves[among], among))
        unseen.append(outlasting(table))
        is_filled = is_seen & (table.followed[leaves[size:], 0] > 0)
        case_leaves[:, tree] = np.where(is_filled, before + leaves[size:], -1)
        before += len(table.last)

    found = np.clip(_mean_over_trees(values, case_leaves), *bounds)
    is_alone = waits_longest(now, history)
    quantiles = np.where(is_alone, np.nan, distributions.quantiles(case_leaves, levels))
    return Predictions(known, found, quantiles, np.maximum(_mean_over_trees(unseen, case_leaves), is_alone), average)


def _filling(leaves: Integers, grows: Flags, roots: Integers, order: Integers) -> Integers:
    """The moments that fill the leaves. A root that was not split needs no honesty, and so takes both halves."""
    fills = ~grows
    for rows in np.split(order, roots[1:-1]):
        past = rows[: rows.searchsorted(len(grows))]
        if len(past) and np.ptp(leaves[past]) == 0:
            fills[past] = True
    return np.flatnonzero(fills)


def _rests(table: LagTable, values: Floats) -> Floats:
    """By [cell, bin], the mean of what is still to come for those that outlast the bin."""
    so_far = (table.survival * table.earned * table.per_visit).cumsum(axis=1)
    going_on = table.survival * table.going_on
    later = np.nan_to_num(values)[:, None] - so_far
    return np.divide(later, going_on, out=np.zeros_like(later), where=going_on > 1e-9)


def _targets(futures: Futures, places: Integers, average: float) -> Floats:
    """What trees split on: the return, and its rank, which a long tail cannot drown.

    A future that was cut is completed from those of its state that went on (Buckley and James 1979).
    Were it completed from all states, trees would take short follow-up for a difference in what follows.
    """
    cells = places if places.max() < _MOST_COMPLETED else np.zeros_like(places)
    table = futures.table(cells, cells.max() + 1)
    rests = _rests(table, futures.values(table, average, cells))[cells, futures.last_bins()]
    returns = futures.earned + np.where(futures.is_whole, 0, rests)
    _, codes, counts = np.unique(returns, return_inverse=True, return_counts=True)
    ranks = (counts.cumsum() - counts / 2)[codes]
    targets = np.column_stack([returns, ranks])
    spread = targets.std(axis=0)
    return (targets - targets.mean(axis=0)) / np.where(spread > 0, spread, 1)


def _mean_over_trees(by_leaf: list[Floats], leaves: Integers) -> Floats:
    trees = (leaves >= 0).sum(axis=1)
    return np.concatenate([*by_leaf, [0]])[leaves].sum(axis=1) / np.where(trees > 0, trees, np.nan)
