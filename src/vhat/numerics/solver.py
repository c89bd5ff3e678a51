"""Solve x = b + Mx, the form of every Bellman equation for a fixed policy."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vhat.errors import InputError
from vhat.numerics.graph import Sparse
from vhat.runtime.threads import one_blas_thread

_DENSE_SIZE = 400
_ROUND = 40
"""Iterations between two looks at the residual."""


class Solver:
    """For a sparse, non-negative M whose powers fade.

    No one method suits every M. Factoring is fast for small systems, chains and grids, but fills in on a
    well-mixed graph, where iteration needs only a few steps. So a large system is iterated for as long as
    that makes good progress, and factored otherwise.
    """

    def __init__(self, matrix: Sparse) -> None:
        matrix = matrix.tocsr()
        # An unknown that no equation refers to follows from the others.
        self._coupled = np.flatnonzero(np.bincount(matrix.indices, minlength=1))
        if 2 * len(self._coupled) > matrix.shape[0] > _DENSE_SIZE:
            self._coupled = np.arange(matrix.shape[0])
            self._to_coupled = self._matrix = matrix
        else:
            self._to_coupled = matrix[:, self._coupled]
            self._matrix = self._to_coupled[self._coupled]
        size = len(self._coupled)
        self._dense = size <= _DENSE_SIZE or (size <= 5 * _DENSE_SIZE and size**2 < 10 * self._matrix.nnz)
        self._iterate = not self._dense

    def solve(self, b: NDArray[Any], tolerance: float = 1e-13) -> NDArray[Any]:
        """x for one right-hand side, or for a column of each, in the precision of `b`."""
        if not len(self._coupled):
            return b.copy()
        coupled = b if len(b) == len(self._coupled) else b[self._coupled]
        with one_blas_thread():
            x = self._iterated(coupled, tolerance) if self._iterate else None
            if x is None:
                self._iterate = False
                x = self._factored(coupled).astype(b.dtype, copy=False)
        if len(x) == len(b):
            return np.ascontiguousarray(x)
        result = self._to_coupled.astype(b.dtype, copy=False) @ x
        result += b
        return result

    def _iterated(self, b: NDArray[Any], tolerance: float) -> NDArray[Any] | None:
        from scipy.sparse.linalg import LinearOperator, bicgstab

        matrix = self._matrix.astype(b.dtype, copy=False)

        def apply(x: NDArray[Any]) -> NDArray[Any]:
            product = (matrix @ x.reshape(b.shape)).ravel()
            return np.subtract(x, product, out=product)

        scale = float(np.abs(b).max()) or 1.0  # SciPy's tests for a breakdown are absolute.
        system, target = LinearOperator((b.size, b.size), apply, dtype=b.dtype), b.ravel() / scale
        x, goal, last = target.copy(), tolerance * np.linalg.norm(target), math.inf
        while True:
            with np.errstate(all="ignore"):
                x, _ = bicgstab(system, target, x, rtol=tolerance, maxiter=_ROUND)
                residual = float(np.linalg.norm(target - apply(x)))
                if residual <= max(goal, 20 * np.finfo(b.dtype).eps * np.linalg.norm(x)) < math.inf:
                    return x.reshape(b.shape) * scale
            if not residual < min(last / 10, float(np.linalg.norm(target))):
                return None
            last = residual

    def _factored(self, b: NDArray[Any]) -> NDArray[Any]:
        with explaining_singular():
            return self._factors(b.astype(np.float64))

    @cached_property
    def _factors(self) -> Any:
        size = len(self._coupled)
        if self._dense:
            return dense_inverse(np.eye(size) - self._matrix.toarray())
        from scipy import sparse
        from scipy.sparse.linalg import splu

        # I − M is an M-matrix, which needs no pivoting.
        system = (sparse.eye_array(size) - self._matrix).tocsc()
        return splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}).solve


def dense_inverse(matrix: NDArray[Any]) -> Callable[[NDArray[Any]], NDArray[Any]]:
    """Solves for any right-hand side. Like SciPy's sparse factoring, it raises `RuntimeError` if it cannot."""
    from scipy.linalg.lapack import dgetrf, dgetrs

    lu, pivots, singular = dgetrf(matrix)
    if singular:
        raise RuntimeError("The matrix is singular.")
    return lambda b: dgetrs(lu, pivots, b)[0]


@contextmanager
def explaining_singular() -> Iterator[None]:
    try:
        yield
    except RuntimeError:
        raise InputError(
            "Episodes end so rarely, or say so little, that floating point cannot fix the values. "
            "Use a smaller gamma, or more data."
        ) from None
