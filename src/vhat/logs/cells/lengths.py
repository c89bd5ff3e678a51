"""A column that says how long each step lasted: plain numbers, text such as ``1h 30m``, or a duration type."""

import polars as pl

from vhat.data.time_units import MICROS, USUAL_UNIT
from vhat.errors import InputError
from vhat.logs.cells import values
from vhat.logs.cells.columns import Parsed
from vhat.logs.cells.rows import Rows
from vhat.logs.spellings.durations import read_durations
from vhat.logs.spellings.settings import Spelling
from vhat.logs.spellings.times import MICRO, times
from vhat.runtime.kernels import Floats

_GLANCE = 100


def lengths_of_time(rows: Rows, column: str, unit: str | None, spelling: Spelling) -> Floats:
    """In the unit, with NaN for a blank. Plain numbers need the unit to be named."""
    held = rows.columns[column]
    if not (isinstance(held, Parsed) and held.plain) and _has_units(raw := rows[column]):
        found = times(raw, spelling.day_first, rows.refuser("duration", column))
        if found.has_dates:
            raise InputError(f'duration names "{column}", which holds dates. Give it as order instead.')
        return found.ticks.cast(pl.Float64).to_numpy() / (MICROS[unit or USUAL_UNIT] / MICRO * found.per_second)
    if unit is None:
        raise InputError(
            f'The durations in "{column}" are plain numbers. Name their unit, as in time_unit="days", or as in '
            'elapsed="days" if the time itself is the reward.'
        )
    return values.numbers(rows, column, spelling.decimal)


def _has_units(raw: pl.Series) -> bool:
    if raw.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return raw.dtype.is_temporal()
    head = raw.drop_nulls().head(_GLANCE).cast(pl.String).str.strip_chars().str.to_lowercase()
    are_dates = head.str.contains(r"^\d{1,4}[-/.]\d\d?[-/.]\d\d").all() and not head.is_empty()
    return bool(are_dates or read_durations(head)["seconds"].count())
