"""Solve x = b + Mx, the form of every Bellman equation for a fixed policy."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vhat.errors import InputError
from vhat.numerics.graph import Sparse
from vhat.numerics.orderings import blocks, factors_quickly
from vhat.numerics.preconditioners import Inverse, preconditioners
from vhat.numerics.products import product
from vhat.runtime.kernels import Floats, Integers
from vhat.runtime.threads import one_blas_thread

_Method: TypeAlias = Callable[[NDArray[Any], float], NDArray[Any] | None]
"""Gives x from b and a tolerance, or None if it makes too little progress."""

_DENSE_SIZE = 400
_ROUND = 40
"""Iterations between two looks at the residual."""
_COLUMNS = 16
"""Right-hand sides that are preconditioned together. More would take memory and gain no speed."""


class Solver:
    """For a sparse, non-negative M whose powers fade.

    No one method suits every M. Factoring is fast for small systems, chains and grids, but fills in on a
    well-mixed graph, where iteration needs only a few steps. So the solver tries methods in turn, and keeps the
    first that makes good progress for later right-hand sides.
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
        self._method: _Method | None = None
        self._untried = _methods(self._matrix)

    def solve(self, b: NDArray[Any], tolerance: float = 1e-13) -> NDArray[Any]:
        """x for one right-hand side, or for a column of each, in the precision of `b`."""
        if not len(self._coupled):
            return b.copy()
        coupled = b if len(b) == len(self._coupled) else b[self._coupled]
        with one_blas_thread(), explaining_singular():
            x = self._solved(coupled, tolerance).astype(b.dtype, copy=False)
        if len(x) == len(b):
            return np.ascontiguousarray(x)
        result = product(self._to_coupled.astype(b.dtype, copy=False), x)
        result += b
        return result

    def _solved(self, b: NDArray[Any], tolerance: float) -> NDArray[Any]:
        while self._method is None or (x := self._method(b, tolerance)) is None:
            self._method = next(self._untried, None)
            if self._method is None:
                raise RuntimeError("No method converges.")
        return x


def _methods(matrix: Sparse) -> Iterator[_Method]:
    """Ways to solve, from the cheapest on. Each is prepared only once those before it have failed."""
    size = matrix.shape[0]
    if size <= _DENSE_SIZE or (size <= 5 * _DENSE_SIZE and size**2 < 10 * matrix.nnz):
        yield partial(_directly, dense_inverse(np.eye(size) - matrix.toarray()))
        return
    yield partial(_iterated, matrix)
    matrix = matrix.astype(np.float64)
    matrix.sum_duplicates()
    if factors_quickly(matrix):
        yield partial(_directly, _sparse_inverse(matrix))
    elif len(groups := blocks(matrix)) > 1:
        yield _by_blocks(matrix, groups)
    else:
        for level, inverse in enumerate(preconditioners(matrix)):
            # Each preconditioner costs more to make than the last, so it is worth longer rounds to avoid that.
            yield partial(_preconditioned, matrix, inverse, max(level, 1))


def _directly(inverse: Inverse, b: NDArray[Any], _tolerance: float) -> Floats:
    return inverse(b.astype(np.float64))


def _by_blocks(matrix: Sparse, groups: list[Integers]) -> _Method:
    """Block forward substitution: each group of unknowns gets the method that suits its own shape."""
    order = np.concatenate(groups)
    matrix = matrix[order][:, order]
    bounds = np.cumsum([0, *map(len, groups)])
    spans = [slice(first, stop) for first, stop in pairwise(bounds)]
    parts = [(span, matrix[span], Solver(matrix[span, span])) for span in spans]

    def solve(b: NDArray[Any], tolerance: float) -> Floats:
        x = np.zeros(b.shape)
        for span, rows, solver in parts:
            # The errors of the blocks add up.
            x[span] = solver.solve(b[order[span]] + rows @ x, tolerance / len(parts))
        x[order] = x.copy()
        return x

    return solve


def _preconditioned(
    matrix: Sparse, inverse: Inverse, patience: int, b: NDArray[Any], tolerance: float
) -> Floats | None:
    columns = b.reshape(len(b), -1)
    x = np.empty(columns.shape)
    for first in range(0, columns.shape[1], _COLUMNS):
        some = np.s_[:, first : first + _COLUMNS]
        found = _iterated(matrix, columns[some].astype(np.float64), tolerance, inverse, patience)
        if found is None:
            return None
        x[some] = found
    return x.reshape(b.shape)


def _iterated(
    matrix: Sparse, b: NDArray[Any], tolerance: float, inverse: Inverse | None = None, patience: int = 1
) -> NDArray[Any] | None:
    """BiCGSTAB (van der Vorst 1992), for as long as the residual falls tenfold in each round.

    A round has `patience` times the usual number of iterations.
    """
    from scipy.sparse.linalg import LinearOperator, bicgstab

    matrix = matrix.astype(b.dtype, copy=False)

    def apply(x: NDArray[Any]) -> NDArray[Any]:
        onward = product(matrix, x.reshape(b.shape)).ravel()
        return np.subtract(x, onward, out=onward)

    operator = partial(LinearOperator, (b.size, b.size), dtype=b.dtype)
    rough = operator(lambda x: inverse(x.reshape(b.shape)).ravel()) if inverse else None
    scale = float(np.abs(b).max()) or 1.0  # SciPy's tests for a breakdown are absolute.
    system, target = operator(apply), b.ravel() / scale
    x = rough @ target if rough else target.copy()
    goal, last = tolerance * np.linalg.norm(target), math.inf
    rounding = 20 * np.finfo(b.dtype).eps
    while True:
        with np.errstate(all="ignore"):
            x, _ = bicgstab(system, target, x, rtol=tolerance, maxiter=patience * _ROUND, M=rough)
            residual, size = float(np.linalg.norm(target - apply(x))), np.linalg.norm(x)
        if residual <= max(goal, rounding * size) < math.inf:
            return x.reshape(b.shape) * scale
        if not residual < min(last / 10, float(np.linalg.norm(target))):
            # The sum along a very long row has more rounding error than any iteration can remove.
            is_rounding = residual <= np.diff(matrix.indptr).max() * np.finfo(float).eps * size < math.inf
            return x.reshape(b.shape) * scale if is_rounding and inverse else None
        last = residual


def _sparse_inverse(matrix: Sparse) -> Inverse:
    from scipy import sparse
    from scipy.sparse.linalg import splu

    # I − M is an M-matrix, which needs no pivoting.
    system = (sparse.eye_array(matrix.shape[0]) - matrix).tocsc()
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
    """Turn the failure to solve a singular system into an error that says what to do."""
    try:
        yield
    except RuntimeError:
        raise InputError(
            "Episodes end so rarely, or say so little, that floating point cannot fix the values. "
            "Use a smaller gamma, or more data."
        ) from None
