"""The features of every cell of a task: of states, or of states and actions, and of the stops that mix those."""

from functools import cached_property
from typing import Any

import numpy as np

from vhat.data.probabilities import numbers
from vhat.errors import InputError
from vhat.features.encoder import Encoder, Linear
from vhat.features.rows import Rows
from vhat.inference.linear.solving import solver, weighted_products
from vhat.inference.task import Task
from vhat.numerics.arrays import counted
from vhat.numerics.graph import Sparse
from vhat.numerics.policy_tables import as_shares, mixing
from vhat.runtime.kernels import Flags, Floats


class Basis:
    """`matrix` has a row for each learned cell. Each action has weights of its own. By default, states are one-hot.

    Arrays over *all cells* also have the mixtures and the end, in the order of `Cells`.
    """

    def __init__(self, task: Task) -> None:
        from scipy import sparse

        states, self._task, self.cells = task.experience.states, task, task.cells
        self.encoder = task.features or Encoder.of(sparse.eye_array(len(states)), states)
        self.of_states = self.matrix = self.encoder(states)
        if self.cells.width:
            self.matrix = sparse.kron(self.of_states, sparse.eye_array(self.cells.width), format="csr")
        self.size = self.matrix.shape[1]

    @cached_property
    def visits(self) -> Floats:
        """The number of steps from each learned cell."""
        log = self._task.log
        return counted(log.pair_codes() if self.cells.width else log.state_codes, self.cells.learned).astype(float)

    @cached_property
    def with_mixtures(self) -> Any:
        """A row for every cell but the end."""
        from scipy import sparse

        if self.cells.end == self.cells.learned:
            return self.matrix
        matrix = sparse.csr_array(self.matrix)
        policy = self._policy() if self.cells.width else None
        return sparse.vstack([matrix, mixtures(self._task, policy) @ matrix], format="csr")

    @cached_property
    def rows(self) -> Rows:
        return Rows.of(self.with_mixtures)

    def values(self, weights: Floats) -> Floats:
        """The values of all cells."""
        return np.append(self.with_mixtures @ weights, 0)

    def function(self, weights: Floats) -> Linear:
        shape = (-1, self.cells.width) if self.cells.width else -1
        return Linear(self.encoder, weights.reshape(shape), self.trained.reshape(shape))

    @cached_property
    def trained(self) -> Flags:
        """The weights that some visit touches."""
        return self.exposures > 0

    @cached_property
    def exposures(self) -> Floats:
        """For each weight, the sum of its feature's squares over all visits."""
        return (self.matrix**2).T @ self.visits

    @cached_property
    def unknown(self) -> Flags:
        """The learned cells that share no feature with a visited one, and so have no value."""
        found, unvisited = np.zeros(self.cells.learned, bool), np.flatnonzero(self.visits == 0)
        found[unvisited] = abs(self.matrix[unvisited]) @ self.trained.astype(float) == 0
        return found

    def _policy(self) -> Floats:
        """The chance of each action in each state. The episodes' own is fitted where a state has no step to show it."""
        if self._task.policies:
            return self._task.policies.target
        taken = self.visits.reshape(self.cells.states, -1).copy()
        visits = taken.sum(axis=1)
        silent = np.flatnonzero((visits == 0) & self._task.counts.cut_in[: len(visits)])
        if len(silent):
            weights = solver(weighted_products(self.of_states, visits))(self.of_states.T @ taken)
            taken[silent] = np.maximum(self.of_states[silent] @ weights, 0)
        return as_shares(taken)


def initial_weights(init: Any, features: Any) -> Floats:
    """Weights from `init`: those themselves, or one value that cells should start near."""
    size = features.shape[1]
    given = numbers(init, "With features, the values in init")
    if (given.ndim and given.size != size) or not np.isfinite(given).all():
        raise InputError(f"With features, init is one value or {size:,} finite weights, not of shape {given.shape}.")
    if given.ndim or not given:
        return np.array(np.broadcast_to(given.ravel(), size))
    sums = np.asarray(features.sum(axis=1))
    return np.full(size, given * sums.sum() / max((sums**2).sum(), 1e-300))


def mixtures(task: Task, policy: Floats | None) -> Sparse:
    """For each mixture, the share of each learned cell in it. Action values need the `policy` that mixes them."""
    from scipy import sparse

    size, onward = task.cells.states, task.experience.onward
    of_states, parts = sparse.eye_array(size, format="csr"), []
    if policy is not None:
        of_states = mixing(policy)
        parts.append(of_states)
    if onward is not None:
        parts.append(onward.matrix() @ of_states)
    return sparse.vstack(parts, format="csr") if parts else sparse.csr_array((0, size))
