"""The `order` of a log's rows and, where that is a clock, the time between them."""

import re
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from vhat.data.time_units import MICROS, USUAL_UNIT
from vhat.errors import InputError
from vhat.logs.cells import values
from vhat.logs.cells.rows import Rows
from vhat.logs.spellings import numeric_times
from vhat.logs.spellings.settings import Refuse, Spelling
from vhat.logs.spellings.times import MICRO, NANO, Times, bounds, fit_nanoseconds, times
from vhat.logs.spellings.zones import utc_offsets
from vhat.runtime.kernels import Flags

_WRITTEN_TIME = r"(?i)\d[:/t_-]\d|\d\.\d+\.\d\d(\d\d)?\b|\p{L}{3}|\d ?[wdhmsqz]|^\s*(\d{8} \d{4}|(19|20)\d{12}[.+])"
_FINE_UNIX_TIME = r"^\d{9,10}\.\d{7,}$"
"""Seconds with more digits than a float holds."""
_UNREADABLE = "is neither a number nor a time", "Fill it in."


@dataclass
class Clock:
    """Each row's `ticks`, of which `per_unit` make one unit of time. `times` is None for plain numbers.

    For plain numbers, `scale` ticks make 1 as it is written. If they are Unix times, `unix_per_second` make a second.
    """

    ticks: NDArray[Any]
    per_unit: float = 1.0
    times: Times | None = None
    unix_per_second: int | None = None
    scale: int = 1
    notes: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, rows: Rows, column: str, unit: str | None, spelling: Spelling, first: str | None = None) -> "Clock":
        """The clock in a column of numbers, dates, times or durations. For `first`, see `Times`."""
        raw, refuse = rows[column], rows.refuser("time", column)
        if raw.dtype in (pl.Categorical, pl.Enum) or raw.dtype.is_decimal():
            raw = raw.cast(pl.String)
        is_written = raw.dtype == pl.String and raw.drop_nulls().head(1).str.contains(_WRITTEN_TIME).any()
        if raw.dtype.is_temporal() or is_written:
            return cls._of_times(rows, column, times(raw, spelling.day_first, refuse, first), unit)

        numbers, scale = _numbers(rows, raw, spelling)
        least, most = bounds(numbers)
        layout = numeric_times.compact_layout(least)
        if layout and layout == numeric_times.compact_layout(most) and numbers.dtype.is_integer():
            dates = numeric_times.compact_dates(numbers, layout)
            if unit or not dates.has_nulls():  # Without a unit, they may be ids that begin like a year.
                refuse(dates.is_null().to_numpy(), "is not a date or a time", "Correct it.")
                return cls._of_times(rows, column, times(dates, None, refuse), unit)
        clock = cls(numbers.to_numpy(), scale=scale)
        if unit:
            numeric_times.refuse_doubtful(numbers, least, most, unit, rows.tables[0].is_piece)
            clock._tell_unit(column, unit, least, most)
        return clock

    @classmethod
    def _of_times(cls, rows: Rows, column: str, found: Times, unit: str | None) -> "Clock":
        if found.ticks.has_nulls():
            rows.refuse(found.ticks.is_null().to_numpy(), "order", column, *_UNREADABLE)
        notes = [f'The dates in "{column}" {found.note}.'] if found.note else []
        return cls(found.ticks.to_numpy(), _ticks_in(unit or USUAL_UNIT, found.per_second), found, notes=notes)

    def _tell_unit(self, column: str, unit: str, least: float, most: float) -> None:
        stamp = numeric_times.unix_unit(least / self.scale)
        if stamp and stamp == numeric_times.unix_unit(most / self.scale):
            self.unix_per_second = numeric_times.UNIX_UNITS[stamp] * self.scale
            self.per_unit = _ticks_in(unit, self.unix_per_second)
            self.notes.append(f'The numbers in "{column}" were taken as Unix times in {stamp}.')
        else:
            self.per_unit = self.scale
            self.notes.append(f'The numbers in "{column}" were taken as {unit}.')

    @property
    def has_dates(self) -> bool:
        """Whether the ticks count from 1970."""
        return self.times.has_dates if self.times else self.unix_per_second is not None

    @property
    def per_second(self) -> int:
        """The ticks in a second or, for plain numbers that are no Unix times, in 1."""
        return self.times.per_second if self.times else self.unix_per_second or self.scale

    def exact(self, ticks: float) -> Fraction:
        """A time in a form that does not depend on how fine the ticks are, which may differ from piece to piece."""
        return Fraction(ticks) / self.per_second

    def ticks_at(self, exact: Fraction) -> float:
        """The reverse of `exact`."""
        ticks = exact * self.per_second
        return int(ticks) if self.ticks.dtype.kind == "i" and ticks.denominator == 1 else float(ticks)

    def written(self, ticks: float) -> str:
        """A time as a note shows it."""
        seconds = self.exact(ticks)
        if self.has_dates:
            text = str(np.datetime64(int(seconds // 1), "s")).replace("T", " ").removesuffix(" 00:00:00")
            return f"{text} UTC" if self.times is None or self.times.zone else text
        return str(timedelta(seconds=float(seconds))) if self.times else f"{float(seconds):.15g}"

    def with_time_of_day(self, other: "Clock") -> "Clock | None":
        """If this clock has whole dates and the other only times of day, their sum."""
        dates, hours = self.times, other.times
        if dates is None or hours is None or not dates.has_dates or hours.has_dates:
            return None
        day, in_a_day = 86_400 * dates.per_second, other.ticks * (dates.per_second / hours.per_second)
        if (self.ticks % day).any() or not 0 <= in_a_day.min() <= in_a_day.max() < day:
            return None
        return replace(self, ticks=self.ticks + in_a_day.round().astype(np.int64))

    def moment(self, as_of: Any, day_first: bool | None) -> float:
        """`as_of`, in ticks. Without a time zone, it is in that of the log's latest time."""

        def refuse(bad: Flags, problem: str, remedy: str) -> None:
            if bad.any():
                raise InputError(f"as_of ({as_of}) {problem}. {remedy}")

        text = as_of.isoformat() if isinstance(as_of, date) else str(as_of)
        if self.times is None and re.fullmatch(r"-?(\d+\.?\d*|\.\d+)(e[+-]?\d\d?)?", text):
            ticks = Fraction(text) * self.scale
        elif self.times is not None:
            ticks = _ticks_of(text, self.times, day_first, refuse)
        elif self.unix_per_second:
            ticks = _ticks_of(text, Times(pl.Series(), self.unix_per_second, zone="utc"), day_first, refuse)
        else:
            raise InputError(f"as_of is {as_of!r}, but the log is ordered by plain numbers. Give a number.")
        if self.ticks.dtype.kind != "i" or ticks.denominator != 1:
            return float(ticks)
        wait = ticks - int(self.ticks.min() if len(self.ticks) else 0)
        refuse(np.array(max(abs(ticks), wait) >= 2**63), "is too far from the log's times", "Give a nearer one.")
        return int(ticks)

    def moments(self, rows: Rows, column: str, spelling: Spelling) -> NDArray[Any]:
        """A column of `as_of` that has no blanks, in ticks. Times without a zone are in that of the log."""
        if self.times is None and not self.has_dates:
            are_numbers = not rows[column].dtype.is_temporal()
            numbers = values.numbers(rows, column, spelling.decimal) if are_numbers else np.full(len(rows), np.nan)
            remedy = "The log is ordered by plain numbers, so give one of those."
            rows.refuse(~np.isfinite(numbers), "as_of", column, "is not a number", remedy)
            return numbers * self.scale
        own = Clock.read(rows, column, USUAL_UNIT, spelling, self.times.first if self.times else None)
        refuse, everywhere = rows.refuser("as_of", column), np.ones(len(rows), bool)
        is_alike = own.has_dates == self.has_dates and (own.has_dates or own.times is not None)
        refuse(everywhere & (not is_alike), "is not the same kind of time as those in order", "Write it like them.")
        zone, own_zone = (clock.times.zone if clock.times else "utc" for clock in (self, own))
        if own.times and own_zone and not zone:
            refuse(everywhere, "has a time zone, and the log's times have none", "Leave it out.")
        ticks = own.ticks
        if zone and not own_zone:
            zones = pl.repeat(zone, len(rows), eager=True)
            ticks = ticks - own.per_second * utc_offsets(ticks // own.per_second, zones, everywhere, refuse)
        finer, rest = divmod(self.per_second, own.per_second)
        return ticks * (self.per_second / own.per_second if rest else finer)


def _ticks_in(unit: str, per_second: int) -> float:
    return MICROS[unit] / MICRO * per_second


def _ticks_of(text: str, log: Times, day_first: bool | None, refuse: Refuse) -> Fraction:
    """One written time, on the clock of a log."""
    given = times(pl.Series([text]), day_first, refuse, log.first)
    refuse(given.ticks.is_null().to_numpy(), "is blank", "Leave it out, or give a time.")
    problem = "has no date, and the log's times do" if log.has_dates else "has a date, and the log's times have none"
    refuse(np.array(given.has_dates != log.has_dates), problem, "Write it like them.")
    refuse(
        np.array(bool(given.zone and not log.zone)), "has a time zone, and the log's times have none", "Leave it out."
    )
    seconds = Fraction(given.ticks[0], given.per_second)
    if log.zone and not given.zone:
        seconds -= int(utc_offsets(np.array([int(seconds)]), pl.Series([log.zone]), np.array([True]), refuse)[0])
    return seconds * log.per_second


def _numbers(rows: Rows, raw: pl.Series, spelling: Spelling) -> tuple[pl.Series, int]:
    """A column as ticks, and how many ticks make 1. They are integers where floats could merge two of them."""
    if (whole := _integers(raw)) is not None:
        return whole, 1
    numbers = values.numbers(rows, raw.name, spelling.decimal)
    rows.refuse(~np.isfinite(numbers), "order", raw.name, *_UNREADABLE)
    found = pl.Series(raw.name, numbers)
    if raw.dtype == pl.String and raw.head(100).str.contains(_FINE_UNIX_TIME).any() and fit_nanoseconds(*bounds(found)):
        exact = raw.cast(pl.Decimal(38, 9), strict=False).to_physical().cast(pl.Int64)
        if not exact.has_nulls():
            return exact, NANO
    whole = _integers(found)
    return found if whole is None else whole, 1


def _integers(raw: pl.Series) -> pl.Series | None:
    """None unless every value is a whole number."""
    if raw.dtype != pl.String and not raw.dtype.is_numeric():
        return None
    for some in (raw.head(9), raw):
        whole = some.cast(pl.Int64, strict=False)
        if whole.has_nulls() and some.dtype == pl.String:
            whole = some.str.strip_chars().cast(pl.Int64, strict=False)
        if whole.has_nulls() or (some.dtype.is_float() and not (whole == some).all()):
            return None
    return whole
