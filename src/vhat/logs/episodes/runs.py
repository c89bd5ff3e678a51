"""A log's rows, put in order and divided into runs, such as the rows of each id or of each episode."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from vhat.logs.episodes.findings import Trend
from vhat.numerics.arrays import Array, counted, gathered, grouped, run_lasts
from vhat.runtime.kernels import Codes, Flags, Integers


@dataclass(frozen=True)
class Runs:
    """`order` lists some of a log's `rows`, or is None for all as they are filed. Runs stop at its places `lasts`.

    An array is either *as filed*, with an item for each of the log's rows, or *in order*, with one for each in `order`.
    """

    rows: int
    order: Codes | None
    lasts: Integers

    @classmethod
    def by_id(cls, ids: Codes | None, rows: int, order: Codes | None = None) -> "Runs":
        """A run for each id, by rising code. Within a run, rows keep the given `order`."""
        if ids is None:
            return cls(rows, order, np.array([rows - 1]))
        if order is None and (lasts := run_lasts(ids)) is not None:
            return cls(rows, None, lasts)
        count = int(ids.max()) + 1
        by_id = grouped(ids if order is None else gathered(ids, order), count)
        if by_id is not None:
            order = by_id if order is None else gathered(order, by_id)
        return cls(rows, order, counted(ids, count).cumsum() - 1)

    def __len__(self) -> int:
        return len(self.lasts)

    @property
    def size(self) -> int:
        """The number of rows in all runs."""
        return self.rows if self.order is None else len(self.order)

    @cached_property
    def lengths(self) -> Integers:
        return np.diff(self.lasts, prepend=-1)

    @property
    def firsts(self) -> Integers:
        return self.lasts - self.lengths + 1

    def in_order(self, as_filed: Array) -> Array:
        return as_filed if self.order is None else gathered(as_filed, self.order)

    def as_filed(self, marked: Flags | Integers) -> Flags:
        """A mask over the log's rows, from a mask or places in order."""
        mask = np.zeros(self.rows, bool)
        mask[marked if self.order is None else self.order[marked]] = True
        return mask

    def row_at(self, places: Any) -> Any:
        """The log's rows that stand at these places."""
        return places if self.order is None else self.order[places]

    def on_last_rows(self, as_filed: Array) -> Array:
        return as_filed[self.row_at(self.lasts)]

    def is_last(self) -> Flags:
        mask = np.zeros(self.size, bool)
        mask[self.lasts] = True
        return mask

    def changes(self, keys: Sequence[NDArray[Any]]) -> NDArray[np.int8]:
        """For each place, 1 if the next row of its run has greater keys, −1 if it has smaller ones, and else 0."""
        changes = np.zeros(self.size, np.int8)
        for number, key in enumerate(map(self.in_order, keys)):
            signs = (key[1:] > key[:-1]).view(np.int8) - (key[1:] < key[:-1]).view(np.int8)
            changes[:-1] = np.where(changes[:-1], changes[:-1], signs) if number else signs
        changes[self.lasts] = 0
        return changes

    def trend(self, values: pl.Series) -> Trend:
        """How values, as filed, move from each row of a run to its next row that is not blank."""
        runs = self.keeping(self.in_order(values.is_not_null().to_numpy()))[0] if values.has_nulls() else self
        if not runs.size:
            return Trend()
        if values.dtype in (pl.String, pl.Decimal, pl.Int128):
            values = values.rank("dense")
        return Trend.of(runs.changes([values.to_physical().fill_null(strategy="zero").to_numpy()]))

    def keeping(self, keep: Flags) -> tuple["Runs", Flags]:
        """The runs with only the places in `keep`, and which of the runs still have a row."""
        places = np.flatnonzero(keep)
        stops = places.searchsorted(self.lasts, "right")
        survives = np.diff(stops, prepend=0) > 0
        return Runs(self.rows, self.row_at(places).astype(np.uint32), stops[survives] - 1), survives

    def renumbered(self) -> tuple["Runs", Flags]:
        """The same runs in a log that has only their rows, and which rows those are."""
        assert self.order is not None
        present = self.as_filed(np.ones(self.size, bool))
        if (self.order[1:] > self.order[:-1]).all():
            return Runs(self.size, None, self.lasts), present
        numbers = present.cumsum(dtype=np.uint32) - np.uint32(1)
        return Runs(self.size, gathered(numbers, self.order), self.lasts), present
