"""Features as kernels take them."""

from typing import Any, NamedTuple

import numpy as np

from vhat.runtime.kernels import AHEAD, Codes, Floats, Integers, inlined, prefetch, span


class Rows(NamedTuple):
    """A sparse matrix with a row for each cell, as kernels take it."""

    offsets: Integers
    features: Codes
    amounts: Floats

    @classmethod
    def of(cls, matrix: Any) -> "Rows":
        """The rows of a matrix, and then an empty one for the end of an episode."""
        from scipy import sparse

        matrix = sparse.csr_array(matrix)
        offsets = np.append(matrix.indptr, matrix.nnz).astype(np.int64, copy=False)
        return cls(offsets, matrix.indices.astype(np.int32, copy=False).view(np.uint32), matrix.data)

    @classmethod
    def blank(cls, count: int, width: int) -> "Rows":
        """Room for `count` rows that are written over and over, each with the first `width` features to begin with.

        Only the even rows are for use, so that one of them can be shortened without moving the next.
        """
        offsets = np.arange(1, 2 * count + 2) // 2 * width
        features = np.tile(np.arange(width, dtype=np.uint32), count)
        return cls(offsets, features, np.full(count * width, max(width, 1) ** -0.5))


@inlined
def anticipate(rows: Rows, cells: Codes, t: int) -> None:
    """Start to fetch the rows of the coming steps, which lie anywhere in a large matrix."""
    if t + 2 * AHEAD < len(cells):
        prefetch(rows.offsets, cells[t + 2 * AHEAD])
        first, stop = span(rows.offsets, cells[t + AHEAD])
        prefetch(rows.features, first)
        prefetch(rows.features, stop - 1)
        prefetch(rows.amounts, first)
        prefetch(rows.amounts, stop - 1)


@inlined
def dot(rows: Rows, cell: int, weights: Floats) -> float:
    total = 0.0
    for k in range(*span(rows.offsets, cell)):
        total += rows.amounts[k] * weights[rows.features[k]]
    return total


@inlined
def add(rows: Rows, cell: int, weights: Floats, factor: float) -> None:
    for k in range(*span(rows.offsets, cell)):
        weights[rows.features[k]] += factor * rows.amounts[k]
