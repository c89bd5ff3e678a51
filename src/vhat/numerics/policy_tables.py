"""Arithmetic on tables that have a row for each state and a column for each action."""

from typing import Any

import numpy as np

from vhat.numerics.graph import Sparse
from vhat.runtime.kernels import Floats, Integers


def as_shares(weights: Any) -> Floats:
    """The weights divided by their sum along the last axis. A row of zeros stays as it is."""
    totals = weights.sum(axis=-1, keepdims=True)
    return weights / np.where(totals > 0, totals, 1)


def one_hot(chosen: Integers, actions: int) -> Floats:
    """The policy that takes one chosen action in each state. An action of −1 gives a row of zeros."""
    return (chosen[:, None] == np.arange(actions)).astype(np.float64)


def mixing(policy: Floats) -> Sparse:
    """The table as a matrix from each state to its own state–action pairs, so that ``v = mixing(policy) @ q``."""
    from scipy import sparse

    size, width = policy.shape
    matrix = sparse.csr_array((policy.flatten(), np.arange(size * width), np.arange(size + 1) * width))
    matrix.eliminate_zeros()
    return matrix


def rounding(q: Floats) -> float:
    """The largest difference between these action values that may be due to rounding alone. NaN is ignored."""
    return 1e-11 * float(np.fmax.reduce(np.abs(q), axis=None, initial=0.0))
