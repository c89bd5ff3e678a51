"""Signs that a column was filled in after its row's state began, and so tells the future."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from vhat.data.episodes import Episodes
from vhat.data.timing import converted
from vhat.inference.lacking.history import ages_and_lengths
from vhat.inference.lacking.levels import Levels
from vhat.logs.episodes.contents import Contents, words_in
from vhat.runtime.kernels import Floats

_ENOUGH = 20
_GLANCE = 20_000
_MINUTE = 1 / 1440
_NEARLY_ALL = 0.98
_LATER_WORDS = {"next", "after", "final", "future", "eventual", "outcome", "result", "resolution", "resolved", "event"}
_LATER_WORDS |= {"closed", "close", "closing", "ended", "end", "finished", "completed", "churned", "won", "remaining"}


class Leaks:
    """Tests of a column against what came later in these episodes."""

    def __init__(self, log: Episodes) -> None:
        self._log = log
        self._ages, self._lengths = ages_and_lengths(log)
        self._has_next = np.append(log.numbers[1:] == log.numbers[:-1], False)

    def proof(self, column: Contents, levels: Levels) -> str | None:
        """Why the column is taken to tell the future, if it is."""
        if column.kind == "date" and self._lies_ahead(column.numbers):
            return "dates after the row's own time tell the future"
        if self._tells_who_is_open(column, levels):
            return "whether an episode is still open shows in its first row, so that was filled in later"
        if column.kind != "text":
            # What an episode pays alike at every step, such as its plan's price, is known from the start.
            is_fixed = self._has_next.any() and not np.diff(levels.codes)[self._has_next[:-1]].any()
            for what, amounts in self._later_amounts.items():
                if is_fixed and amounts is self._log.rewards:
                    continue
                if _are_proportional(column.numbers, amounts) or _are_mostly_equal(column.numbers, amounts):
                    return f"a copy of {what} tells the future"
        return None

    def shows_next(self, column: pl.Series, state_parts: Sequence[pl.Series]) -> bool:
        """Whether a column nearly always holds the next row's value of a part of the state, where that changes."""
        own = column.head(_GLANCE).cast(str)
        for part in (each.head(_GLANCE).cast(str) for each in state_parts):
            following = part.shift(-1)
            changes = self._has_next[:_GLANCE] & (following != part).fill_null(False).to_numpy()
            if changes.sum() >= _ENOUGH and own.eq_missing(following).to_numpy()[changes].mean() > _NEARLY_ALL:
                return True
        return False

    def doubt(self, column: Contents, levels: Levels, gain: float) -> str | None:
        """A weaker sign than `proof`, if there is one. An honest column may show such a sign too."""
        if gain > _NEARLY_ALL:
            return "it leaves almost no error"
        if words := _LATER_WORDS.intersection(words_in(column.name)):
            return f'its name has "{min(words)}"'
        if self._tells_the_total(levels):
            return "an episode's first row gives away all that the episode earns"
        return None

    def _lies_ahead(self, days: Floats) -> bool:
        log = self._log
        if log.start_days is None or log.time_unit is None:
            return False
        now = log.start_days[log.numbers] + converted(1, log.time_unit, "days") * self._ages
        return bool((days > now + _MINUTE).sum() > 0.1 * np.count_nonzero(~np.isnan(days)))

    def _tells_who_is_open(self, column: Contents, levels: Levels) -> bool:
        """Whether a blank, or one of a few labels, on an episode's first row shows that the episode is still open.

        Dates and numbers are not tested, since they may show that honestly, by telling which episodes are new.
        """
        log, firsts = self._log, self._log.offsets[:-1]
        fewer = int(np.bincount(log.ended, minlength=2).min())
        has_few_labels = levels.values <= (_ENOUGH if column.kind == "text" else 2)
        codes = levels.codes[firsts] if has_few_labels else np.isnan(column.numbers[firsts]).astype(np.int64)
        misjudged = np.minimum(np.bincount(codes, log.ended), np.bincount(codes, ~log.ended)).sum()
        return bool(fewer >= _ENOUGH and misjudged <= (1 - _NEARLY_ALL) * fewer)

    def _tells_the_total(self, levels: Levels) -> bool:
        log = self._log
        codes, totals = levels.codes[log.offsets[:-1]][log.ended], self._totals[log.ended]
        counts = np.bincount(codes)
        if len(totals) < _ENOUGH * max(int(np.count_nonzero(counts)), 1):
            return False
        means = np.bincount(codes, totals) / np.maximum(counts, 1)
        return bool((totals - means[codes]).var() < (1 - _NEARLY_ALL) * totals.var())

    @cached_property
    def _totals(self) -> Floats:
        return np.add.reduceat(self._log.rewards, self._log.offsets[:-1])

    @cached_property
    def _later_amounts(self) -> dict[str, Floats]:
        """By name, what is known only after a step has begun. It is NaN where an open episode leaves it unknown."""
        log, episodes = self._log, self._log.numbers
        known = np.where(log.ended, 1.0, np.nan)[episodes]
        earned = log.rewards.cumsum()
        amounts = {
            "the reward": log.rewards,
            "the episode's total reward": self._totals[episodes] * known,
            "the return": (earned[log.last_steps][episodes] - earned + log.rewards) * known,
            "the episode's length": self._lengths[episodes] * known,
            "the episode's number of steps": log.lengths[episodes] * known,
            "the time left": (self._lengths[episodes] - self._ages) * known,
        }
        if log.durations is not None:
            amounts["the step's duration"] = log.durations
        # What the age alone tells, as it does the time left in episodes of one length, is no secret.
        return {what: each for what, each in amounts.items() if not _are_proportional(each, self._ages)}


def _are_mostly_equal(some: Floats, others: Floats) -> bool:
    """Whether two columns agree in over half of the rows, and at too many different values for chance."""
    some, others = some[:_GLANCE], others[:_GLANCE]
    same = some[some == others]
    values, counts = np.unique(same, return_counts=True)
    return len(values) >= _ENOUGH and len(same) - counts.max() > np.count_nonzero(~np.isnan(some + others)) / 2


def _are_proportional(some: Floats, others: Floats) -> bool:
    """Whether one is a linear function of the other, up to rounding. Ranks must agree too, or one outlier would do."""
    every = len(some) // _GLANCE + 1
    pair = np.array([some[::every], others[::every]])
    pair = pair.compress(~np.isnan(pair).any(axis=0), axis=1)
    if pair.shape[1] < _ENOUGH or not np.ptp(pair, axis=1).all():
        return False
    pair = pair / np.abs(pair).max(axis=1, keepdims=True)
    if abs(np.corrcoef(pair)[0, 1]) < 0.999:
        return False
    return bool(abs(np.corrcoef([np.sort(row).searchsorted(row) for row in pair])[0, 1]) > 0.9)
