"""A column of dates, times or durations, typed or written as text, as whole ticks that sort and subtract exactly."""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from vhat.errors import InputError
from vhat.logs.spellings.dates import UNREADABLE, is_date, read_dates
from vhat.logs.spellings.durations import LONGEST, nanos, read_durations
from vhat.logs.spellings.labelling import MISSING_WORDS, distinct
from vhat.logs.spellings.settings import Refuse
from vhat.logs.spellings.zones import utc_offsets
from vhat.runtime.kernels import Codes, Flags, Integers

MICRO, NANO = 10**6, 10**9
_CLOCK = (
    r"^(?<date>.*?)[\st,_]*(?:at )?(?:(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})"
    r"(?::(?<second>[0-9]{2})(?:[.,](?<fraction>[0-9]+))?)?\s*(?:(?<half>[ap])\.?m\b\.?)?\s*(?<zone>.*))?$"
)
_REWRITINGS = {
    r"^(\d{8})[t _-]?(\d\d)(\d\d)(\d\d)(\d{3})$": "${1} ${2}:${3}:${4}.${5}",  # 20260308235000123
    r"^(\d{8})[t _-]?(\d\d)(\d\d)(\d\d)(\D.*)?$": "${1} ${2}:${3}:${4}${5}",  # 20260308T235000Z
    r"^(\d{8})[t _-]?(\d\d)(\d\d)(\D.*)?$": "${1} ${2}:${3}${4}",  # 202603082350
    r"^(\D+\d\d?) (\d\d:\d\d.*) (\d{4})$": "${1} ${3} ${2}",  # Sun Mar 8 23:50:00 CET 2026
}
"""Other layouts, and how to turn each into a date followed by a time with colons."""
_BLANKS = ["", *(word.lower() for word in MISSING_WORDS)]
_MOST_SECONDS_IN_NANOS = (2**63 - 1) // NANO - 86_400
_SECONDS_IN = {"d": 86_400, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_YEAR_1000 = -30_610_224_000 * MICRO


@dataclass(frozen=True)
class Times:
    """Whole `ticks` since 1970, or since zero for durations and times of day, with null for a blank.

    A tick is a microsecond, or a nanosecond if the values are that fine and lie within the years 1678 to 2262.
    If the values have time zones, the ticks are in UTC, and `zone` is that of the latest value.
    `first` is the part with which written dates begin, and `note` says how they were read if that was in doubt.
    """

    ticks: pl.Series
    per_second: int = MICRO
    has_dates: bool = True
    zone: str | None = None
    first: str | None = None
    note: str | None = None


def times(values: pl.Series, day_first: bool | None, refuse: Refuse, first: str | None = None) -> Times:
    """A column of times, whether typed or text. Written dates begin with the part named `first`, if they can."""
    if values.dtype.is_temporal():
        return _typed(values)
    text = values.cast(pl.String)
    return _iso(text) or _written(text, day_first, first, refuse, in_utc=True)


def as_datetimes(text: pl.Series, day_first: bool | None, refuse: Refuse) -> pl.Series:
    """Each row's wall-clock time as it is written, without its time zone."""
    text = text.cast(pl.String)
    return _as_series(text.name, _iso(text) or _written(text, day_first, None, refuse, in_utc=False))


def as_instants(text: pl.Series, day_first: bool | None, refuse: Refuse) -> pl.Series | None:
    """Each row's time in UTC, as datetimes without a zone. None if the text has no time zones."""
    found = times(text, day_first, refuse)
    return None if found.zone is None else _as_series(text.name, found)


def are_dates(text: pl.Series) -> bool:
    """Whether the first of some distinct values is a date, and could not be a plain number."""
    first = _tidied(text.head(1))
    if first.str.contains(r"^\d*\.?\d*$").all():
        return False
    return is_date(_clock_parts(first)["date"][0] or "")


def fit_nanoseconds(least: float, most: float) -> bool:
    """Whether times between these seconds, and the differences between them, can be counted in nanoseconds."""
    return max(-least, most, most - least) < _MOST_SECONDS_IN_NANOS


def _as_series(name: str, found: Times) -> pl.Series:
    return found.ticks.cast(pl.Datetime("ns" if found.per_second == NANO else "us")).alias(name)


def _typed(values: pl.Series) -> Times:
    dtype = values.dtype
    has_dates = dtype not in (pl.Time, pl.Duration)
    unit = "d" if dtype == pl.Date else getattr(dtype, "time_unit", "ns")
    least, most = (bound * _SECONDS_IN[unit] for bound in bounds(values.to_physical()))
    if max(-least, most) > LONGEST:
        raise InputError(
            f'The column "{values.name}" has a time that is infinite, or after the year 100000. Correct it.'
        )
    zone = dtype.time_zone.lower() if isinstance(dtype, pl.Datetime) and dtype.time_zone else None
    if unit == "ns" and fit_nanoseconds(least, most):
        return Times(values.to_physical(), NANO, has_dates, zone)
    return Times(values.dt.epoch("us") if has_dates else values.dt.total_microseconds(), MICRO, has_dates, zone)


def bounds(numbers: pl.Series) -> tuple[float, float]:
    """The least and the greatest number, or zeros if there are none."""
    least, most = pl.Series([numbers.min(), numbers.max()], dtype=numbers.dtype).fill_null(0)
    return least, most


def _iso(text: pl.Series) -> Times | None:
    """The fast way, for a column that is all in one ISO form."""
    form = re.fullmatch(r"\d{4}-\d\d-\d\d([ T])\d\d:\d\d:\d\d(\.\d+)?(Z?)", text.head(1).str.join().item())
    if not form:
        return None
    layout = f"%Y-%m-%d{form[1]}%H:%M:%S{'%.f' if form[2] else ''}{form[3]}"
    ticks = _parsed(text, layout, MICRO)
    least, most = bounds(ticks)
    if ticks.has_nulls() or least < _YEAR_1000:  # The parser takes a year of two digits at its word.
        return None
    zone = "utc" if form[3] else None
    longest_in_micros = len("2016-02-13 08:00:00.000000") + len(form[3])
    if form[2] and (text.str.len_bytes() > longest_in_micros).any() and fit_nanoseconds(least / MICRO, most / MICRO):
        return Times(_parsed(text, layout, NANO), NANO, zone=zone)
    return Times(ticks, zone=zone)


def _parsed(text: pl.Series, layout: str, per_second: int) -> pl.Series:
    parse = pl.first().str.to_datetime(
        layout, time_unit="ns" if per_second == NANO else "us", strict=False, cache=False
    )
    return text.to_frame().select(parse.to_physical()).to_series()


def _written(text: pl.Series, day_first: bool | None, first: str | None, refuse: Refuse, in_utc: bool) -> Times:
    """Times in any spelling. Each distinct text is read once."""
    codes, spellings = distinct(text.to_frame())
    tidy = _tidied(spellings.to_series())
    refuse = _for_distinct(refuse, codes)
    example = tidy.drop_nulls().head(1)
    if read_durations(example)["seconds"].count() and (found := _durations(tidy)):
        return replace(found, ticks=found.ticks.gather(codes))
    found = _moments(tidy, day_first, first, refuse, in_utc)
    return replace(found, ticks=found.ticks.gather(codes))


def _durations(text: pl.Series) -> Times | None:
    """None unless every text is a duration."""
    lengths = read_durations(text)
    if lengths["seconds"].null_count() > text.null_count():
        return None
    ticks, per_second = _ticks(lengths["seconds"], lengths["nanos"])
    return Times(ticks, per_second, has_dates=False)


def _moments(text: pl.Series, day_first: bool | None, first: str | None, refuse: Refuse, in_utc: bool) -> Times:
    """Dates, times of day, or both."""
    parts, filled = _clock_parts(text), text.is_not_null().to_numpy()
    date_codes, written_dates = distinct(parts.select(pl.col("date").fill_null("")))
    dates = written_dates.to_series().to_list()
    if not filled.any():
        return Times(text.cast(pl.Int64))
    wall, fits = _time_of_day(parts)
    days, first, note = read_dates(dates, day_first, first, _for_distinct(refuse, date_codes))
    has_dates = any(dates)
    refuse(filled & ~(fits & (np.isfinite(days)[date_codes] == has_dates)), *UNREADABLE)
    seconds = wall + 86_400 * np.nan_to_num(days).astype(np.int64)[date_codes]

    zones, zone = parts["zone"].fill_null(""), None
    if in_utc and (zones != "").any():
        seconds = seconds - utc_offsets(seconds, zones, filled, refuse)
        zone = zones.filter(filled)[int(seconds[filled].argmax())]
    fraction = parts.select(nanos(pl.col("fraction"))).to_series()
    ticks, per_second = _ticks(pl.Series(seconds).set(text.is_null(), None), fraction)
    return Times(ticks, per_second, has_dates, zone, first, note)


def _time_of_day(parts: pl.DataFrame) -> tuple[Integers, Flags]:
    """The whole seconds since midnight, and whether a clock could show each time."""
    hour, minute, second = (parts[unit].cast(pl.Int64).fill_null(0).to_numpy() for unit in ("hour", "minute", "second"))
    has_half = parts["half"].is_not_null().to_numpy()
    fits = (hour <= np.where(has_half, 12, 24)) & (minute < 60) & (second < 61)
    hour = np.where(has_half, hour % 12 + 12 * parts["half"].eq_missing("p").to_numpy(), hour)
    return hour * 3600 + minute * 60 + second, fits


def _ticks(seconds: pl.Series, nanoseconds: pl.Series) -> tuple[pl.Series, int]:
    """The ticks, and how many make a second."""
    if (nanoseconds % 1000 != 0).any() and fit_nanoseconds(*bounds(seconds)):
        return seconds * NANO + nanoseconds, NANO
    return seconds * MICRO + nanoseconds // 1000, MICRO


def _tidied(text: pl.Series) -> pl.Series:
    """In lower case, and with null for a blank."""
    lower = text.str.strip_chars().str.to_lowercase()
    return lower.set(lower.is_in(_BLANKS).fill_null(False), None)


def _clock_parts(text: pl.Series) -> pl.DataFrame:
    if text.drop_nulls().head(100).str.contains("|".join(_REWRITINGS)).any():
        for layout, rewritten in _REWRITINGS.items():
            text = text.str.replace(layout, rewritten)
    return text.str.extract_groups(_CLOCK).struct.unnest()


def _for_distinct(refuse: Refuse, codes: Codes) -> Refuse:
    """The same refusal, given a mark for each distinct value in place of one for each row."""

    def refuse_distinct(bad: Flags, problem: str, remedy: str) -> None:
        if bad.any():
            refuse(bad[codes], problem, remedy)

    return refuse_distinct
