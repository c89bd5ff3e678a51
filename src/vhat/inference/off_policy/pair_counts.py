"""What a log says about each state and action: the model that counting fits."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.onward import Onward
from vhat.data.question import Question
from vhat.inference import links
from vhat.inference.passes import Addition
from vhat.inference.visits import Layout
from vhat.numerics.graph import Sparse
from vhat.numerics.policy_tables import mixing
from vhat.numerics.sparse_sum import SparseSum
from vhat.runtime.kernels import Codes, Floats, frozen, kernel

_ROUNDING = 0.01
"""The share of a propensity that may be lost when it is written down."""


@dataclass(frozen=True, eq=False)
class PairCounts:
    """Sums by (state, action). `onward[state * actions + action, next_state]` counts the steps that did not end."""

    taken: Floats
    rewards: Floats
    propensities: Floats
    onward: Sparse

    def __add__(self, other: "PairCounts") -> "PairCounts":
        return PairCounts(
            self.taken + other.taken,
            self.rewards + other.rewards,
            self.propensities + other.propensities,
            self.onward + other.onward,
        )

    def under(self, policy: Floats) -> Sparse:
        """The chance of going on from state to state. An action that was never taken leads nowhere."""
        return mixing(policy / np.maximum(self.taken, 1)) @ self.onward

    def backed_up(self, values: Floats, gamma: float) -> Floats:
        """Action values from the next states' values; 0 for an action that was never taken."""
        return (self.rewards + gamma * (self.onward @ values).reshape(self.taken.shape)) / np.maximum(self.taken, 1)


def folds_of(chunk: Episodes) -> Codes:
    """The half, 0 or 1, to which each step's episode or cluster belongs. The pattern has no short period."""
    numbers = np.arange(chunk.first, chunk.first + len(chunk), dtype=np.uint32)
    golden = (numbers if chunk.clusters is None else chunk.clusters) * np.uint32(0x9E3779B9)
    return (golden >> np.uint32(31)).repeat(chunk.lengths)


class FoldSums:
    """For each half, state and action: the steps, their rewards and propensities, and where they led."""

    def __init__(self, layout: Layout, width: int) -> None:
        self._layout, self._pairs = layout, layout.states * width
        self.sums, self.onward = np.zeros((2 * self._pairs, 4)), SparseSum(2 * self._pairs, layout.start)

    def read(self, chunk: Episodes) -> Addition:
        cells = frozen(chunk.pair_codes() + folds_of(chunk) * np.uint32(self._pairs), np.uint32)
        entries = links.of_targets(self._layout.steps(chunk, Question())._replace(cells=cells))
        propensities = chunk.rewards[:0] if chunk.propensities is None else chunk.propensities

        def add(first_unit: int) -> None:
            _add(self.sums, cells, chunk.rewards, propensities)
            self.onward.add(entries)

        return add

    def merge(self, later: Self, first_unit: int) -> None:
        self.sums += later.sums
        self.onward.merge(later.onward)

    def halves(self, onward: Onward | None) -> tuple[PairCounts, PairCounts]:
        """The counts from each half. `onward` says where states lead, for steps that do not show that."""
        from scipy import sparse

        size, matrix = self._layout.states, self.onward.matrix()
        if onward:
            matrix = matrix @ sparse.vstack([sparse.eye_array(size), onward.matrix()], format="csr")
        taken, rewards, propensities, _ = np.ascontiguousarray(self.sums.T).reshape(4, 2, size, -1)
        first, second = map(PairCounts, taken, rewards, propensities, (matrix[: self._pairs], matrix[self._pairs :]))
        return first, second

    @property
    def propensities_vary(self) -> bool:
        """Whether those of some state and action differ by more than rounding."""
        taken, _, totals, squares = self.sums.reshape(2, -1, 4).sum(axis=0).T
        return bool((taken * squares > totals**2 * (1 + _ROUNDING**2)).any())


@kernel
def _add(sums: Floats, cells: Codes, rewards: Floats, propensities: Floats) -> None:
    for t in range(len(cells)):
        sums[cells[t], 0] += 1
        sums[cells[t], 1] += rewards[t]
        if len(propensities):
            sums[cells[t], 2] += propensities[t]
            sums[cells[t], 3] += propensities[t] ** 2
