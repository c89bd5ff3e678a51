"""What a log says about each state and action: the model that counting fits."""

from dataclasses import dataclass

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Commit, read_chunks
from vhat.inference.batch import links
from vhat.inference.batch.visits import EQUAL, Visits
from vhat.numerics.graph import Sparse
from vhat.numerics.sparse_sum import SparseSum
from vhat.runtime.kernels import Codes, Floats, frozen, kernel


@dataclass(frozen=True, eq=False)
class Counts:
    """Sums by (state, action). `onward[state * actions + action, next_state]` counts the steps that did not end."""

    taken: Floats
    rewards: Floats
    propensities: Floats
    onward: Sparse

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*(own + others for own, others in zip(vars(self).values(), vars(other).values(), strict=True)))

    def under(self, policy: Floats) -> Sparse:
        """The chance of going on from state to state. An action that was never taken leads nowhere."""
        from scipy import sparse

        size, width = self.taken.shape
        shares = (policy / np.maximum(self.taken, 1)).ravel()
        mixing = sparse.csr_array((shares, np.arange(size * width), np.arange(size + 1) * width))
        mixing.eliminate_zeros()
        return mixing @ self.onward

    def backed_up(self, values: Floats, gamma: float) -> Floats:
        """Action values from the next states' values; 0 for an action that was never taken."""
        return (self.rewards + gamma * (self.onward @ values).reshape(self.taken.shape)) / np.maximum(self.taken, 1)


def folds_of(chunk: Episodes) -> Codes:
    """The half, 0 or 1, to which each step's episode belongs. The pattern has no short period."""
    golden = np.arange(chunk.first, chunk.first + len(chunk), dtype=np.uint32) * np.uint32(0x9E3779B9)
    return (golden >> np.uint32(31)).repeat(chunk.lengths)


def count_by_fold(log: Episodes) -> tuple[Counts, Counts]:
    from scipy import sparse

    size, width = len(log.states), len(log.actions or ())
    sums, onward = np.zeros((2 * size * width, 3)), SparseSum(2 * size * width, 2 * size if log.onward else size)

    def read(chunk: Episodes) -> list[Commit]:
        cells = frozen(chunk.pair_codes() + folds_of(chunk) * np.uint32(size * width), np.uint32)
        (entries,) = links.of_returns(chunk, Visits(0, cells, EQUAL, EQUAL, cells), gamma=1.0, lam=0.0)
        propensities = chunk.rewards[:0] if chunk.propensities is None else chunk.propensities
        return [lambda: _add(sums, cells, chunk.rewards, propensities), lambda: onward.add(entries)]

    read_chunks(log, read)
    matrix = onward.matrix()
    if log.onward:
        shares = sparse.csr_array((log.onward.shares, log.onward.states, log.onward.offsets), (size, size))
        matrix = matrix @ sparse.vstack([sparse.eye_array(size), shares], format="csr")
    taken, rewards, propensities = sums.T.reshape(3, 2, size, width)
    halves = matrix[: size * width], matrix[size * width :]
    first, second = map(Counts, taken, rewards, propensities, halves)
    return first, second


@kernel
def _add(sums: Floats, cells: Codes, rewards: Floats, propensities: Floats) -> None:
    for t in range(len(cells)):
        sums[cells[t], 0] += 1
        sums[cells[t], 1] += rewards[t]
        if len(propensities):
            sums[cells[t], 2] += propensities[t]
