"""One file, sheet or frame, opened but not yet loaded."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from vhat.errors import InputError
from vhat.logs.formats import names, stored_types
from vhat.logs.formats.offset_zones import allowing_offset_zones
from vhat.logs.formats.records import too_many_fields

HEADER_ROWS = 100
"""How far down the header may be."""

_ONE_BATCH = 200_000

SURPLUS = "\0surplus"
"""In a text table, the column after the last one. A value there means that a row has too many fields."""


@dataclass(frozen=True)
class Table:
    """`header` has the user's name for each of the first columns of `frame`.

    `first_row` is the number that the user's own tools show for the first row of data, and
    `expected_rows` is a generous guess, or exact for Parquet.
    """

    name: str
    frame: pl.LazyFrame
    header: Sequence[str]
    first_row: int
    expected_rows: int
    separator: str | None = None
    notes: tuple[str, ...] = ()
    scan: Callable[..., pl.LazyFrame] | None = None
    is_parquet: bool = False
    is_piece: bool = False
    """Whether the log has other rows, which might show its numbers to be written in another way."""
    may_have_surplus: bool = False
    """Whether `SURPLUS` has to be read, since nothing has yet counted the fields of each row."""
    source: str | None = None
    """The folder or the glob that the user gave, if that has several files."""
    decimals: Mapping[str, str] = field(default_factory=dict)
    """The decimal mark that a whole large log shows for some columns of text, which a piece might not."""
    owner: object = None
    """What must stay alive for the table's temporary file to stay."""

    def place(self, row: int) -> str:
        """Such as ``plays.csv, row 1204``."""
        return f"{self.name}, row {row + self.first_row}"

    def tidy(self, used: Sequence[str], numeric: Sequence[str]) -> "Table":
        """The same table, read faster on trust: it fails unless rows fit the header and numbers are plain."""
        if self.scan is None or self.separator != ",":
            return self
        schema = dict(self.frame.collect_schema())
        schema |= {str(names.require(name, self.header, self.name)): pl.Float64() for name in numeric}
        if len({names.require(name, self.header, self.name) for name in used}) < len(self.header):
            return replace(self, frame=self.scan(schema=schema))
        del schema[SURPLUS]  # Polars counts a row's fields itself, if it reads all of them.
        strictly = {"truncate_ragged_lines": False, "missing_columns": "raise", "extra_columns": "raise"}
        return replace(self, frame=self.scan(schema=schema, **strictly), may_have_surplus=False)

    def files(self, rows: int) -> list[tuple[str, int]]:
        """The files that the table's rows come from, each with the row at which it stops."""
        return [(self.name, rows)]

    def column(self, name: str) -> pl.Expr:
        """The column that a name means, under that name and in a plain type."""
        position = names.require(name, self.header, self.name)
        place = f'The column "{name}" of {self.name}'
        return stored_types.plain(pl.nth(position), self._types[position], place).alias(name)

    @cached_property
    def _types(self) -> list[pl.DataType]:
        with allowing_offset_zones():
            return self.frame.collect_schema().dtypes()

    def batches(self, wanted: Sequence[pl.Expr]) -> Iterator[list[pl.Series]]:
        """What is wanted, a batch of rows at a time, from rows that all fit the header."""
        surplus = [pl.col(SURPLUS)] if self.may_have_surplus else []
        query, row = self.frame.select(*(part.alias(str(i)) for i, part in enumerate(wanted)), *surplus), 0
        with explained(self.name):
            for batch in query.collect_batches() if self.expected_rows > _ONE_BATCH else [query.collect()]:
                if (
                    surplus
                    and batch[SURPLUS].count()
                    and len(over := (batch[SURPLUS].str.strip_chars() != "").arg_true())
                ):
                    raise too_many_fields(self.place(row + over[0]), len(self.header), str(self.separator))
                row += batch.height
                yield batch.get_columns()[: len(wanted)]


def common_schema(tables: Sequence[Table], columns: Sequence[str]) -> dict[str, pl.DataType]:
    """For each of these columns, the type that holds its values from all the tables."""
    schemas = {}
    for table in tables:
        with explained(table.name):
            schemas[table.name] = table.frame.select(map(table.column, dict.fromkeys(columns))).collect_schema()
    with explained(tables[0].name):
        return {
            name: stored_types.common_type(name, {file: schema[name] for file, schema in schemas.items()})
            for name in columns
        }


def best_header(candidates: Sequence[Sequence[str]], wanted: Collection[str]) -> int:
    """The first of the rows that hold the most wanted names or, if none holds any, the most cells."""
    scores = [names.header_score(cells, wanted) for cells in candidates]
    if not any(scores):
        scores = [sum(map(bool, cells)) for cells in candidates]
    return scores.index(max(scores))


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Surrounds all reading, and turns the ways in which it can fail into one error."""
    try:
        with allowing_offset_zones():
            yield
    except InputError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:  # Each decompressor and parser has errors of its own.
        cause = str(getattr(error, "strerror", None) or error).strip().split("\n")[0][:200].rstrip(".")
        if isinstance(error, UnicodeError) or "utf-8" in cause.lower():
            remedy = 'Give its encoding, such as encoding="cp1252", or save it as UTF-8.'
        elif "malformed" in cause or "could not parse" in cause:
            remedy = 'Look for a stray quotation mark: inside a quoted value, write it twice ("").'
        else:
            remedy = "Check that the file is whole and readable, and that its name ends in its true format."
        raise InputError(f"Cannot read {name}: {cause}. {remedy}") from None
