"""Propensities that are counted from a log are wrong if the behaviour changed along it, as in a rollout that ramps up.

The log is cut into blocks by date, and binary segmentation (Scott and Knott 1974) joins those into stretches in which
the behaviour stays the same. Each stretch then has counts of its own.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.shards import changed, sharing_of
from vhat.data.timing import converted
from vhat.errors import InputError
from vhat.inference.off_policy.logged import Logged
from vhat.inference.passes import Addition, summarised
from vhat.numerics.policy_tables import as_shares
from vhat.runtime.kernels import Floats, Integers

_MOST_BLOCKS, _MOST_COUNTS = 64, 1 << 22
_FALSE_ALARM = 1e-3
"""The chance of finding drift in a log that has none. Once some is found, further changes need less evidence."""
_FURTHER_ALARM = 0.05
_LEAST_EXPECTED = 5
"""Cochran's rule for a χ² test: a smaller expected count takes no part."""


def allowing_for_drift(logged: Logged) -> Logged:
    """The same log if the behaviour stays the same, and else one with the propensities of each stretch."""
    shape = logged.pair_counts.taken.shape
    blocks = int(np.clip(_MOST_COUNTS // logged.pair_counts.taken.size, 2, _MOST_BLOCKS))
    edges = _edges_in_time(logged, blocks)
    block_of = partial(_by_number, blocks / logged.stops.episodes) if edges is None else partial(_by_time, edges)
    (found,), _ = summarised(logged.experience, logged.layout, partial(_BlockCounts, block_of, (blocks, *shape)))
    counts = found.counts
    filled = np.flatnonzero(counts.any(axis=(1, 2)))
    dispersion = _dispersion(counts[filled], logged.stops.steps / logged.stops.episodes)
    changes = filled[_changes(counts[filled], dispersion, _FALSE_ALARM)]
    if not len(changes):
        return logged
    by_stretch = np.add.reduceat(counts, np.append(0, changes))
    if edges is None:
        raise _undated(logged, by_stretch)
    shares = as_shares(by_stretch)
    experience = changed(logged.experience, partial(_with_propensities, edges[changes - 1], shares))
    return replace(logged, experience=experience, stretches=len(shares))


def _undated(logged: Logged, by_stretch: Floats) -> InputError:
    """A file may be sorted by anything, even by its outcomes, so its order cannot stand in for time."""
    shares = as_shares(by_stretch.sum(axis=1))
    action = int(np.ptp(shares, axis=0).argmax())
    return InputError(
        f"The behaviour changes along this log: {logged.actions[action]!r} is {shares[:, action].min():.0%} of the "
        f"actions in one part, and {shares[:, action].max():.0%} in another. So counts over the whole log are not the "
        "propensities. Give propensity or behavior, or name the dates with order. If the log is merely sorted, "
        "shuffle its episodes."
    )


def _edges_in_time(logged: Logged, blocks: int) -> Floats | None:
    """Half of the edges share out the episodes' beginnings, and half the time until the last step."""
    if not (by_day := sharing_of(logged.experience).days):
        return None
    (times,), _ = summarised(logged.experience, logged.layout, _Times)
    if times.first == times.last:
        return None
    days, counts = np.array(sorted(by_day.items())).T
    shares = np.linspace(0, 1, blocks // 2 + 1)[1:-1]
    by_episodes = days[(counts.cumsum() / counts.sum()).searchsorted(shares)]
    by_time = np.linspace(times.first, times.last, blocks - len(shares) + 1)[1:-1]
    return np.sort(np.append(by_episodes, by_time))


def _days(chunk: Episodes) -> Floats:
    """When each step began."""
    assert chunk.start_days is not None
    days = np.nan_to_num(chunk.start_days).repeat(chunk.lengths)
    if chunk.durations is None or chunk.time_unit is None:
        return days
    before = chunk.durations.cumsum() - chunk.durations
    within = (before - before[chunk.offsets[:-1]].repeat(chunk.lengths)) * converted(1, chunk.time_unit, "days")
    return (days + within).round(6)  # Otherwise the rounding of the sums would depend on the chunk.


def _by_time(edges: Floats, chunk: Episodes) -> Integers:
    return edges.searchsorted(_days(chunk), "right")


def _by_number(blocks_per_episode: float, chunk: Episodes) -> Integers:
    return ((chunk.first + np.arange(len(chunk))) * blocks_per_episode).astype(np.int64).repeat(chunk.lengths)


def _with_propensities(edges: Floats, shares: Floats, chunk: Episodes) -> Episodes:
    return replace(chunk, propensities=shares[_by_time(edges, chunk), chunk.state_codes, chunk.action_codes])


class _Times:
    def __init__(self) -> None:
        self.first, self.last = np.inf, -np.inf

    def read(self, chunk: Episodes) -> Addition:
        own, days = _Times(), _days(chunk)
        own.first, own.last = days.min(), days.max()
        return partial(self.merge, own)

    def merge(self, later: Self, first_unit: int) -> None:
        self.first, self.last = min(self.first, later.first), max(self.last, later.last)


class _BlockCounts:
    """How often each action was taken, as [block, state, action]."""

    def __init__(self, block_of: Callable[[Episodes], Integers], shape: tuple[int, ...]) -> None:
        self._block_of, self.counts = block_of, np.zeros(shape)

    def read(self, chunk: Episodes) -> Addition:
        places = self._block_of(chunk) * self.counts[0].size + chunk.pair_codes()
        return lambda first_unit: np.add.at(self.counts.reshape(-1), places, 1.0)

    def merge(self, later: Self, first_unit: int) -> None:
        self.counts += later.counts


def _changes(counts: Floats, dispersion: Floats, alarm: float) -> list[int]:
    """The blocks with which a new stretch begins."""
    from scipy.special import chdtrc

    if len(counts) < 2:
        return []
    earlier = counts.cumsum(axis=0)
    statistics, freedom = _chi_squares(earlier[:-1], earlier[-1:] - earlier[:-1])
    statistics /= dispersion[:, None]
    p_values = np.where(freedom > 0, chdtrc(np.maximum(freedom, 1), statistics), 1)
    if p_values.min() * p_values.size > alarm:
        return []
    is_best = p_values == p_values.min()  # Several may be too small for floating point.
    split = int((statistics / np.maximum(freedom, 1) * is_best).max(axis=0).argmax()) + 1
    before, after = (_changes(part, dispersion, _FURTHER_ALARM) for part in (counts[:split], counts[split:]))
    return [*before, split, *(split + each for each in after)]


def _dispersion(counts: Floats, mean_length: float) -> Floats:
    """How much more than by chance neighbouring blocks differ, as they do if one episode's actions are alike.

    If too few blocks can show that, it is as much as if each episode took one action throughout.
    """
    from scipy.special import chdtri

    statistics, freedom = _chi_squares(counts[:-1], counts[1:])
    found = []
    for own, own_freedom in zip(statistics, freedom, strict=True):
        tested = own_freedom > 0
        is_shown = tested.sum() >= _MOST_BLOCKS * 3 / 4
        found.append(np.median(own[tested] / chdtri(own_freedom[tested], 0.5)) if is_shown else mean_length)
    return np.maximum(found, 1)


def _chi_squares(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Two tests that some pairs of (states, actions) tables have the same behaviour, with their degrees of freedom.

    Mantel and Haenszel's pools the states, and so sees a change that they share. Pearson's sees one in any state.
    """
    both, sizes = first + second, [each.sum(axis=2, keepdims=True) for each in (first, second)]
    total = np.maximum(sizes[0] + sizes[1], 1)
    excess = first - both * sizes[0] / total
    scales = both * sizes[0] * sizes[1] / (total * np.maximum(total - 1, 1)) * (both < total)

    def summed(excess: Floats, scales: Floats) -> tuple[Floats, Floats]:
        counts = scales >= _LEAST_EXPECTED / 2
        statistics = (excess**2 / np.where(counts, scales, np.inf)).sum(axis=(1, 2))
        cells = counts.sum(axis=2)
        return statistics, np.maximum(cells - 1, cells > 0).sum(axis=1)

    pooled = summed(excess.sum(axis=1, keepdims=True), scales.sum(axis=1, keepdims=True))
    statistics, freedom = np.array([pooled, summed(excess, scales)]).swapaxes(0, 1)
    return statistics, freedom
