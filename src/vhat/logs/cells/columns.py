"""A column as it is kept while a log streams past.

Text takes several times the memory of what it stands for, and fresh memory is slow. So labels become codes
and numbers become floats a batch at a time, and the whole text is never held.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import DTypeLike, NDArray

from vhat.numerics.arrays import gathered
from vhat.numerics.hashing import KeyIndex
from vhat.runtime.kernels import Codes, Flags, Floats, Integers, Words, frozen, kernel


class Column(ABC):
    """`wanted` is what it takes from the file, and `add` gets that for each batch."""

    @abstractmethod
    def wanted(self, column: pl.Expr) -> list[pl.Expr]: ...

    @abstractmethod
    def add(self, parts: list[pl.Series]) -> None: ...

    @abstractmethod
    def where(self, keep: Flags) -> "Column": ...


class Raw(Column):
    """The values as they are."""

    def __init__(self, parts: list[pl.Series] | None = None) -> None:
        self._parts = parts or []

    def wanted(self, column: pl.Expr) -> list[pl.Expr]:
        return [column]

    def add(self, parts: list[pl.Series]) -> None:
        self._parts += parts

    @property
    def values(self) -> pl.Series:
        return pl.concat(self._parts)

    def where(self, keep: Flags) -> "Raw":
        return Raw([self.values.filter(keep)])


class Coded(Column):
    """A code for each row, in order of first sight until `sort`, and the `distinct` values.

    Values are told apart by a 64-bit hash: two of a million labels would share one in one of 30 million logs.
    """

    def __init__(self, expected: int) -> None:
        self._index, self._codes, self._distinct = KeyIndex(), _Buffer(expected, np.uint32), list[pl.Series]()

    def wanted(self, column: pl.Expr) -> list[pl.Expr]:
        return [column, column.hash()]

    def add(self, parts: list[pl.Series]) -> None:
        firsts = self._number(parts, self._codes.more(len(parts[0])))
        if len(firsts) or not self._distinct:
            self._distinct.append(parts[0].gather(pl.Series(firsts)).shrink_to_fit())

    def _number(self, parts: list[pl.Series], codes: Codes) -> Integers | Codes:
        """Fill in the codes, and give the places at which new values first stand."""
        keys = self._keys(parts)
        if not _come_in_runs(keys):
            return self._index.number(self._shifted(keys), out=codes)[1]
        heads = np.empty(len(keys) + 1, np.uint32)
        heads = heads[: _number_runs(keys, codes, heads)]
        numbers, firsts = self._index.number(self._shifted(keys[heads]))
        gathered(numbers, codes, out=codes)
        return heads[firsts]

    def _keys(self, parts: list[pl.Series]) -> Words:
        return frozen(parts[1].to_numpy(), np.uint64)

    def _shifted(self, keys: Words) -> Words:
        return keys

    def sort(self) -> None:
        """Number the values in their sorted order. Doing so in place spares a second array of codes."""
        order = self.distinct.arg_sort().to_numpy()
        rank = np.empty_like(order)
        rank[order] = np.arange(len(order), dtype=order.dtype)
        gathered(rank, self.codes, out=self.codes)
        self._distinct = [self.distinct.gather(order)]

    @property
    def codes(self) -> Codes:
        return self._codes.filled

    @property
    def distinct(self) -> pl.Series:
        self._distinct = [pl.concat(self._distinct, rechunk=True)]
        return self._distinct[0]

    def where(self, keep: Flags) -> "Coded":
        kept, codes = Coded(0), self.codes[keep]
        _, firsts = kept._index.number(codes.astype(np.uint64), out=kept._codes.more(len(codes)))
        kept._distinct = [self.distinct.gather(codes[firsts])]
        return kept


class CodedIntegers(Coded):
    """Integers are their own keys. Ids mostly count up from somewhere, so those near the first need no hashing."""

    def __init__(self, expected: int) -> None:
        super().__init__(expected)
        self._index, self._margin, self._origin = KeyIndex(direct=2 * expected), expected // 2, np.zeros(0, np.uint64)

    def wanted(self, column: pl.Expr) -> list[pl.Expr]:
        return [column]

    def _keys(self, parts: list[pl.Series]) -> Words:
        values = parts[0].cast(pl.Int64)
        return frozen(
            (values.fill_null(-(2**63)) if values.has_nulls() else values).to_numpy().view(np.uint64), np.uint64
        )

    def _shifted(self, keys: Words) -> Words:
        self._origin = self._origin if len(self._origin) else keys[:1] - np.uint64(self._margin)
        return keys - self._origin


def _come_in_runs(keys: Words) -> bool:
    """Long runs, as of episode ids, are looked up once each. The first keys show whether there are such."""
    some = keys[:1024]
    return len(keys) > 4096 and 3 * int(np.count_nonzero(some[1:] != some[:-1])) < len(some)


@kernel
def _number_runs(keys: Words, runs: Codes, heads: Codes) -> int:
    """For each key the number of its run, and for each run its first place. Gives the number of runs."""
    run = np.uint32(0)
    runs[0] = heads[0] = 0
    for i in range(1, len(keys)):
        heads[run + np.uint32(1)] = i
        run = np.uint32(run + (keys[i] != keys[i - 1]))
        runs[i] = run
    return int(run) + 1


class Parsed(Column):
    """Plainly written numbers, with NaN for a blank or anything else. `plain` says that there was no such row.

    Their `total` is kept as they come, while they are in the cache.
    """

    def __init__(self, expected: int) -> None:
        self._numbers, self.plain, self.total = _Buffer(expected, np.float64), True, 0.0

    def wanted(self, column: pl.Expr) -> list[pl.Expr]:
        return [column.cast(pl.Float64, strict=False)]

    def add(self, parts: list[pl.Series]) -> None:
        self._append(parts[0].to_numpy())
        self.plain &= not parts[0].has_nulls()

    def _append(self, numbers: Floats) -> None:
        self._numbers.more(len(numbers))[:] = numbers
        with np.errstate(all="ignore"):
            self.total += float(numbers.sum())

    @property
    def numbers(self) -> Floats:
        return self._numbers.filled

    def where(self, keep: Flags) -> "Parsed":
        kept = Parsed(0)
        kept._append(self.numbers[keep])
        kept.plain = self.plain
        return kept


class _Buffer:
    """An array that is filled from its start. Room that is never written costs no memory."""

    def __init__(self, expected: int, dtype: DTypeLike) -> None:
        self._array, self._size = np.empty(expected, dtype), 0

    def more(self, count: int) -> NDArray[Any]:
        """The next items, to be written."""
        if self._size + count > len(self._array):
            filled, self._array = self.filled, np.empty(2 * self._size + count, self._array.dtype)
            self._array[: self._size] = filled
        self._size += count
        return self._array[self._size - count : self._size]

    @property
    def filled(self) -> NDArray[Any]:
        return self._array[: self._size]
