"""A sparse matrix that is summed up from many more entries than it will have."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vhat.numerics.graph import Sparse
from vhat.numerics.hashing import KeyIndex
from vhat.runtime.kernels import Codes, Floats, Integers, Words, inlined, kernel

_HALF = np.uint64(32)
_MOST_DENSE = 1 << 22
_MOST_HASHED = 1 << 19
_MOST_PENDING = 1 << 24


class Entries(NamedTuple):
    """Weights to add to a matrix, or one weight for all. Each place is a `key`."""

    keys: Words
    weights: Floats | float

    @classmethod
    def at(cls, rows: NDArray[np.integer], columns: NDArray[np.integer], weights: Floats | float) -> "Entries":
        return cls((rows.astype(np.uint64) << _HALF) | columns.astype(np.uint64), weights)


@inlined
def key(row: int, column: int) -> np.uint64:
    return (np.uint64(row) << _HALF) | np.uint64(column)


class SparseSum:
    """Sums in a plain array if the matrix is small, and in a hash table while that fits the cache.

    Beyond that, entries rarely repeat, so they are only collected, and SciPy merges them now and then.
    """

    def __init__(self, rows: int, columns: int) -> None:
        self.shape = rows, columns
        self._dense: Floats | None = None
        self._index, self._hashed = KeyIndex(), np.zeros(0)
        self._pending: list[Entries] = []
        self._merged: Sparse = None

    def __bool__(self) -> bool:
        return self._dense is not None or self._index.size > 0 or self._merged is not None

    def add(self, entries: Entries) -> None:
        keys, weights = entries.keys, np.atleast_1d(entries.weights)
        if not self and 0 < self.shape[0] * self.shape[1] <= min(_MOST_DENSE, 32 * len(keys)):
            self._dense = np.zeros(self.shape)
        if self._dense is not None:
            _add_by_key(self._dense, keys, weights)
        elif self._index.size < _MOST_HASHED:
            numbers, _ = self._index.number(keys)
            if self._index.size > len(self._hashed):
                self._hashed = np.append(self._hashed, np.zeros(2 * self._index.size - len(self._hashed)))
            _add_by_number(self._hashed, numbers, weights)
        else:
            self._pending.append(entries)
            if sum(len(each.keys) for each in self._pending) > _MOST_PENDING:
                self._merged, self._pending = self._sum(self._pending), []

    def merge(self, other: "SparseSum", rows: Integers | slice = slice(None)) -> None:
        """Add another sum, with its rows in this order. A sum takes either these or entries, not both."""
        if other:
            self._merged = other.matrix()[rows] + (0 if self._merged is None else self._merged)

    def matrix(self, row_totals: Floats | None = None, columns: int | None = None) -> Sparse:
        """The sums, each divided by its row's total, in a matrix that may have more columns."""
        from scipy import sparse

        if self._dense is not None:
            filled = self._dense != 0
            columns_of = np.broadcast_to(np.arange(self.shape[1], dtype=np.int32), self.shape)
            offsets = np.append(0, filled.sum(axis=1).cumsum()).astype(np.int32)
            matrix = sparse.csr_array((self._dense[filled], columns_of[filled], offsets), self.shape)
        else:
            matrix = self._sum([Entries(self._index.keys, self._hashed[: self._index.size]), *self._pending])
            matrix.eliminate_zeros()
        if row_totals is not None:
            matrix.data /= np.repeat(row_totals, np.diff(matrix.indptr))
        matrix.resize(self.shape[0], columns or self.shape[1])
        return matrix

    def _sum(self, parts: list[Entries]) -> Sparse:
        from scipy import sparse

        rows = np.concatenate([(part.keys >> _HALF).astype(np.int32) for part in parts])
        columns = np.concatenate([part.keys.astype(np.int32) for part in parts])
        weights = np.concatenate([np.broadcast_to(part.weights, part.keys.shape) for part in parts])
        matrix = sparse.csr_array((weights, (rows, columns)), self.shape)
        return matrix if self._merged is None else matrix + self._merged


@kernel
def _add_by_key(sums: Floats, keys: Words, weights: Floats) -> None:
    for i in range(len(keys)):
        sums[keys[i] >> _HALF, np.uint32(keys[i])] += weights[i] if len(weights) > 1 else weights[0]


@kernel
def _add_by_number(sums: Floats, numbers: Codes, weights: Floats) -> None:
    for i in range(len(numbers)):
        sums[numbers[i]] += weights[i] if len(weights) > 1 else weights[0]
