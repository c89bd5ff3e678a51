"""Time zones as they are written after a time: an offset, an abbreviation, or a name such as Europe/Berlin."""

import re
import zoneinfo
from functools import cache

import numpy as np
import polars as pl

from vhat.logs.spellings.labelling import distinct
from vhat.logs.spellings.settings import Refuse
from vhat.runtime.kernels import Flags, Floats, Integers

_HOURS: dict[str, float] = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "msk": 3}
_HOURS |= {"cet": 1, "cest": 2, "mez": 1, "mesz": 2, "eet": 2, "eest": 3, "sast": 2}
_HOURS |= {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_HOURS |= {"nst": -3.5, "ndt": -2.5, "ast": -4, "adt": -3, "akst": -9, "akdt": -8, "hst": -10}
_HOURS |= {"jst": 9, "kst": 9, "hkt": 8, "sgt": 8, "nzst": 12, "nzdt": 13}
_HOURS |= {"awst": 8, "acst": 9.5, "acdt": 10.5, "aest": 10, "aedt": 11}
_REGIONS = {"et": "America/New_York", "ct": "America/Chicago", "mt": "America/Denver", "pt": "America/Los_Angeles"}
_REGIONS |= {"eastern": _REGIONS["et"], "pacific": _REGIONS["pt"]}


def utc_offsets(wall: Integers, zones: pl.Series, filled: Flags, refuse: Refuse) -> Integers:
    """How many seconds each time is ahead of UTC.

    `wall` has the times as written, in seconds since 1970. `zones` has the text after each, in lower case.
    """
    codes, written = distinct(zones.to_frame())
    names = written.to_series().to_list()
    fixed = np.array([fixed_offset(name) for name in names])
    offsets = fixed[codes]
    for code in np.unique(codes[np.isnan(offsets) & filled]):
        here = (codes == code) & filled
        if region := _region(names[code]):
            offsets[here] = _offsets_in(region, wall, here, refuse)
        elif "/" in names[code]:
            refuse(here, "has an unknown time zone", "Write a name such as Europe/Berlin, or an offset such as +01:00.")
        elif np.array_equal(here, filled):
            offsets[here] = 0  # One zone for all cancels out, even if it is unknown.
    remedy = "Write every time with an offset such as +01:00, or none of them."
    refuse(np.isnan(offsets) & filled, "has no known time zone, while others do", remedy)
    return np.nan_to_num(offsets).astype(np.int64)


def fixed_offset(zone: str) -> float:
    """The seconds ahead of UTC that an offset or an abbreviation stands for, or NaN."""
    if written := re.match(r"[(\[]?(?:utc|gmt)?\s*([+−-])(\d{1,2}):?(\d\d)?\b", zone):
        sign = 1 if written[1] == "+" else -1
        return sign * (int(written[2]) * 3600 + int(written[3] or 0) * 60)
    return next((_HOURS[word] * 3600 for word in _words(zone) if word in _HOURS), np.nan)


def _offsets_in(region: str, wall: Integers, here: Flags, refuse: Refuse) -> Floats:
    """The offsets of the times marked `here`, which change with daylight saving."""
    local = pl.Series(wall[here] * 1000).cast(pl.Datetime("ms"))
    zoned = local.dt.replace_time_zone(region, ambiguous="null", non_existent="null")
    if zoned.has_nulls():
        skipped, repeated = here.copy(), here.copy()
        skipped[here] = local.dt.replace_time_zone(region, ambiguous="earliest", non_existent="null").is_null()
        repeated[here] = zoned.is_null()
        refuse(skipped, f"never happened in {region}, where the clocks went forward", "Correct it, or its zone.")
        remedy = "Write its offset, such as +01:00, after the time."
        refuse(repeated, f"is ambiguous: it happened twice in {region}, where the clocks went back", remedy)
    return wall[here] - zoned.dt.epoch("s").cast(pl.Float64).to_numpy()


def _region(zone: str) -> str | None:
    """The name, in the time zone database, of the place that a text mentions."""
    if (words := " ".join(_words(zone)).removesuffix(" time")) in _REGIONS:
        return _REGIONS[words]
    return next((_database()[word] for word in _words(zone) if word in _database()), None)


def _words(zone: str) -> list[str]:
    return re.findall(r"[a-z][\w/+-]*", zone)


@cache
def _database() -> dict[str, str]:
    return {name.lower(): name for name in zoneinfo.available_timezones() - {"localtime", "Factory"}}
