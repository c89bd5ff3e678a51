"""Lengths of time written as text: ``2 days 03:00:00``, ``123:45:00``, ``1h 30m`` or ``P2DT3H``."""

import polars as pl

_AMOUNT = r"[0-9]{1,12}(?:\.[0-9]+)?"
_DURATION = (
    r"^(?<minus>-)?p?"
    rf"(?:(?<weeks>{_AMOUNT})\s*w(?:eeks?)?[\s,]*)?"
    rf"(?:(?<days>{_AMOUNT})\s*d(?:ays?)?[\s,]*)?t?"
    rf"(?:(?<hours>{_AMOUNT})\s*h(?:ours?|rs?)?[\s,]*)?"
    rf"(?:(?<minutes>{_AMOUNT})\s*m(?:inutes?|ins?)?[\s,]*)?"
    rf"(?:(?<seconds>{_AMOUNT})\s*s(?:econds?|ecs?)?\s*)?"
    rf"(?:(?<milliseconds>{_AMOUNT})\s*(?:ms|milliseconds?))?"
    r"(?:\+?(?<hour>[0-9]{1,9}):(?<minute>[0-5][0-9])(?::(?<second>[0-5][0-9])(?:[.,](?<fraction>[0-9]+))?)?)?$"
)
_SECONDS = {"weeks": 604_800, "days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1, "milliseconds": 1e-3}
_CLOCK_SECONDS = {"hour": 3600, "minute": 60, "second": 1}
LONGEST = 4e12
"""In seconds. A longer time would overflow when counted in microseconds."""


def read_durations(text: pl.Series) -> pl.DataFrame:
    """The whole `seconds` and the further `nanos` of each lower-case text, with null seconds for no duration."""
    is_duration = text.str.contains(r"\d") & ~text.str.contains(r"^-?p[^t]*m")  # P1M is a month, of no set length.
    parts = text.set(~is_duration, None).str.extract_groups(_DURATION).struct.unnest()

    # Python and pandas write an hour before zero as "-1 days +23:00:00", where only the days are negative.
    sign = pl.when(pl.col("minus").is_null()).then(1).otherwise(-1)
    clock_sign = pl.when(pl.col("days").is_null()).then(sign).otherwise(1)
    total = sign * _sum(_SECONDS) + clock_sign * _sum(_CLOCK_SECONDS)
    is_read = pl.any_horizontal(pl.all().is_not_null()) & (total.abs() < LONGEST)
    return parts.select(
        seconds=pl.when(is_read).then(total.floor()).cast(pl.Int64),
        nanos=((total - total.floor()) * 1e9).round().cast(pl.Int64) + clock_sign * nanos(pl.col("fraction")),
    )


def nanos(fraction: pl.Expr) -> pl.Expr:
    """The digits after a second's decimal mark, as nanoseconds."""
    return fraction.str.head(9).str.pad_end(9, "0").cast(pl.Int64).fill_null(0)


def _sum(seconds_in: dict[str, float] | dict[str, int]) -> pl.Expr:
    return pl.sum_horizontal(pl.col(unit).cast(pl.Float64) * seconds for unit, seconds in seconds_in.items())
