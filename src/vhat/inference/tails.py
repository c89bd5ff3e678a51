"""How far beyond the most extreme return the next one may lie, where returns have a heavy tail.

The tail's index ξ is Hill's (1975) estimate, from the ten largest deviations. In a Pareto tail, the return that is
e times as rare as the largest one seen is e^ξ times as large. A sample that has missed the largest returns also
understates ξ, so the stretch goes by ξ's upper confidence bound.
"""

from typing import Self

import numpy as np

from vhat.runtime.kernels import Floats, inlined

DEPTH = 11
"""Hill's estimate compares the ten most extreme returns with the next one."""
_MOST_CELLS = 256
"""In a larger table, keeping each cell's extremes would slow the pass, so only the start's are kept."""
_LEAST_DISTINCT = 7
"""Extremes with fewer different values than this are a few fixed outcomes, and no tail."""
_BEYOND_CHANCE = 1.5
"""Hill's estimate has a relative error of 1/√10, so an exponential tail gives this much more once in 15 samples."""
_UPPER_BOUND = 1.84
"""In a Pareto tail, ten times Hill's estimate over ξ is Gamma(10). So ξ is under this multiple in 95% of samples."""
_HEAVIEST = 1.25
"""From ξ = 1 on, there would be no mean. Log-normal tails have one, though they look a little heavier than that."""
_LAST_EPISODE, _LAST_TARGET, NONZERO = DEPTH, DEPTH + 1, DEPTH + 2
ROW = 2 * (NONZERO + 1)
"""The numbers that are kept for a cell."""


class Extremes:
    """Each cell's most extreme targets, with at most one from an episode.

    `table[row, side]` has them in falling order, negated on the low side, and then the latest to be added.
    `table[row, 0, NONZERO]` is the weight of the targets that are not 0.
    """

    def __init__(self, size: int) -> None:
        self._has_all = size <= _MOST_CELLS
        self.cells = np.arange(size if self._has_all else 1)
        self.table = np.full((len(self.cells), 2, ROW // 2), -np.inf)
        self.table[..., NONZERO] = 0

    def rows(self, base: int, is_start: bool) -> Floats:
        """The rows for the cells from `base` on, or none if those are not kept."""
        if self._has_all:
            return self.table[base:]
        if is_start:
            self.cells[0] = base
        return self.table[: int(is_start)]

    def merge(self, other: Self) -> None:
        """Add those of other episodes."""
        both = np.concatenate([self.table[..., :DEPTH], other.table[..., :DEPTH]], axis=2)
        self.table[..., :DEPTH] = -np.sort(-both)[..., :DEPTH]
        self.table[..., NONZERO] += other.table[..., NONZERO]
        self.cells = np.maximum(self.cells, other.cells)

    def stretches(self, values: Floats, episodes: Floats, weight: Floats) -> Floats:
        """e^ξ below and above each cell's value. Cells whose extremes are not kept take the start's."""
        own = values[self.cells]
        deviations = self.table[..., :DEPTH].swapaxes(0, 1) + np.stack([own, -own])[..., None]
        found = stretch(deviations, episodes[self.cells], self.table[:, 0, NONZERO] / weight[self.cells])
        return np.broadcast_to(found, (2, len(values)))


def stretch(deviations: Floats, episodes: Floats, nonzero: Floats | float) -> Floats:
    """e^ξ from the `DEPTH` largest deviations, which fall along the last axis. It is 1 where the tail is light.

    If only a small share of the returns is `nonzero`, the largest are most of those, and differ widely in any tail.
    """
    least = _BEYOND_CHANCE * np.maximum(_if_exponential(episodes, 1.0), _if_exponential(episodes, nonzero))
    is_tail = np.isfinite(least) & (deviations[..., 0] > 0) & np.isfinite(deviations).all(axis=-1)
    if not is_tail.any():
        return np.ones(is_tail.shape)
    deviations = np.where(is_tail[..., None], deviations, 1)
    shares = np.maximum(deviations / deviations[..., :1], 1e-9)
    is_tail &= (np.diff(shares) < -1e-9).sum(axis=-1) + 1 >= _LEAST_DISTINCT
    index = np.log(shares[..., :-1] / shares[..., -1:]).mean(axis=-1)
    is_tail &= index > least
    return np.exp(np.minimum(_UPPER_BOUND * index, _HEAVIEST) * is_tail)


def _if_exponential(episodes: Floats, share: Floats | float) -> Floats:
    """About what Hill's estimate would be if a share of the returns were exponential, and the rest 0."""
    beyond_mean = np.log(np.maximum(episodes * share, 1) / DEPTH) - share
    return np.where(beyond_mean > 0, np.log1p(1 / np.maximum(beyond_mean, 1e-9)), np.inf)


def stretches_of(targets: Floats) -> Floats:
    """e^ξ below and above the mean of some independent targets."""
    if len(targets) < 2 * DEPTH:
        return np.ones(2)
    parted = np.partition(targets, [DEPTH, -DEPTH]) - targets.mean()
    deviations = np.stack([-np.sort(parted[:DEPTH]), -np.sort(-parted[-DEPTH:])])
    return stretch(deviations, np.full(1, len(targets)), float(np.mean(targets != 0)))


@inlined
def keep(table: Floats, row: int, side: int, target: float, episode: float) -> None:
    """Put a target that beats the last of the extremes in its place among them."""
    place = DEPTH - 1
    if table[row, side, _LAST_EPISODE] == episode:
        if target <= table[row, side, _LAST_TARGET]:
            return
        while place > 0 and table[row, side, place] < table[row, side, _LAST_TARGET]:
            place -= 1
    while place > 0 and table[row, side, place - 1] < target:
        table[row, side, place] = table[row, side, place - 1]
        place -= 1
    table[row, side, place] = table[row, side, _LAST_TARGET] = target
    table[row, side, _LAST_EPISODE] = episode
