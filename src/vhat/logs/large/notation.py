"""How a large log writes its numbers and dates, where those are text.

One piece may have only numbers such as 1.200, or only dates such as 01/02/2016. So the log is read until some value
shows the decimal mark, or whether the day comes first. The first rows nearly always do.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from vhat.errors import InputError
from vhat.logs.cells import values
from vhat.logs.cells.columns import Raw
from vhat.logs.cells.rows import Rows
from vhat.logs.episodes.fields import SAVED_NUMBERS
from vhat.logs.episodes.reading import Reading
from vhat.logs.formats.table import Table, common_schema
from vhat.logs.large.pieces import blocks, collected, sliced
from vhat.logs.spellings import times
from vhat.logs.spellings.labelling import stripped
from vhat.logs.sql import conditions
from vhat.runtime.kernels import Floats

_TEXT = pl.String, pl.Categorical, pl.Enum
_GLANCE = 10_000
_DOUBTFUL_DATE = r"(?:^|\s)(\d\d?[ ./-]+\d\d?[ ./-]+\d{2,4})"
_DOUBTFUL_NUMBER = "1,000"
_LONGEST_BARE = 4
"""Numbers with no mark matter only if they are short: beside 950, the comma of 1,200 is for thousands."""


def with_notation(tables: Sequence[Table], reading: Reading) -> tuple[list[Table], Reading]:
    """The tables with their `decimals`, and the reading with its `day_first`, as far as the log shows them."""
    roles, spelling = reading.settings.roles, reading.settings.spelling
    columns = roles.of("reward", "rate", "duration", "propensity", "outcome", "order", "as_of", *SAVED_NUMBERS)
    columns += [name for condition in roles.conditions.values() for name in conditions.columns(condition)]
    texts = [name for name, dtype in common_schema(tables, columns).items() if dtype in _TEXT]
    heads = {name: stripped(next(_stretches(tables, name))).drop_nulls() for name in texts}
    dates = [name for name, head in heads.items() if len(head) and times.are_dates(head)]

    marks = {} if spelling.decimal else {name: _decimal_mark(tables, name) for name in texts if name not in dates}
    decimals = {name: mark for name, mark in marks.items() if mark}
    if spelling.day_first is None:
        doubtful = [name for name in dates if heads[name].str.contains(_DOUBTFUL_DATE).any()]
        shown = {_is_day_first(tables, name) for name in doubtful}
        spelling = replace(spelling, day_first=shown.pop() if len(shown) == 1 else None)
    informed = replace(reading, settings=replace(reading.settings, spelling=spelling))
    return [replace(table, decimals=decimals) for table in tables], informed


def _stretches(tables: Sequence[Table], column: str) -> Iterator[pl.Series]:
    """A column's first rows, and then all its rows, a block at a time."""
    for some in (sliced(tables, 0, _GLANCE), *blocks(tables)):
        yield collected(some, {column: pl.String()}).to_series()


def _decimal_mark(tables: Sequence[Table], column: str) -> str | None:
    """None if even the whole column leaves it in doubt."""

    def read(text: pl.Series, mark: str | None) -> Floats:
        return values.numbers(Rows({column: Raw([text])}, tables[:1], np.array([len(text)])), column, mark)

    seen = pl.Series(column, [], pl.String)
    for text in _stretches(tables, column):
        telling = text.filter(text.str.contains_any([".", ","]) | (text.str.len_bytes() <= _LONGEST_BARE)).unique()
        # With a number in doubt among them, each mark is held to strictly.
        point, comma = (read(telling.clone().append(pl.Series([_DOUBTFUL_NUMBER])), mark)[:-1] for mark in ".,")
        if surplus := int(np.isnan(point).sum() - np.isnan(comma).sum()):
            return "," if surplus > 0 else "."
        seen = seen.append(telling.filter(~np.isnan(point))).unique()
    with suppress(InputError):
        return "." if np.array_equal(read(seen, None), read(seen, "."), equal_nan=True) else ","
    return None


def _is_day_first(tables: Sequence[Table], column: str) -> bool | None:
    """None if no date shows it, or if the dates are read by custom, on which the pieces then remark."""
    seen = pl.Series(column, [], pl.String)
    for text in _stretches(tables, column):
        seen = seen.append(text.str.extract(_DOUBTFUL_DATE).drop_nulls().unique()).unique()
        with suppress(InputError):
            rows = Rows({column: Raw([seen])}, tables[:1], np.array([len(seen)]))
            found = times.times(seen, None, rows.refuser("time", column))
            if found.note:
                return None
            if found.first:
                return found.first == "day"
    return None
