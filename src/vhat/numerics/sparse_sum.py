"""A sparse matrix that is summed up from many more entries than it will have."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vhat.numerics.graph import Sparse
from vhat.numerics.hashing import KeyIndex
from vhat.runtime.kernels import AHEAD, Codes, Floats, Integers, Places, Words, frozen, inlined, kernel, prefetch

_HALF = np.uint64(32)
_MOST_DENSE = 1 << 24
_MOST_HASHED = 1 << 17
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
    """Sums in a plain array if that is small beside the entries, and else in a hash table while that fits the cache.

    Beyond that, entries rarely repeat, so they are only collected, and merged now and then.
    """

    def __init__(self, rows: int, columns: int) -> None:
        self.shape, self._count = (rows, columns), 0
        self._dense: Floats | None = None
        self._index, self._hashed = KeyIndex(), np.zeros(0)
        self._pending: list[Entries] = []
        self._merged: Sparse = None

    def __bool__(self) -> bool:
        return self._count > 0 or self._merged is not None

    def __getstate__(self) -> dict[str, Any]:
        """A worker sends only the sums."""
        return vars(SparseSum(*self.shape)) | {"_merged": self.matrix() if self else None}

    def add(self, entries: Entries) -> None:
        self._count += len(entries.keys)
        if self._dense is None and 0 < self.shape[0] * self.shape[1] <= min(_MOST_DENSE, 64 * self._count):
            self._become_dense()
        if self._dense is not None:
            _add_by_key(self._dense, *_arrays(entries))
        elif self._index.size < _MOST_HASHED:
            numbers, _ = self._index.number(entries.keys)
            if self._index.size > len(self._hashed):
                self._hashed = np.append(self._hashed, np.zeros(2 * self._index.size - len(self._hashed)))
            _add_by_number(self._hashed, numbers, _arrays(entries)[1])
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
            filled, width = np.flatnonzero(self._dense != 0).astype(np.int32), np.int32(self.shape[1])
            offsets = filled.searchsorted(width * np.arange(self.shape[0] + 1, dtype=np.int32)).astype(np.int32)
            matrix = sparse.csr_array((self._dense.take(filled), filled % width, offsets), self.shape)
        else:
            matrix = self._sum(self._collected())
            matrix.eliminate_zeros()
        if row_totals is not None:
            matrix.data /= np.repeat(row_totals, np.diff(matrix.indptr))
        matrix.resize(self.shape[0], columns or self.shape[1])
        return matrix

    def _collected(self) -> list[Entries]:
        hashed = [Entries(self._index.keys, self._hashed[: self._index.size])] if self._index.size else []
        return hashed + self._pending

    def _become_dense(self) -> None:
        self._dense = np.zeros(self.shape)
        for entries in self._collected():
            _add_by_key(self._dense, *_arrays(entries))
        self._index, self._pending = KeyIndex(), []

    def _sum(self, parts: list[Entries]) -> Sparse:
        """Sort the entries by row, and then add up those of each row that share a column."""
        from scipy import sparse

        offsets = np.zeros(self.shape[0] + 2, np.int64)
        for part in parts:
            _count_by_row(_arrays(part)[0], offsets[2:])
        np.cumsum(offsets, out=offsets)
        columns, weights = np.empty(offsets[-1], np.int32), np.empty(offsets[-1])
        for part in parts:
            _place_by_row(*_arrays(part), offsets[1:], columns, weights)
        size = _add_up_rows(offsets[:-1], columns, weights, self.shape[1])
        matrix = sparse.csr_array(
            (weights[:size].copy(), columns[:size].copy(), offsets[:-1].astype(np.int32)), self.shape
        )
        return matrix if self._merged is None else matrix + self._merged


def _arrays(entries: Entries) -> tuple[Words, Floats]:
    return frozen(entries.keys, np.uint64), frozen(entries.weights, np.float64)


@inlined
def _weight(weights: Floats, i: int) -> float:
    return weights[i] if len(weights) > 1 else weights[0]


@kernel
def _add_by_key(sums: Floats, keys: Words, weights: Floats) -> None:
    width = np.uint64(sums.shape[1])
    for i in range(len(keys)):
        if sums.size > 1 << 16 and i + 2 * AHEAD < len(keys):
            prefetch(sums, (keys[i + 2 * AHEAD] >> _HALF) * width + np.uint32(keys[i + 2 * AHEAD]))
        sums[keys[i] >> _HALF, np.uint32(keys[i])] += _weight(weights, i)


@kernel
def _add_by_number(sums: Floats, numbers: Codes, weights: Floats) -> None:
    for i in range(len(numbers)):
        sums[numbers[i]] += _weight(weights, i)


@kernel
def _count_by_row(keys: Words, counts: Integers) -> None:
    for i in range(len(keys)):
        counts[keys[i] >> _HALF] += 1


@kernel
def _place_by_row(keys: Words, weights: Floats, places: Integers, columns: Places, placed: Floats) -> None:
    """Each row's place moves on, until it is where the row stops."""
    for i in range(len(keys)):
        if i + AHEAD < len(keys):
            prefetch(columns, places[keys[i + AHEAD] >> _HALF])
            prefetch(placed, places[keys[i + AHEAD] >> _HALF])
        place = np.uint64(places[keys[i] >> _HALF])
        columns[place], placed[place] = np.uint32(keys[i]), _weight(weights, i)
        places[keys[i] >> _HALF] += 1


@kernel
def _add_up_rows(offsets: Integers, columns: Places, weights: Floats, width: int) -> int:
    """In place. Gives the number of entries that are left."""
    place_of, used, first = np.full(width, -1, np.int32), 0, 0
    for row in range(len(offsets) - 1):
        row_begins = used
        for i in range(first, offsets[row + 1]):
            column, weight = np.uint32(columns[i]), weights[i]
            if place_of[column] >= row_begins:
                weights[place_of[column]] += weight
            else:
                place_of[column], columns[used], weights[used] = used, column, weight
                used += 1
        first, offsets[row + 1] = offsets[row + 1], used
    return used
