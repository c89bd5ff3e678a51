"""The episodes that a forecast learns from and those that it is for, also from a log that stays in its files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.large_log import LargeLog
from vhat.inference.forecast.columns import Column
from vhat.inference.forecast.newcomers import with_newcomers

if TYPE_CHECKING:
    import polars as pl

MOST_STEPS = 5_000_000
"""Of a large log, about this many steps are kept to learn from."""


class Material(NamedTuple):
    """The episodes to learn from, the open ones, their ids, the columns to go by, and how many cases have no step."""

    history: Episodes
    cases: Episodes
    ids: list[pl.Series]
    columns: list[Column]
    new: int


def material_of(log: Episodes | LargeLog, is_real: bool, names: Sequence[str]) -> Material:
    """The episodes have a clock only if it `is_real`. With `names` of columns, the log is loaded whole."""
    import polars as pl

    log = log.load() if isinstance(log, LargeLog) and names else log
    parts = [log] if isinstance(log, Episodes) else log.pieces()
    share, rng = 1 if isinstance(log, Episodes) else MOST_STEPS / log.steps, np.random.default_rng(0)
    history, cases, ids, columns, before, all_new = [], [], [], [], 0, 0
    for piece in parts:
        part, new = with_newcomers(piece, is_real)
        numbers, columns = np.flatnonzero(~part.ended), [Column.of(part, name) for name in names]
        if part.ids is None or part.id_codes is None:
            ids.append(pl.DataFrame({"episode": before + numbers}))
        else:
            ids.append(part.ids.frame[part.id_codes[numbers]])
        part = replace(part.bare(), rows=range(part.steps) if names else None, clusters=None)
        cases.append(part.taken(numbers))
        part = part[: len(part) - new]
        part = part if is_real else replace(part, waiting=None)
        history.append(part if share >= 1 else part.taken(np.flatnonzero(rng.random(len(part)) < share)))
        before, all_new = before + len(part), all_new + new
    labels = pl.concat(ids, how="vertical_relaxed").get_columns()
    return Material(Episodes.join(history), Episodes.join(cases), labels, columns, all_new)
