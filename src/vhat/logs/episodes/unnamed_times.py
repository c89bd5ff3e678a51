"""Time columns that `order` does not name. If one runs backwards within episodes, the rows may be out of order."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from vhat.errors import InputError
from vhat.logs.cells.clock import Clock
from vhat.logs.cells.rows import Rows
from vhat.logs.episodes.findings import Trend
from vhat.logs.episodes.roles import Roles
from vhat.logs.episodes.runs import Runs
from vhat.logs.formats import names
from vhat.logs.formats.table import Table, common_schema, explained
from vhat.logs.spellings import times
from vhat.logs.spellings.labelling import MISSING_WORDS, stripped
from vhat.logs.spellings.settings import Spelling
from vhat.runtime.kernels import Flags

_LONGEST_BLANK = max(map(len, MISSING_WORDS))
_GLANCE = 100
"""The rows by which a column is known to hold times."""
_NAME_OF_A_TIME = re.compile(r"timestamp|(^|_)(time|datetime|date|ts)(_?(ms|us|ns|utc))?$|_at$")
_EARLIEST = 19_000_101
"""A smaller number is neither a date such as 20160214 nor a likely Unix time."""


def columns(tables: Sequence[Table], roles: Roles) -> list[str]:
    """The columns with no role that hold dates in every table."""
    table, taken = tables[0], {names.folded(name) for some in roles.columns.values() for name in some}
    headers = [list(map(names.folded, each.header)) for each in tables]
    free = [name for name in table.header if name and names.folded(name) not in taken]
    free = [name for name in free if all(header.count(names.folded(name)) == 1 for header in headers)]
    possible = [name for name in free if _may_hold_times(tables, name)]
    if not possible:
        return []
    with explained(table.name):
        head = table.frame.select(map(table.column, possible)).head(_GLANCE).collect()
    return [column.name for column in head if _holds_times(column)]


def ticks(rows: Rows, name: str, spelling: Spelling) -> list[pl.Series]:
    """The column as numbers that rise with time: twice if its dates read in two ways, and not at all if in none."""
    filled = is_filled(rows[name])
    own = replace(rows, columns={name: rows.columns[name]})
    own = own if filled.all() else own.where(filled)

    def reading(day_first: bool | None) -> list[pl.Series]:
        try:
            found = pl.Series(Clock.read(own, name, None, replace(spelling, day_first=day_first)).ticks)
        except InputError:
            return []
        return [
            found if filled.all() else found.gather(filled.cumsum() * filled - filled).set(pl.Series(~filled), None)
        ]

    return (reading(spelling.day_first) or reading(True) + reading(False)) if len(own) else []


def trend(episodes: Runs, readings: Sequence[pl.Series]) -> Trend:
    """How the time moves within episodes, under the reading in which it falls least."""
    return min(map(episodes.trend, readings), key=lambda each: each.falls, default=Trend())


def question(table: Table, name: str, has_duration: bool) -> InputError:
    """The error for a log whose time runs backwards."""
    sort = "Sort the rows by it, or give" if has_duration else f'Give order="{name}" to sort by it, or'
    return InputError(
        f'The column "{name}" of {table.name} holds times that run backwards within episodes, so the rows may be out '
        f'of order. {sort} order="file" to take the rows as they stand.'
    )


def is_filled(column: pl.Series) -> Flags:
    """Which rows of a column of times or numbers are not blank."""
    if column.dtype == pl.String and (column.str.len_bytes() > _LONGEST_BLANK).all():
        return column.is_not_null().to_numpy()
    tidy = stripped(column)
    return (~tidy.is_in(MISSING_WORDS) if tidy.dtype == pl.String else tidy.is_not_null()).fill_null(False).to_numpy()


def _may_hold_times(tables: Sequence[Table], name: str) -> bool:
    try:
        dtype = common_schema(tables, [name])[name]
    except InputError:  # An unused column never stops a read.
        return False
    return dtype in (pl.Date, pl.Datetime, pl.String) or (dtype.is_numeric() and _has_name_of_a_time(name))


def _has_name_of_a_time(name: str) -> bool:
    return bool(_NAME_OF_A_TIME.search(names.folded(name)))


def _holds_times(head: pl.Series) -> bool:
    if head.dtype.is_temporal():
        return True
    head = head.filter(is_filled(head))
    numbers = head.cast(pl.Float64, strict=False)
    if head.is_empty() or not numbers.has_nulls():
        return not head.is_empty() and _has_name_of_a_time(head.name) and bool((numbers >= _EARLIEST).all())
    return bool(head.head(1).str.contains(r"\d.*\d").all()) and times.are_dates(head)
