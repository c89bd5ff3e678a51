"""The rewards within a horizon of each step."""

from typing import NamedTuple

import numpy as np

from vhat.runtime.kernels import Codes, Floats, Integers, kernel, span
from vhat.targets.returns import n_steps
from vhat.targets.steps import Steps


class Windows(NamedTuple):
    """The discounted `sums` of the rewards that were seen, and the windows that a cut interrupted.

    Those begin at the steps `interrupted`. Each lacks the value of its `stop` with some steps `left`, by a `discount`.
    """

    sums: Floats
    interrupted: Integers
    stops: Codes
    left: Integers
    discounts: Floats

    @classmethod
    def of(cls, steps: Steps, horizon: int) -> "Windows":
        joined, size = n_steps(steps, horizon), len(steps.cells)
        found = cls(
            joined.rewards,
            np.empty(size, np.int64),
            np.empty(size, np.uint32),
            np.empty(size, np.int64),
            np.empty(size),
        )
        used = _find_interrupted(joined, horizon, found)
        return cls(found.sums, found.interrupted[:used], found.stops[:used], found.left[:used], found.discounts[:used])

    def completed(self, rests: Floats) -> Floats:
        """The returns, given the value of what is left of each interrupted window."""
        returns = self.sums.copy()
        _add_rests(returns, self.interrupted, self.discounts, rests)
        return returns


@kernel
def _find_interrupted(joined: Steps, horizon: int, found: Windows) -> int:
    used = 0
    for episode in range(len(joined.offsets) - 1):
        first, stop = span(joined.offsets, episode)
        if joined.next_cells[stop - 1] != joined.end:
            for t in range(max(first, stop - horizon + 1), stop):
                found.interrupted[used], found.left[used] = t, horizon - (stop - t)
                found.stops[used], found.discounts[used] = joined.next_cells[t], joined.discounts[t]
                used += 1
    return used


@kernel
def _add_rests(returns: Floats, steps: Integers, discounts: Floats, rests: Floats) -> None:
    for i in range(len(steps)):
        returns[steps[i]] += discounts[i] * rests[i]
