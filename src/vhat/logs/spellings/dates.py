"""Calendar dates as people write them. The whole column decides whether the day, the month or the year comes first."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from vhat.logs.spellings.settings import Refuse
from vhat.runtime.kernels import Floats

_WEEKDAY = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b")
_UNMISTAKABLE = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y", "%Y %m", "%b %Y")
_BY_FIRST_PART = {"day": ("%d %m %Y", "%d %m %y"), "month": ("%m %d %Y", "%m %d %y"), "year": ("%y %m %d",)}
_ALLOWED = {None: ("day", "month", "year"), True: ("day",), False: ("month", "year")}
"""The parts that may come first, for each value of `day_first`."""
_EPOCH = datetime(1970, 1, 1)

UNREADABLE = "is not a date or a time", "Write it like the others, or as 2016-02-13 08:00."


class Dates(NamedTuple):
    """Days since 1970, with NaN for a blank. `first` is "day", "month" or "year" if the dates show which it is."""

    days: Floats
    first: str | None
    note: str | None = None


def is_date(text: str) -> bool:
    """Whether a text in lower case has a day, a month and a year."""
    return len(_words(text).split()) > 2 and not np.isnan(_days(text)).all()


def read_dates(dates: Sequence[str], day_first: bool | None, expected: str | None, refuse: Refuse) -> Dates:
    """Read distinct dates in lower case. The `expected` first part is taken if the dates allow it."""
    every = dict(zip(_BY_FIRST_PART, np.array([_days(date) for date in dates]).T, strict=True))
    fewest_unread = min(np.isnan(every[first]).sum() for first in _ALLOWED[day_first])
    fitting = {first: every[first] for first in _ALLOWED[day_first] if np.isnan(every[first]).sum() == fewest_unread}
    first = expected if expected in fitting else next(iter(fitting))
    days = fitting[first]
    refuse(np.isnan(days) & np.array([bool(date) for date in dates]), *UNREADABLE)
    if all(np.array_equal(days, other, equal_nan=True) for other in every.values()):
        return Dates(days, None)

    note = "were read with the year first" if first == "year" else None
    if day_first is not None or first == expected:
        return Dates(days, first, note)
    if first != "year" and "year" in fitting and _year_is_last(dates, days, fitting["year"]):
        del fitting["year"]
        note = "were read with the year last"
    differs = np.any([np.abs(other - days) > 0 for other in fitting.values()], axis=0)
    refuse(differs, *_question(list(fitting)))
    return Dates(days, first if len(fitting) == 1 else None, note)


def _year_is_last(dates: Sequence[str], if_last: Floats, if_first: Floats) -> bool:
    """With dots, slashes or a month's name, as in 13.02.16 or 13-Feb-16, the year is last by custom.

    The custom is not trusted if the dates lie closer together with the year first, or if they would then all be the
    first of a month.
    """
    if any(re.search(r"\d-\d", date) for date in dates) or all(date.endswith("01") for date in dates if date):
        return False
    return bool(np.nanmax(if_last) - np.nanmin(if_last) <= np.nanmax(if_first) - np.nanmin(if_first))


def _question(firsts: Sequence[str]) -> tuple[str, str]:
    """The problem and the remedy, for dates that read well with any of these parts first."""
    problem = "may have " + " or ".join(f"the {first} first" for first in firsts)
    remedy = "Give day_first=True or day_first=False (in the shell, --day-first or --month-first)."
    if "year" in firsts and "month" in firsts:
        remedy += " If the year is first, write it with four digits."
    elif "year" in firsts:
        remedy += " day_first=False reads these as year, month, day."
    return problem, remedy


def _days(date: str) -> list[float]:
    """Days since 1970 if the day comes first, if the month does, and if the year does; NaN where it cannot."""
    words = _words(date)
    if re.fullmatch(r"\d\d? \d\d? \d+", words):
        return [_first_fit(words, layouts) for layouts in _BY_FIRST_PART.values()]
    days = _first_fit(words, _UNMISTAKABLE)
    if re.fullmatch(r"\d\d [a-z]+ \d\d", words):
        return [days, days, _first_fit(words, ["%y %b %d"])]
    return [days, days, days]


def _words(date: str) -> str:
    """The parts of a date, with spaces between them. A quarter or a week, as pandas writes it, is its first day."""
    date = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", date)
    date = re.sub(r"^(\d{4})[- ]?q([1-4])$", lambda found: f"{found[1]} {3 * int(found[2]) - 2}", date)
    date = re.sub(r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$", r"\1", date)
    words = re.findall(r"\d+|[^\W\d]+", _WEEKDAY.sub("", date))
    return " ".join(word[:3] if word.isalpha() else word for word in words)


def _first_fit(words: str, layouts: Sequence[str]) -> float:
    for layout in layouts:
        try:
            return (datetime.strptime(words, layout) - _EPOCH).days
        except ValueError:
            continue
    return np.nan
