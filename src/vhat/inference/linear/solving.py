"""Solve the equations for the weights of features."""

from collections.abc import Callable
from typing import Any

import numpy as np

from vhat.errors import InputError
from vhat.numerics.solver import dense_inverse, explaining_singular
from vhat.runtime.kernels import Floats
from vhat.runtime.threads import one_blas_thread

MOST_DENSE = 2500
"""The most weights whose equations are held as a dense matrix."""
_RIDGE = 1e-10
"""Features are often redundant, as tilings are. This much of each one's own weight makes the solution unique."""


def solver(matrix: Any) -> Callable[[Floats], Floats]:
    """Solves for the features that the data touch, and leaves the others at 0."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    scales = np.asarray(abs(matrix).sum(axis=1))
    used = np.flatnonzero(scales > 0)
    if not len(used):
        raise InputError(
            "The data leave every weight open: the features are 0, or no episode ends. Use a gamma below 1."
        )
    exact = matrix[used][:, used]
    system = exact + sparse.diags_array(_RIDGE * scales[used])
    with one_blas_thread(), explaining_singular():
        factor = splu(system.tocsc()).solve if sparse.issparse(system) and len(used) > MOST_DENSE else None
        inverse = factor or dense_inverse(system.toarray() if sparse.issparse(system) else system)

    def solve(targets: Floats) -> Floats:
        found = np.zeros(targets.shape)
        with one_blas_thread():
            found[used] = inverse(targets[used])
            if targets.ndim == 1:  # Take back what the ridge pulled toward 0, which matters if values are far from it.
                found[used] += inverse(targets[used] - exact @ found[used])
        return found

    return solve


def weighted_products(features: Any, weights: Floats) -> Any:
    """Φᵀ · diag(weights) · Φ, which is dense only if the features are."""
    from scipy import sparse

    return features.T @ (sparse.diags_array(weights) @ features)


def least_squares_weights(features: Any, values: Floats, weights: Floats) -> Floats:
    """The weights that fit these values of the features' rows best."""
    return solver(weighted_products(features, weights))(features.T @ (weights * np.where(weights > 0, values, 0)))
