"""Numbers that stand for dates: Unix times, a spreadsheet's serials, and dates without separators."""

import polars as pl

from vhat.errors import InputError

UNIX_UNITS = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}
"""How many of each make a second."""
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S", 17: "%Y%m%d%H%M%S%3f"}
"""The layout of a date without separators, by its number of digits."""
_DOUBTFUL = (
    (190_001, 210_012, "%Y%m", "a year and a month"),
    (1_990_010_100, 2_100_123_123, "%Y%m%d%H", "a year, month, day and hour"),
    (2_001_010_000, 4_012_312_359, "%y%m%d%H%M", "dates with a year of two digits"),
    (100_101_000_000, 401_231_235_959, "%y%m%d%H%M%S", "dates with a year of two digits"),
)
"""Ranges in which a number may be a date without separators, but may as well be a count or a Unix time."""


def unix_unit(number: float) -> str | None:
    """The unit in which a number is a Unix time from 1979 to 2096, if there is one."""
    return next((name for name, per_second in UNIX_UNITS.items() if 3e8 < number / per_second < 4e9), None)


def compact_layout(number: float) -> str | None:
    """The layout of a number such as 20260308235000, if it has the length of a date and begins with a year."""
    digits = f"{number:.0f}" if isinstance(number, float) else str(number)
    return _COMPACT.get(len(digits)) if "1900" <= digits[:4] <= "2100" else None


def compact_dates(numbers: pl.Series, layout: str) -> pl.Series:
    """Whole numbers as datetimes, with null for each that is no date in this layout."""
    return numbers.cast(pl.String).str.to_datetime(layout, time_unit="us", strict=False)


def refuse_doubtful(numbers: pl.Series, least: float, most: float, unit: str, is_piece: bool) -> None:
    """Ask about numbers that would be taken as a count of `unit` or as Unix times, but may be dates in another form.

    A piece of a log may lie in a doubtful range by chance, so less is asked of it.
    """
    start = f'The numbers in "{numbers.name}"'
    forms = [_form(least), _form(most)]
    if all(forms) and forms[0] != forms[1]:
        raise InputError(
            f"{start} store time in two ways: {least:.0f} looks like {forms[0]}, and {most:.0f} like {forms[1]}. "
            "Write them all in one way, or save them as dates."
        )
    is_whole = numbers.dtype.is_integer()
    if all(forms) and not unix_unit(least):
        raise InputError(f"{start} look like dates without separators, but have fractions. Save them as dates.")
    if least > 30_000 and most < 60_000 and unit != "days" and not (is_piece and is_whole):
        raise InputError(
            f"{start} may be {unit}, or a spreadsheet's dates, which count days. "
            'If they are dates, save them as dates or give elapsed="days"; if not, subtract the earliest.'
        )
    for lowest, highest, layout, meaning in _DOUBTFUL if is_whole else ():
        if lowest <= least and most <= highest and _all_fit(numbers, layout):
            raise InputError(
                f"{start}, such as {least}, may be {meaning}. "
                "If they are, write them as in 2016-02-13 08:00; if not, subtract the earliest."
            )


def _form(number: float) -> str | None:
    if unit := unix_unit(number):
        return f"a Unix time in {unit}"
    if (layout := compact_layout(number)) and _all_fit(pl.Series([int(number)]), layout):
        return (
            "a date without separators"
            if layout == _COMPACT[8]
            else f"a date and time of {len(str(int(number)))} digits"
        )
    return None


def _all_fit(numbers: pl.Series, layout: str) -> bool:
    """Whether all are dates in a layout. The parser wants a day and a minute, so any that it lacks are supplied."""
    missing = [part for part in ("%d", "%H", "%M") if part not in layout]

    def fit(some: pl.Series) -> bool:
        return not compact_dates(some.cast(pl.String) + "01" * len(missing), layout + "".join(missing)).has_nulls()

    return fit(numbers.head(100)) and fit(numbers)
