"""What a column holds, where no role says so: numbers, dates or text."""

import re
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from vhat.errors import InputError
from vhat.logs.cells import values
from vhat.logs.cells.columns import Raw
from vhat.logs.cells.rows import Rows
from vhat.logs.episodes.unnamed_times import is_filled
from vhat.logs.formats import names
from vhat.logs.formats.table import Table
from vhat.logs.spellings import times
from vhat.logs.spellings.labelling import distinct, stripped
from vhat.logs.spellings.settings import Spelling
from vhat.runtime.kernels import Flags, Floats

_GLANCE = 200
_SECONDS_IN_A_DAY = 86_400


class Contents(NamedTuple):
    """`numbers` has NaN for a blank. Dates are days since 1970, and each distinct text has a whole number."""

    name: str
    kind: Literal["text", "number", "date"]
    numbers: Floats

    @classmethod
    def of(cls, cells: pl.Series, table: Table, spelling: Spelling) -> "Contents":
        """Raises an `InputError` for cells that hold lists, or dates or numbers that read in two ways."""
        if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
            raise InputError(f'The column "{cells.name}" of {table.name} holds {cells.dtype}, not single values.')
        if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
            return cls(cells.name, "number", _finite(cells.cast(pl.Float64).to_numpy()))
        if cells.dtype.is_temporal():
            return cls._of_times(cells, spelling)
        codes, spellings = distinct(cells.cast(pl.String).to_frame())
        text = stripped(spellings.to_series())
        filled, numbers = is_filled(text), np.full(len(text), np.nan)
        found = cls._of_text(text.filter(filled), table, spelling)
        numbers[filled] = found.numbers
        return found._replace(numbers=numbers[codes])

    @classmethod
    def _of_text(cls, text: pl.Series, table: Table, spelling: Spelling) -> "Contents":
        head = text.head(_GLANCE)
        if len(text) and head.str.contains(r"\d").all():
            if times.are_dates(head):
                return cls._of_times(text, spelling)
            if not np.isnan(_numbers(head, table, spelling.decimal or ".")).all() or head.str.contains(",").any():
                numbers = _numbers(text, table, spelling.decimal)
                if not np.isnan(numbers).any():
                    return cls(text.name, "number", _finite(numbers))
            if head.str.contains(r"^\d{4}-\d\d$").all():
                with suppress(InputError):
                    return cls._of_times(text, spelling)
        return cls(text.name, "text", distinct(text.to_frame())[0].astype(float))

    @classmethod
    def _of_times(cls, cells: pl.Series, spelling: Spelling) -> "Contents":
        def refuse(bad: Flags, problem: str, remedy: str) -> None:
            if bad.any():
                raise InputError(f'{cells[int(bad.argmax())]!r} in column "{cells.name}" {problem}. {remedy}')

        found = times.times(cells, spelling.day_first, refuse)
        days = found.ticks.cast(pl.Float64).to_numpy() / (found.per_second * _SECONDS_IN_A_DAY)
        return cls(cells.name, "date" if found.has_dates else "number", days)


def words_in(name: str) -> list[str]:
    """The words of a column's name or of a label, in lower case: ``closedAt`` has "closed" and "at"."""
    return re.findall(r"[^\W\d_]+|\d+", names.folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def _numbers(text: pl.Series, table: Table, decimal: str | None) -> Floats:
    return values.numbers(Rows({text.name: Raw([text])}, [table], np.array([len(text)])), text.name, decimal)


def _finite(numbers: Floats) -> Floats:
    return np.where(np.isfinite(numbers), numbers, np.nan)
