"""A large sparse matrix times a vector or many columns, which SciPy does on one core and one entry at a time."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vhat.numerics.graph import Sparse
from vhat.runtime.kernels import Floats, Integers, Places, frozen, kernel, span
from vhat.runtime.threads import cores, together

_WORTH_A_KERNEL = 1 << 21
"""In multiplications."""
_LEAST_COLUMNS = 8


def product(matrix: Sparse, x: NDArray[Any]) -> NDArray[Any]:
    """``matrix @ x``, for a matrix in compressed rows."""
    width = x.shape[1] if x.ndim > 1 else 1
    if matrix.nnz * width < _WORTH_A_KERNEL or (x.ndim > 1 and width < _LEAST_COLUMNS) or x.dtype != float:
        return matrix @ x
    offsets, result = frozen(matrix.indptr, np.int64), np.zeros((matrix.shape[0], *x.shape[1:]))
    given = frozen(matrix.indices, np.int32), frozen(matrix.data, np.float64), frozen(x, np.float64)
    multiply = _times_columns if x.ndim > 1 else _times_vector
    shares = pairwise(offsets.searchsorted(np.linspace(0, matrix.nnz, cores() + 1)))
    together([partial(multiply, offsets[first : stop + 1], *given, result[first:stop]) for first, stop in shares])
    return result


@kernel
def _times_vector(offsets: Integers, columns: Places, weights: Floats, x: Floats, result: Floats) -> None:
    for row in range(len(result)):
        total = 0.0
        for i in range(*span(offsets, row)):
            total += weights[i] * x[np.uint32(columns[i])]
        result[row] = total


@kernel
def _times_columns(offsets: Integers, columns: Places, weights: Floats, x: Floats, result: Floats) -> None:
    for row in range(len(result)):
        i, stop = span(offsets, row)
        while i + 4 <= stop:  # Four entries at a time, so that the result is written less often.
            a, b, c, d = (
                np.uint32(columns[i]),
                np.uint32(columns[i + 1]),
                np.uint32(columns[i + 2]),
                np.uint32(columns[i + 3]),
            )
            of_a, of_b, of_c, of_d = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
            for k in range(x.shape[1]):
                result[row, k] += of_a * x[a, k] + of_b * x[b, k] + of_c * x[c, k] + of_d * x[d, k]
            i += 4
        for rest in range(i, stop):
            a, of_a = np.uint32(columns[rest]), weights[rest]
            for k in range(x.shape[1]):
                result[row, k] += of_a * x[a, k]
