"""Loaded columns that remember where each row came from, so that an error can name it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from vhat.errors import InputError
from vhat.logs.cells.columns import Coded, CodedIntegers, Column, Parsed, Raw
from vhat.logs.formats.table import Table, common_schema
from vhat.logs.spellings.labelling import distinct, parts
from vhat.runtime.kernels import Codes, Flags, Integers

MOST_ROWS = 2_000_000_000
_WORTH_TRUSTING = 200_000


@dataclass(frozen=True)
class Rows:
    """Rows of some tables, whose ends among all their rows are `ends`. `kept` is None if all are here."""

    columns: Mapping[str, Column]
    tables: Sequence[Table]
    ends: Integers
    kept: Integers | None = None

    @classmethod
    def load(
        cls, tables: Sequence[Table], names: Sequence[str], labels: Collection[str] = (), numbers: Collection[str] = ()
    ) -> Self:
        """One pass over the tables. Columns that are known to hold `labels` or `numbers` are kept as such."""
        if any(table.expected_rows > _WORTH_TRUSTING for table in tables):
            with suppress(InputError):  # The careful way below names the cause, if there is one.
                tidy = [table.tidy(names, [name for name in numbers if name not in labels]) for table in tables]
                return replace(cls._loaded(tidy, names, labels, numbers), tables=tables)
        return cls._loaded(tables, names, labels, numbers)

    @classmethod
    def _loaded(
        cls, tables: Sequence[Table], names: Sequence[str], labels: Collection[str], numbers: Collection[str]
    ) -> Self:
        schema = common_schema(tables, names)
        expected = sum(table.expected_rows for table in tables)
        columns: dict[str, Column] = {}
        for name, dtype in schema.items():
            if name in labels and dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
                columns[name] = CodedIntegers(expected)
            elif name in labels and (dtype == pl.String or dtype.is_integer()):
                columns[name] = Coded(expected)
            elif name in numbers and name not in labels and (dtype == pl.String or dtype.is_numeric()):
                columns[name] = Parsed(expected)
            else:
                columns[name] = Raw([pl.Series(dtype=dtype)])
        ends, parsed = [0], [name for name, column in columns.items() if isinstance(column, Parsed)]
        for table in tables:
            wanted = [
                column.wanted(table.column(name) if name in parsed else table.column(name).cast(schema[name]))
                for name, column in columns.items()
            ]
            ends.append(ends[-1])
            for batch in table.batches([part for some in wanted for part in some]):
                ends[-1] += len(batch[0])
                if ends[-1] > MOST_ROWS:
                    raise InputError(f"{table.name} takes the log over {MOST_ROWS:,} rows. Read it in parts.")
                found = iter(batch)
                for column, some in zip(columns.values(), wanted, strict=True):
                    column.add(list(islice(found, len(some))))
        return cls(columns, tables, np.array(ends[1:]))

    def __len__(self) -> int:
        return int(self.ends[-1]) if self.kept is None else len(self.kept)

    def __getitem__(self, name: str) -> pl.Series:
        """A column as the file has it."""
        column = self.columns[name]
        if isinstance(column, Raw):
            return column.values.alias(name)
        if isinstance(column, Coded):
            return column.distinct.gather(column.codes).alias(name)
        values = Rows.load(self.tables, [name])[name]
        return values if self.kept is None else values.gather(self.kept)

    def distinct(self, names: Sequence[str], aliases: Sequence[str] | None = None) -> tuple[Codes, pl.DataFrame]:
        """A number for each row, in order of first sight, and the values of these columns that each stands for."""
        named = list(zip(map(self.columns.__getitem__, names), names, aliases or names, strict=True))
        if len(named) == 1 and isinstance(only := named[0][0], Coded):
            return only.codes, only.distinct.alias(named[0][2]).to_frame()
        keys = [
            [pl.Series(alias, c.codes)] if isinstance(c, Coded) else parts(self[name].alias(alias))
            for c, name, alias in named
        ]
        numbers, found = distinct(pl.DataFrame([part for some in keys for part in some]))
        return numbers, found.with_columns(
            c.distinct.gather(found[alias]).alias(alias) for c, _, alias in named if isinstance(c, Coded)
        )

    def only(self, names: Collection[str]) -> Self:
        """The same rows with fewer columns."""
        return replace(self, columns={name: self.columns[name] for name in names})

    def computed(self, wanted: Callable[[Table], pl.Expr], dtype: type) -> NDArray[Any]:
        """An expression's value in each row. It may use any column, since it reads the tables again."""
        batches = [found.to_numpy() for table in self.tables for (found,) in table.batches([wanted(table)])]
        values = np.concatenate([np.zeros(0, dtype), *batches])
        return values if self.kept is None else values[self.kept]

    def files(self) -> tuple[list[str], Integers]:
        """The names of the files that these rows come from, and the row at which each file stops."""
        names, stops = [], []
        for table, first, stop in zip(self.tables, [0, *self.ends], self.ends, strict=False):
            for name, rows in table.files(stop - first):
                names.append(name)
                stops.append(first + rows)
        return names, np.array(stops) if self.kept is None else self.kept.searchsorted(stops)

    def where(self, keep: Flags) -> Self:
        kept = np.flatnonzero(keep) if self.kept is None else self.kept[keep]
        return replace(self, columns={name: column.where(keep) for name, column in self.columns.items()}, kept=kept)

    def without_empty(self) -> Self | None:
        """The same without the rows that are blank in every column, loaded or not; None if there are none."""
        for name in self.columns:
            if isinstance(self.columns[name], Coded):
                found = self.distinct([name])[1]
                if not found.select(all_blank(found.schema).any()).item():
                    return None
        batches = [batch for table in self.tables for batch in table.batches([all_blank(table.frame.collect_schema())])]
        keep = ~np.concatenate([np.zeros(0, bool), *(empty.to_numpy() for (empty,) in batches)])
        keep = keep if self.kept is None else keep[self.kept]
        return None if keep.all() else self.where(keep)

    def positions(self, order: Codes | None) -> Codes | range:
        """Where these rows, in this order, stand among all the rows of the tables."""
        if self.kept is None:
            return range(len(self)) if order is None else order
        return (self.kept if order is None else self.kept[order]).astype(np.uint32)

    def place(self, row: int | np.integer[Any]) -> str:
        """Such as ``plays.csv, row 1204``."""
        position = int(row if self.kept is None else self.kept[row])
        part = int(self.ends.searchsorted(position, "right"))
        return self.tables[part].place(position - int(self.ends[part - 1] if part else 0))

    def refuse(self, bad: Flags, role: str, column: str, problem: str, remedy: str) -> None:
        """Raise an error about the first bad row, if there is one."""
        if bad.any():
            row = int(bad.argmax())
            value = self[column][row]
            blank = not isinstance(value, pl.Series) and (value is None or value != value or not str(value).strip())
            what = (
                f'in column "{column}" is missing'
                if blank
                else f'{str(value).strip()[:80]!r} in column "{column}" {problem}'
            )
            others = f" The same goes for {more:,} more." if (more := int(bad.sum()) - 1) else ""
            raise InputError(f"{self.place(row)}: the {role} {what}.{others} {remedy}")

    def refuser(self, role: str, column: str) -> Callable[[Flags, str, str], None]:
        """`refuse`, for one column."""
        return lambda bad, problem, remedy: self.refuse(bad, role, column, problem, remedy)


def all_blank(schema: pl.Schema) -> pl.Expr:
    def blank(position: int, dtype: pl.DataType) -> pl.Expr:
        cell = pl.nth(position)
        if dtype == pl.String:
            return (cell.str.strip_chars().str.strip_chars("\x1a") == "").fill_null(True)
        return cell.is_null() | cell.is_nan() if dtype.is_float() else cell.is_null()

    return pl.all_horizontal(blank(*each) for each in enumerate(schema.dtypes()))
