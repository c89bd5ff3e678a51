"""Until when each open episode was followed: the argument `as_of`, and what stands in for it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vhat.errors import InputError
from vhat.logs.cells.clock import Clock
from vhat.logs.cells.rows import Rows
from vhat.logs.episodes.findings import Findings
from vhat.logs.episodes.outline import Outline
from vhat.logs.episodes.settings import LAST_ROW, Settings
from vhat.logs.episodes.unnamed_times import is_filled
from vhat.runtime.kernels import Flags

_GO_BACK = "Give the time of the export or, to go back to an earlier time, leave later rows out with where."


@dataclass(frozen=True)
class FollowUp:
    """For the rows of a log with a clock.

    Attributes:
        keep, inside: the rows that meet `where`, and those that lie in its windows. None without `where`.
        own, whole: what these rows show, and what the whole log does.
    """

    rows: Rows
    clock: Clock
    settings: Settings
    keep: Flags | None
    inside: Flags | None
    own: Findings
    whole: Findings

    def exports(self, outline: Outline) -> NDArray[Any]:
        """For each episode, the time in ticks until which the log would show its rows."""
        as_of = self.settings.as_of
        if "as_of" in self.settings.roles:
            return self._from_column(outline)
        if isinstance(as_of, str) and as_of == LAST_ROW:
            return self._last_rows(outline)
        if as_of is None:
            self._count_beginnings(outline)
            return np.full(len(outline.runs), self._latest())
        moment = self.clock.moment(as_of, self.settings.spelling.day_first)
        self._refuse_later(self.clock.ticks > moment, f"is after as_of ({as_of})")
        return np.full(len(outline.runs), moment)

    def remark(self, outline: Outline) -> None:
        """State the time that was used."""
        as_of, roles, notes = self.settings.as_of, self.settings.roles, self.own.notes
        if "as_of" in roles:
            notes.add(f'Each open episode was followed until its time in "{roles["as_of"]}" (as_of).')
        elif isinstance(as_of, str) and as_of == LAST_ROW:
            notes.add("Each open episode was followed until its own last row (as_of).")
        elif as_of is not None:
            moment = self.clock.moment(as_of, self.settings.spelling.day_first)
            notes.add(f"Open episodes were followed until {self.clock.written(moment)} (as_of).")
        elif outline.awaits_export.any():
            latest = self.clock.written(self._latest())
            notes.add(f"Open episodes were followed until the latest time, {latest}. For another, give as_of.")
        if self.settings.has_as_of:
            flagged = int(outline.truncated.sum())
            notes.add("as_of does not apply to ", flagged, "episode", " flagged truncated, last seen at that row.")

    def _latest(self) -> float:
        """The latest time inside the window, in the whole log."""
        ticks = self.clock.ticks if self.inside is None else self.clock.ticks[self.inside]
        if len(ticks):
            self.own.latest = self.clock.exact(ticks.max().item())
        known = [each for each in (self.own.latest, self.whole.latest) if each is not None]
        return self.clock.ticks_at(max(known, default=self.clock.exact(self.clock.ticks.min().item())))

    def _count_beginnings(self, outline: Outline) -> None:
        runs = outline.runs
        if len(runs):
            beginnings = self.clock.ticks[runs.row_at(runs.firsts)]
            self.own.beginnings |= {self.clock.exact(each.item()) for each in (beginnings.min(), beginnings.max())}
            self.own.counts.update(timed=len(runs), awaiting_export=int(outline.awaits_export.sum()))

    def _last_rows(self, outline: Outline) -> NDArray[Any]:
        runs, ticks = outline.runs, self.clock.ticks
        if self.inside is None:
            return runs.on_last_rows(ticks)
        return np.maximum.reduceat(runs.in_order(np.where(self.inside, ticks, ticks.min())), runs.firsts)

    def _from_column(self, outline: Outline) -> NDArray[Any]:
        """An episode's last value counts. One that has ended needs none."""
        runs, column = outline.runs, self.settings.roles["as_of"]
        filled = is_filled(self.rows[column])
        places = np.maximum.accumulate(np.where(runs.in_order(filled), np.arange(runs.size), -1))[runs.lasts]
        has_one = places >= runs.firsts
        is_needed = runs.as_filed(runs.lasts[outline.awaits_export & ~has_one])
        remedy = "Fill in the time at which this open episode was last seen."
        self.rows.refuse(is_needed if self.keep is None else is_needed & self.keep, "as_of", column, "", remedy)

        exports = runs.on_last_rows(self.clock.ticks)
        if has_one.any():
            given = self.clock.moments(self.rows.only([column]).where(filled), column, self.settings.spelling)
            exports = np.where(has_one, given[(filled.cumsum() - 1)[runs.row_at(places)]], exports)
        is_late = runs.in_order(self.clock.ticks) > exports.repeat(runs.lengths)
        self._refuse_later(runs.as_filed(is_late), f'is after its episode\'s as_of in column "{column}"')
        if self.inside is None:
            return exports
        latest = self._latest()
        self.own.latest_of_all = self.clock.exact(self.clock.ticks.max().item())
        return np.minimum(exports, latest) if self.whole.window_ends_early() else exports

    def _refuse_later(self, is_late: Flags, problem: str) -> None:
        is_late = is_late if self.keep is None else is_late & self.keep
        self.rows.refuse(is_late, "time", self.settings.roles["order"], problem, _GO_BACK)


def ask_if_on_study_time(found: Findings, name: str) -> None:
    """Where each episode counts time from its own start, the latest time says nothing of the others."""
    if len(found.beginnings) == 1 and found.counts["timed"] > 1 and found.counts["awaiting_export"]:
        raise InputError(
            f"All episodes of {name} begin at the same time, so each may have a clock of its own, and the latest time "
            "need not be when the open ones were last seen. Give as_of: the time of the export, a column with each "
            f"episode's own, or \"{LAST_ROW}\" for each one's last row."
        )
