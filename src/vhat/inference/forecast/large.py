"""The episodes that a forecast learns from and those that it is for, also from a log that stays in its files."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.large_log import LargeLog

if TYPE_CHECKING:
    import polars as pl

MOST_STEPS = 5_000_000
"""Of a large log, about this many steps are kept to learn from."""


def history_and_cases(
    log: Episodes | LargeLog, is_real: bool, keeps_rows: bool
) -> tuple[Episodes, Episodes, list[pl.Series]]:
    """The episodes to learn from, the open ones, and the ids of those.

    They have a clock only if it `is_real`. With `keeps_rows`, their rows number the steps of the whole log.
    """
    import polars as pl

    parts = [log] if isinstance(log, Episodes) else log.pieces()
    share, rng = 1 if isinstance(log, Episodes) else MOST_STEPS / log.steps, np.random.default_rng(0)
    history, cases, ids, before = [], [], [], 0
    for part in parts:
        numbers = np.flatnonzero(~part.ended)
        if part.ids is None or part.id_codes is None:
            ids.append(pl.DataFrame({"episode": before + numbers}))
        else:
            ids.append(part.ids.frame[part.id_codes[numbers]])
        part = replace(part.bare(), rows=range(part.steps) if keeps_rows else None, clusters=None)
        if not is_real:
            part = replace(part, durations=None, time_unit=None, accrued=None, outcomes=None, waiting=None)
        history.append(part if share >= 1 else part.taken(np.flatnonzero(rng.random(len(part)) < share)))
        cases.append(part.taken(numbers))
        before += len(part)
    return Episodes.join(history), Episodes.join(cases), pl.concat(ids, how="vertical_relaxed").get_columns()
