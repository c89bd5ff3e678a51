"""Loaded columns that remember where each row came from, so that an error can name it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from vhat.core.errors import InputError
from vhat.core.kernels import Codes, Flags, Integers
from vhat.logs.table import Table, explained


@dataclass(frozen=True)
class Rows:
    """Rows of some tables, whose ends among all their rows are `ends`. `kept` is None if all are here."""

    frame: pl.DataFrame
    tables: Sequence[Table]
    ends: Integers
    kept: Integers | None = None

    @classmethod
    def load(cls, tables: Sequence[Table], columns: Sequence[str]) -> Self:
        frames = [table.load(*map(table.column, dict.fromkeys(columns))) for table in tables]
        with explained(tables[0].name):
            frame = pl.concat(frames, how="vertical_relaxed")
        return cls(frame, tables, np.cumsum([frame.height for frame in frames]))

    def __len__(self) -> int:
        return self.frame.height

    def __getitem__(self, column: str) -> pl.Series:
        return self.frame[column]

    def where(self, keep: Flags) -> Self:
        kept = np.flatnonzero(keep) if self.kept is None else self.kept[keep]
        return replace(self, frame=self.frame.filter(keep), kept=kept)

    def without_empty(self) -> Self | None:
        """The same without the rows that are blank in every column, loaded or not; None if there are none."""
        if not self.frame.select(_all_blank(self.frame.schema).any()).item():
            return None
        empty = pl.concat([table.load(_all_blank(table.frame.collect_schema())) for table in self.tables])
        keep = ~empty.to_series().to_numpy()[slice(None) if self.kept is None else self.kept]
        return None if keep.all() else self.where(keep)

    def positions(self, order: Integers | None) -> Codes:
        """Where these rows, in this order, stand among all the rows of the tables."""
        positions = np.arange(len(self), dtype=np.uint32) if order is None else order
        return (positions if self.kept is None else self.kept[positions]).astype(np.uint32, copy=False)

    def place(self, row: int | np.integer[Any]) -> str:
        """Such as ``plays.csv, row 1204``."""
        position = int(row if self.kept is None else self.kept[row])
        part = int(self.ends.searchsorted(position, "right"))
        table = self.tables[part]
        return f"{table.name}, row {position - (self.ends[part - 1] if part else 0) + table.first_row}"

    def refuse(self, bad: Flags, role: str, column: str, problem: str, remedy: str) -> None:
        """Raise an error about the first bad row, if there is one."""
        if bad.any():
            row = int(bad.argmax())
            value = self[column][row]
            blank = value is None or value != value or not str(value).strip()
            what = (
                f'in column "{column}" is missing' if blank else f'{str(value)[:80]!r} in column "{column}" {problem}'
            )
            others = f" The same goes for {more:,} more." if (more := int(bad.sum()) - 1) else ""
            raise InputError(f"{self.place(row)}: the {role} {what}.{others} {remedy}")

    def refuser(self, role: str, column: str) -> Callable[[Flags, str, str], None]:
        """`refuse`, for one column."""
        return lambda bad, problem, remedy: self.refuse(bad, role, column, problem, remedy)


def _all_blank(schema: pl.Schema) -> pl.Expr:
    def blank(position: int, dtype: pl.DataType) -> pl.Expr:
        cell = pl.nth(position)
        if dtype == pl.String:
            return (cell.str.strip_chars().str.strip_chars("\x1a") == "").fill_null(True)
        return cell.is_null() | cell.is_nan() if dtype.is_float() else cell.is_null()

    return pl.all_horizontal(blank(*each) for each in enumerate(schema.dtypes())).alias("blank")
