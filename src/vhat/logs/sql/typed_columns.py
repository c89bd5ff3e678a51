"""A column as SQL sees it: text becomes what it spells, so that 9 is below 10, and 9/2/2016 before 1/3/2016."""

import numpy as np
import polars as pl

from vhat.logs.cells import values
from vhat.logs.cells.columns import Parsed, Raw
from vhat.logs.cells.rows import Rows
from vhat.logs.spellings import times
from vhat.logs.spellings.labelling import MISSING_WORDS, labelled, typed
from vhat.logs.spellings.settings import Spelling
from vhat.runtime.kernels import Codes


def typed_column(rows: Rows, name: str, spelling: Spelling) -> tuple[pl.Series, pl.Series | None]:
    """The column, with null for every kind of blank. Times with zones are local, and come a second time in UTC."""
    held = rows.columns[name]
    if isinstance(held, Raw) and held.values.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return _from_values(rows[name])
    if isinstance(held, Parsed) and held.plain:
        return _from_values(pl.Series(name, values.numbers(rows, name, spelling.decimal)))
    codes, labels = labelled(*rows.distinct([name]), in_order=False, as_text=[name])
    distinct = labels.to_series()
    if distinct.dtype == pl.String:
        filled = distinct.set(distinct.is_in(MISSING_WORDS), None)
        if (found := _from_text(rows, filled, codes, spelling)) is not None:
            return found
    return _from_values(_for_each_row(distinct, codes))


def _from_values(column: pl.Series) -> tuple[pl.Series, pl.Series | None]:
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        return column.dt.replace_time_zone(None), column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if column.dtype.is_integer() and column.dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
        return column.cast(pl.Int64), None
    if column.null_count() == len(column):  # Blanks alone have no type, and so suit any use.
        return pl.repeat(None, len(column), eager=True).alias(column.name), None
    return column.fill_nan(None) if column.dtype.is_float() else column, None


def _from_text(
    rows: Rows, distinct: pl.Series, codes: Codes, spelling: Spelling
) -> tuple[pl.Series, pl.Series | None] | None:
    """The column if its distinct values are all dates, numbers, or true and false. None if they are words."""
    name, filled = distinct.name, distinct.drop_nulls()
    if filled.is_empty():
        return None
    if times.are_dates(filled):
        text, refuse = _for_each_row(distinct, codes), rows.refuser("time", name)
        local = times.as_datetimes(text, spelling.day_first, refuse)
        return local, times.as_instants(text, spelling.day_first, refuse)
    plainly_typed = typed(distinct)
    point_is_plain = values.point_is_plain(rows, spelling.decimal) and not rows.tables[0].is_piece
    if plainly_typed.dtype != pl.String and (point_is_plain or not filled.str.contains(".", literal=True).any()):
        return _for_each_row(plainly_typed, codes), None
    if filled.str.contains(r"\d").all() and not filled.str.contains(r"^0\d").any():
        numbers = values.numbers(rows, name, spelling.decimal)
        is_filled = _for_each_row(distinct.is_not_null(), codes).fill_null(False).to_numpy()
        if not np.isnan(numbers[is_filled]).any():
            return pl.Series(name, numbers).fill_nan(None), None
    return None


def _for_each_row(distinct: pl.Series, codes: Codes) -> pl.Series:
    return distinct.extend_constant(None, 1).gather(np.minimum(codes, len(distinct)))
