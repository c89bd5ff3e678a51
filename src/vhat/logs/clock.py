"""The `order` of a log's rows and, with `elapsed`, the time between them."""

from dataclasses import dataclass, field
from datetime import date
from numbers import Real
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from vhat.core.errors import InputError
from vhat.core.kernels import Flags
from vhat.logs import values
from vhat.logs.rows import Rows
from vhat.logs.spelling import Spelling
from vhat.logs.times import Times, times

MICROS = {"seconds": 1e6, "minutes": 60e6, "hours": 3600e6, "days": 86400e6}
MICROS |= {"weeks": 7 * 86400e6, "months": 30.4375 * 86400e6, "years": 365.25 * 86400e6}
_UNIX_UNITS = {"seconds": 1e6, "milliseconds": 1e3, "microseconds": 1.0, "nanoseconds": 1e-3}


@dataclass
class Clock:
    """Each row's `ticks`, of which `per_unit` make one unit of `elapsed`. `times` is None for plain numbers."""

    ticks: NDArray[Any]
    per_unit: float = 1.0
    times: Times | None = None
    unix_unit: float | None = None
    notes: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, rows: Rows, column: str, elapsed: str | None, spelling: Spelling) -> "Clock":
        raw = rows[column]
        if raw.dtype == pl.String and not raw.head(9).str.to_integer(strict=False).has_nulls():
            whole = raw.cast(pl.Int64, strict=False)  # Floats would merge long ids and nanoseconds.
            raw = raw if whole.has_nulls() else whole
        first = raw.drop_nulls().head(1).cast(pl.String)
        spelled = not raw.dtype.is_numeric() and first.str.contains(r"\d[:/-]\d|\d\.\d+\.\d\d(\d\d)?\b|\p{L}{3}").any()
        compact = elapsed and raw.dtype.is_integer() and raw.is_between(19000101, 21001231).all()
        if raw.dtype.is_temporal() or spelled or compact:
            found = times(raw, spelling.day_first, rows.refuser("time", column))
            clock = cls(found.micros, MICROS[elapsed or "seconds"], found)
        elif raw.dtype.is_integer() and not raw.has_nulls():
            clock = cls(raw.cast(pl.Int64).to_numpy())
        else:
            clock = cls(values.numbers(rows, column, spelling.decimal))
        rows.refuse(~np.isfinite(clock.ticks), "order", column, "is neither a number nor a time", "Fill it in.")
        if elapsed and clock.times is None:
            clock._tell_unit(column, elapsed)
        return clock

    def _tell_unit(self, column: str, elapsed: str) -> None:
        least, most = float(self.ticks.min()), float(self.ticks.max())
        for name, micros in _UNIX_UNITS.items():
            if least * micros > 3e14 and most * micros < 4e15:  # From 1979 to 2096.
                self.per_unit, self.unix_unit = MICROS[elapsed] / micros, micros
                self.notes.append(f'The numbers in "{column}" were taken as Unix times in {name}.')
                return
        if least > 30_000 and most < 60_000 and elapsed != "days" and (self.ticks % 1).any():
            raise InputError(
                f'The numbers in "{column}" may be {elapsed}, or a spreadsheet\'s dates, which count days. '
                'If they are dates, save them as dates or give elapsed="days"; if not, subtract the earliest.'
            )
        self.notes.append(f'The numbers in "{column}" were taken as {elapsed}.')

    def moment(self, as_of: Any, day_first: bool | None) -> float:
        """`as_of`, in ticks. Without a time zone, it is in that of the log's latest time."""

        def refuse(bad: Flags, problem: str, remedy: str) -> None:
            if bad.any():
                raise InputError(f"as_of ({as_of}) {problem}. {remedy}")

        if self.times is None and (isinstance(as_of, Real) or str(as_of).replace(".", "", 1).isdigit()):
            return float(as_of)
        if self.times is None and not self.unix_unit:
            raise InputError(f"as_of is {as_of!r}, but the log is ordered by plain numbers. Give a number.")
        log = self.times or Times(self.ticks, offset=0.0)
        text = as_of.isoformat() if isinstance(as_of, date) else str(as_of)
        given = times(pl.Series([text]), log.day_first if day_first is None else day_first, refuse)
        refuse(np.isnan(given.micros), "is blank", "Leave it out, or give a time.")
        if given.offset is not None and log.offset is None:
            raise InputError(f"as_of ({as_of}) has a time zone, and the log's times have none. Leave it out.")
        return float(given.micros[0] - ((log.offset or 0) if given.offset is None else 0)) / (self.unix_unit or 1)
