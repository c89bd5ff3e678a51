"""Which rows `where` keeps, and which parts of it are windows.

A window is a stretch of time, such as ``at < '2016-03-01'``. What lies outside it was not seen, so it cuts episodes.
Any other condition only skips rows, and leaves starts and ends as they were.
"""

from functools import reduce

import numpy as np
import polars as pl

from vhat.logs.cells.rows import Rows
from vhat.logs.episodes.findings import Trends
from vhat.logs.episodes.runs import Runs
from vhat.logs.formats import names
from vhat.logs.spellings.settings import Spelling
from vhat.logs.sql import trees
from vhat.logs.sql.formulas import Evaluation
from vhat.runtime.kernels import Flags


class Selection:
    """A condition on a log's rows. `keep` marks the rows that meet it."""

    def __init__(self, rows: Rows, condition: str, spelling: Spelling, clock: str | None) -> None:
        self._evaluation, self._clock = Evaluation(rows, condition, spelling), clock
        self._parts = list(trees.conjuncts(self._evaluation.tree))
        self._results = [self._evaluation.truth(part) for part in self._parts]
        self.keep: Flags = reduce(pl.Series.__and__, self._results).fill_null(False).to_numpy()
        self._present: Flags | slice = slice(None)

    def notes(self) -> list[str]:
        """What might surprise the user in how the condition was taken."""
        return [
            f'The column "{name}" holds words, so {word!r} is a word there too, and is not NULL. '
            f"If it is a blank, write NULLIF({name}, {word!r}) for the column."
            for name, word in self._evaluation.words_taken_for_values()
            if "nullif" not in self._evaluation.text.lower()
        ]

    def restrict(self, present: Flags) -> None:
        """From now on, the log has only these rows."""
        self._present, self.keep = present, self.keep[present]

    def count_trends(self, episodes: Runs, trends: Trends) -> None:
        """Count how each expression that is compared by <, > or BETWEEN moves within episodes."""
        sides = {trees.written(side): side for part in self._parts for side in trees.ordered_sides(part)}
        for text, side in sides.items():
            if not _is_clock(side, self._clock):
                values = self._evaluation.result(side)
                values = values if isinstance(self._present, slice) else values.filter(self._present)
                trends.add(text, episodes.trend(values))

    def divided(self, trends: Trends) -> tuple[Flags, Flags]:
        """The rows that no window leaves out, and those that no other condition skips.

        A row that a blank leaves undecided is skipped, since nothing shows it to be outside a window.
        """
        inside, kept = np.ones(len(self.keep), bool), np.ones(len(self.keep), bool)
        for part, result in zip(self._parts, self._results, strict=True):
            if _is_window(part, self._clock, trends):
                inside &= result.fill_null(True).to_numpy()[self._present]
                kept &= result.is_not_null().to_numpy()[self._present]
            else:
                kept &= result.fill_null(False).to_numpy()[self._present]
        return inside, kept


def windows_in(condition: str, clock: str | None, trends: Trends) -> list[bool]:
    """For each of the conditions that AND joins, whether it is a window."""
    return [_is_window(part, clock, trends) for part in trees.conjuncts(trees.parsed(condition))]


def _is_window(part: trees.Tree, clock: str | None, trends: Trends) -> bool:
    """Whether the part compares one thing that moves on with time, with others that stand still."""
    moving = [
        side for side in trees.ordered_sides(part) if _is_clock(side, clock) or not trends[trees.written(side)].is_flat
    ]
    return len(moving) == 1 and (_is_clock(moving[0], clock) or trends[trees.written(moving[0])].only_rises)


def _is_clock(side: trees.Tree, clock: str | None) -> bool:
    return clock is not None and trees.is_column(side) and names.folded(side.name) == names.folded(clock)
