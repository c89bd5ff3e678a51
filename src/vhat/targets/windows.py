"""The rewards within a horizon of each step."""

from typing import NamedTuple

import numpy as np

from vhat.runtime.kernels import Codes, Floats, Integers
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
        joined, lengths = n_steps(steps, horizon), np.diff(steps.offsets)
        is_cut = steps.next_cells[steps.offsets[1:] - 1] != steps.end
        counts = np.minimum(lengths, horizon - 1) * is_cut
        taken = counts.cumsum().repeat(counts) - np.arange(counts.sum())
        places = steps.offsets[1:].repeat(counts) - taken
        return cls(joined.rewards, places, joined.next_cells[places], horizon - taken, joined.discounts[places])

    def completed(self, rests: Floats) -> Floats:
        """The returns, given the value of what is left of each interrupted window."""
        returns = self.sums.copy()
        returns[self.interrupted] += self.discounts * rests
        return returns
