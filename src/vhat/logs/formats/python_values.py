"""A column of Python values, which need not all be of one type, as a Polars series."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from vhat.logs.formats.stored_types import unreadable

EXACT = "\N{MEDIUM MATHEMATICAL SPACE}"
"""In a column of text, this follows a fraction that was stored as a number, so its point is a decimal point.

It is a kind of space, and so labels drop it as they drop any other.
"""

CONVERSION_ERRORS = (
    ImportError,
    NotImplementedError,
    OverflowError,
    TypeError,
    ValueError,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)
"""The ways in which Polars and PyArrow say that they cannot hold some values."""

_NUMBERS = (int, float, Decimal, np.integer, np.floating, np.bool_)
_NESTED = (list, tuple, dict, np.ndarray)
_NATIVE = (*_NUMBERS, str, bytes)


def from_cells(cells: Sequence[Any]) -> pl.Series:
    """Values of several types become text, unless all are numbers."""
    kinds = set(map(type, cells)) - {type(None)}
    with suppress(*CONVERSION_ERRORS):
        if _all_are(kinds, _NESTED):
            return _nested(cells)
        if len(kinds) == 1 and (_all_are(kinds, _NATIVE) or _are_plain_times(cells, kinds)):
            return pl.Series(cells)
        if _all_are(kinds, (int, np.integer)):
            return pl.Series([None if cell is None else int(cell) for cell in cells])
        if _all_are(kinds, _NUMBERS):
            return pl.Series([None if cell is None else float(cell) for cell in cells])
    if mute := [kind for kind in kinds if not _has_text(kind)]:
        return unreadable(len(cells), f"Python objects of the type {mute[0].__name__}")
    return pl.Series([as_text(cell) for cell in cells], dtype=pl.String)


def as_text(cell: Any) -> str | None:
    """One value of a mixed column, in a spelling that reads back the same."""
    if isinstance(cell, float | Decimal | np.floating):
        if cell != cell:
            return None
        return str(int(cell)) if float(cell).is_integer() else f"{cell}{EXACT}"
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return None
    return str(cell)


def _has_text(kind: type) -> bool:
    """Whether values of a type can be written down. Those of other objects would be addresses in memory."""
    return issubclass(kind, _NUMBERS + _NESTED) or any("__str__" in vars(parent) for parent in kind.__mro__[:-1])


def _all_are(kinds: Collection[type], wanted: tuple[type, ...]) -> bool:
    return all(issubclass(kind, wanted) for kind in kinds)


def _are_plain_times(cells: Sequence[Any], kinds: set[type]) -> bool:
    """Polars would drop the nanoseconds of a subclass, and give every datetime the zone of the first."""
    if kinds == {datetime}:
        return len({cell.tzinfo for cell in cells if cell is not None}) == 1
    return kinds <= {date, time, timedelta}


def _has_fractions(lists: Sequence[Any]) -> bool:
    parts = chain.from_iterable(cell for cell in lists if cell is not None)
    return any(issubclass(kind, float | np.floating) for kind in set(map(type, parts)))


def _nested(cells: Sequence[Any]) -> pl.Series:
    """Lists or records. A list of one value in every row stands for that value."""
    values = pl.Series(cells, strict=False)
    if isinstance(values.dtype, pl.List) and values.dtype.inner.is_integer() and _has_fractions(cells):
        values = pl.Series(cells, dtype=pl.List(pl.Float64))  # Polars goes by the first list, and cuts them off.
    if values.dtype == pl.Object:
        return unreadable(len(cells), "lists of unlike values")
    if values.dtype == pl.List and (values.list.len() == 1).all():
        return values.list.first()
    return values
