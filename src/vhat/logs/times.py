"""Dates and times in their usual spellings. Day-first or month-first is decided for a whole column."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import polars as pl

from vhat.core.kernels import Flags, Floats
from vhat.logs.labelling import distinct

_CLOCK = (
    r"^(?<date>.*?)[\st,_]*(?:at )?(?:(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?:(?<half>[ap])\.?m\b\.?)?\s*(?<zone>.*))?$"
)
_WEEKDAY = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b")
_UNMISTAKABLE = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y", "%Y %m", "%b %Y")
_BY_ORDER = {True: ("%d %m %Y", "%d %m %y"), False: ("%m %d %Y", "%m %d %y")}
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3}
_ZONES |= {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "jst": 9}

Refuse = Callable[[Flags, str, str], None]
"""Raises an error, with this problem and remedy, if any value is marked."""


class Times(NamedTuple):
    """Microseconds since 1970, with NaN for a blank.

    If the values have time zones, those are in UTC, and `offset` is how far ahead the latest one's zone is.
    """

    micros: Floats
    offset: float | None = None
    day_first: bool | None = None
    wall: Floats | None = None


def as_datetimes(text: pl.Series, day_first: bool | None, refuse: Refuse) -> pl.Series:
    """Each row's wall-clock time as it is written, without its time zone."""
    found = times(text, day_first, refuse)
    wall = found.micros if found.wall is None else found.wall
    return pl.Series(text.name, wall).cast(pl.Int64, strict=False).cast(pl.Datetime("us"))


def as_instants(text: pl.Series, day_first: bool | None, refuse: Refuse) -> pl.Series | None:
    """Each row's time in UTC, as datetimes without a zone. None if the text has no time zones."""
    found = times(text, day_first, refuse)
    if found.offset is None:
        return None
    return pl.Series(text.name, found.micros).cast(pl.Int64, strict=False).cast(pl.Datetime("us"))


def are_dates(text: pl.Series) -> bool:
    """Whether the first of some distinct values is a date."""
    date = _clock_parts(text.head(1))["date"][0]
    return bool(date) and len(re.findall(r"\d+|[a-z]+", date)) > 2 and not np.isnan(_days(date)).all()


def times(values: pl.Series, day_first: bool | None, refuse: Refuse) -> Times:
    """A column of times, whether typed or text."""
    if not values.dtype.is_temporal():
        text = values.cast(pl.String)
        if (typed := _iso(text)) is None:
            return _spelled(text, day_first, refuse)
        values = typed
    if values.dtype in (pl.Time, pl.Duration):
        return Times(values.cast(pl.Duration("us")).to_physical().cast(pl.Float64).to_numpy())
    latest = values.max()
    offset = latest.utcoffset() if isinstance(latest, datetime) else None
    micros = values.dt.epoch("us").cast(pl.Float64).to_numpy()
    return Times(micros, None if offset is None else offset.total_seconds() * 1e6)


def _iso(text: pl.Series) -> pl.Series | None:
    """The fast way, for a column that is all in one ISO form."""
    form = re.fullmatch(r"\d{4}-\d\d-\d\d([ T])\d\d:\d\d:\d\d(\.\d+)?(Z?)", text[0] or "")
    if not form:
        return None
    layout = f"%Y-%m-%d{form[1]}%H:%M:%S{'%.f' if form[2] else ''}{form[3]}"
    parse = pl.first().str.to_datetime(layout, time_unit="us", strict=False, cache=False)
    typed = text.to_frame().select(parse.dt.replace_time_zone("UTC") if form[3] else parse).to_series()
    return None if typed.has_nulls() else typed


def _spelled(text: pl.Series, day_first: bool | None, refuse: Refuse) -> Times:
    codes, spellings = distinct(text.to_frame())
    parts = _clock_parts(spellings.to_series())
    blank = (spellings.to_series().str.strip_chars().fill_null("") == "").to_numpy()

    hour, minute, second = (
        parts[unit].str.replace(",", ".").cast(pl.Float64).fill_null(0).to_numpy()
        for unit in ("hour", "minute", "second")
    )
    half = parts["half"].fill_null("").to_numpy()
    dated = (parts["date"] != "").any()
    fits = (hour <= np.where(half != "", 12, 24 if dated else 99)) & (minute < 60) & (second < 61)
    hour = np.where(half != "", hour % 12 + 12 * (half == "p"), hour)
    clock = np.where(fits & ~blank, (hour * 3600 + minute * 60) * 1e6 + (second * 1e6).round(), np.nan)

    date_codes, dates = distinct(parts.select(pl.col("date").fill_null("")))
    both = np.array([_days(date) if dated else (0.0, 0.0) for date in dates.to_series()])[date_codes] + clock[:, None]
    unread = np.isnan(both).sum(axis=0)
    if day_first is None and unread[0] != unread[1]:
        day_first = bool(unread[0] < unread[1])
    local = both[:, 1 if day_first is False else 0]
    example = "Write it like the others, or as 2016-02-13 08:00."
    refuse((np.isnan(local) & ~blank)[codes], "is not a date or a time", example)
    if day_first is None:
        remedy = "Give day_first=True or day_first=False (in the shell, --day-first or --month-first)."
        refuse((np.abs(both[:, 0] - both[:, 1]) > 0)[codes], "may have the day first or the month first", remedy)

    zone_codes, zones = distinct(parts.select(pl.col("zone").fill_null("")))
    if zones.to_series().to_list() == [""]:
        return Times(local[codes], None, day_first)
    offsets = np.array([_offset(zone) for zone in zones.to_series()])[zone_codes]
    if len(set(zone_codes[~blank].tolist())) == 1:
        offsets = np.nan_to_num(offsets)  # One zone for all cancels out, even if it is unknown.
    remedy = "Write every time with an offset such as +01:00, or none of them."
    refuse((np.isnan(offsets) & ~blank)[codes], "has no known time zone, while others do", remedy)
    return Times((local - offsets)[codes], float(offsets[np.nanargmax(local)]), day_first, local[codes])


def _clock_parts(text: pl.Series) -> pl.DataFrame:
    return text.str.strip_chars().str.to_lowercase().str.extract_groups(_CLOCK).struct.unnest()


def _days(date: str) -> tuple[float, float]:
    """The start of a date if the day comes first, and if the month does; NaN where it cannot be that."""
    date = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", date)
    words = " ".join(
        word[:3] if word.isalpha() else word for word in re.findall(r"\d+|[^\W\d]+", _WEEKDAY.sub("", date))
    )

    def first_fit(layouts: tuple[str, ...]) -> float:
        for layout in layouts:
            try:
                return datetime.strptime(words, layout).replace(tzinfo=UTC).timestamp() * 1e6
            except ValueError:
                continue
        return np.nan

    return first_fit(_BY_ORDER[True] + _UNMISTAKABLE), first_fit(_BY_ORDER[False] + _UNMISTAKABLE)


def _offset(zone: str) -> float:
    if written := re.match(r"(?:utc|gmt)?\s*([+-])(\d{1,2}):?(\d\d)?\b", zone):
        return int(f"{written[1]}1") * (int(written[2]) * 3600 + int(written[3] or 0) * 60) * 1e6
    return _ZONES.get(zone, np.nan) * 3600e6
