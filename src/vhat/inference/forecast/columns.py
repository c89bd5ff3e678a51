"""The columns of `using`, as they were known at each step."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from vhat.data.episode_arrays import selected
from vhat.data.episodes import Episodes
from vhat.errors import InputError
from vhat.runtime.kernels import Floats, Integers

if TYPE_CHECKING:
    import polars as pl

_ENOUGH_TO_TELL = 20


class Column(NamedTuple):
    """A column's distinct `labels`, and the code among them of each step in the whole log."""

    labels: pl.Series
    codes: Integers

    @classmethod
    def of(cls, log: Episodes, name: str) -> Self:
        """A blank takes the last value that its episode had before, and never a later one."""
        if log.origin is None or log.rows is None:
            raise InputError("using names columns of a log, and these episodes were not read from one. Leave it out.")
        codes, labels = log.origin.labels([name], selected(log.rows, np.ones(log.steps, bool)))
        values = labels.columns[0]
        values = values.fill_nan(None) if values.dtype.is_float() else values
        is_known = values.is_not_null().to_numpy()[codes]
        is_known[log.offsets[:-1]] = True
        found = cls(values, codes[np.maximum.accumulate(np.arange(log.steps) * is_known)].astype(np.int64))
        found._refuse_hindsight(log)
        return found

    @property
    def numbers(self) -> Floats | None:
        """The labels as numbers, with a blank below all others. None for text."""
        import polars as pl

        values = self.labels.to_physical() if self.labels.dtype.is_temporal() else self.labels
        if values.dtype == pl.String:
            values = values.str.replace(",", ".")
        elif not values.dtype.is_numeric():
            return None
        numbers = values.cast(pl.Float64, strict=False)
        if numbers.null_count() > values.null_count():
            return None
        return np.nan_to_num(numbers.to_numpy(), nan=-np.finfo(float).max)

    def _refuse_hindsight(self, log: Episodes) -> None:
        """Two common ways in which an export writes the future into earlier rows."""
        name, ended = self.labels.name, log.ended
        is_filled = self.labels.is_not_null().to_numpy()[self.codes[log.offsets[:-1]]]
        can_tell = min(ended.sum(), (~ended).sum()) >= _ENOUGH_TO_TELL
        if can_tell and not is_filled[~ended].any() and is_filled[ended].mean() > 0.5:
            raise InputError(
                f'"{name}" is filled in for episodes that ended and blank for all open ones, so it seems to be '
                "known only afterwards. Leave it out of using."
            )
        numbers = self.numbers
        if numbers is not None and log.durations is not None and np.array_equal(numbers[self.codes], log.durations):
            raise InputError(f'"{name}" is how long each step lasted, which is known only afterwards. Leave it out.')
