"""The bins into which the time since a visit, its lag, is divided."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from vhat.data.episodes import Episodes
from vhat.inference.passes import Addition
from vhat.runtime.kernels import Codes, Floats, Integers, frozen, inlined, kernel
from vhat.targets.timeline import Clock, beginnings, rounded

_SHIFT = 52 - 10
"""A lag's slot is its float without the last bits. That leaves 1,024 slots for each doubling."""
_FIRST_SLOT = (1023 - 24) << 10
_SLOTS = 64 << 10

EVERY_STEP = frozen(np.empty(0), np.int64)
"""In place of the steps at which some visits begin."""


class Bins(NamedTuple):
    """Bin j has the lags above ``edges[j - 1]``, up to ``edges[j]``. One more bin has those that reach the horizon."""

    edges: Floats
    of_slots: NDArray[np.int32]
    first_slot: int

    def split_at(self, lags: Floats) -> "Bins":
        """The same bins with these edges too, except where a slot has an edge already."""
        edges = np.append(self.edges, lags)
        slots = np.clip((edges.view(np.int64) >> _SHIFT) - _FIRST_SLOT, 0, _SLOTS - 1)
        used, firsts = np.unique(slots, return_index=True)
        of_slots = used.searchsorted(np.arange(used[0], used[-1] + 1)).astype(np.int32)
        return Bins(edges[firsts], of_slots, int(used[0]))


class FollowUps:
    """For how long visits were followed: how many fell into each narrow slot of time, and the longest of those.

    Slots do not depend on the data, so neither chunks nor shards affect the bins.
    """

    def __init__(self, clock: Clock, of_starts: bool) -> None:
        self._clock, self._of_starts, self._slots = clock, of_starts, np.zeros((_SLOTS, 2))

    def read(self, chunk: Episodes) -> Addition:
        begins, lengths = beginnings(chunk, self._clock)
        steps = frozen(chunk.start_steps, np.int64) if self._of_starts else EVERY_STEP
        count = len(steps) if self._of_starts else chunk.steps
        return lambda first_unit: _count(begins, lengths, chunk.numbers, steps, count, self._clock.horizon, self._slots)

    def merge(self, later: Self, first_unit: int) -> None:
        self._slots[:, 0] += later._slots[:, 0]
        self._slots[:, 1] = np.maximum(self._slots[:, 1], later._slots[:, 1])

    def bins(self, most: int) -> Bins:
        """With an edge at every follow-up, estimates are exact.

        If there are too many, half of the edges share out the visits evenly, and half thin them by a steady factor.
        """
        used = np.flatnonzero(self._slots[:, 0])
        if len(used) > most:
            counts = self._slots[used, 0]
            beyond, total = counts.sum() - counts.cumsum(), counts.sum()
            marks = np.append(np.linspace(0, total, most // 2, endpoint=False), np.geomspace(1, total, most // 2))
            used = used[np.unique((-beyond).searchsorted(-marks))]
        used = used if len(used) else np.zeros(1, np.int64)
        of_slots = used.searchsorted(np.arange(used[0], used[-1] + 1)).astype(np.int32)
        return Bins(self._slots[used, 1], of_slots, int(used[0]))


@inlined
def bin_of(bins: Bins, lag: float) -> int:
    found = bins.of_slots[min(max(_slot(lag) - bins.first_slot, 0), len(bins.of_slots) - 1)]
    return int(min(found + (lag > bins.edges[found]), len(bins.edges) - 1))


@inlined
def _slot(lag: float) -> int:
    return min(max(int(np.float64(lag).view(np.int64) >> _SHIFT) - _FIRST_SLOT, 0), _SLOTS - 1)


@kernel
def _count(
    begins: Floats, lengths: Floats, numbers: Codes, steps: Integers, count: int, horizon: float, slots: Floats
) -> None:
    for visit in range(count):
        t = steps[visit] if len(steps) else visit
        followed = min(rounded(lengths[numbers[t]] - begins[t]), horizon)
        slot = _slot(followed)
        slots[slot, 0] += 1
        slots[slot, 1] = max(slots[slot, 1], followed)
