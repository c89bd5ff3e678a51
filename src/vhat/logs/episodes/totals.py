"""Rows of totals, which spreadsheets add to a table. They are no steps."""

from itertools import pairwise

import numpy as np
import polars as pl

from vhat.logs.cells import values
from vhat.logs.cells.columns import Coded, Parsed
from vhat.logs.cells.rows import Rows
from vhat.logs.episodes.roles import Roles
from vhat.logs.formats.table import Table
from vhat.logs.spellings.labelling import BLANK, labelled
from vhat.logs.spellings.settings import Spelling
from vhat.runtime.kernels import Flags, Floats

_WORD = r"((grand|sub)[ -]?)?(total[se]?|totaal|sum|summe|gesamt(ergebnis|summe)?|total général)"
_ALONE = rf"(?i)^\s*{_WORD}\s*:?\s*$"
_IN_A_PHRASE = rf"(?i)^\s*{_WORD}\b|\b{_WORD}\s*:?\s*$"
"""Such as "East Total", or "Total (12 rows)"."""


def are_suspected(rows: Rows, roles: Roles) -> bool:
    """A quick look for a sign of totals, so that clean logs are spared the search for them."""
    for name in roles.of("state", "episode"):
        if isinstance(held := rows.columns[name], Coded) and (labels := held.distinct).dtype == pl.String:
            some = labels if name in roles.of("state") else labels.head(1).append(labels.tail(1))
            if some.str.contains(_ALONE).any():
                return True
    rewards = rows.columns[roles["reward"]] if "reward" in roles.columns else None
    if not isinstance(rewards, Parsed) or len(rows) < 3:
        return False
    ends = rewards.numbers[[0, -1]]
    with np.errstate(all="ignore"):
        return bool((np.isclose(2 * ends, rewards.total, atol=0) & (ends != 0)).any())


def find(rows: Rows, roles: Roles, spelling: Spelling) -> Flags:
    """The rows that say that they are totals, and that have no labels of a step or hold the sum of other rows."""
    in_a_phrase = _rows_with(rows, _IN_A_PHRASE)
    if not in_a_phrase.any():
        return in_a_phrase
    blanks = [labelled(*rows.distinct([name]), False)[0] == BLANK for name in roles.of("episode", "state")]
    words = [_says(rows[name], _IN_A_PHRASE) for name in roles.of("episode", "state")]
    unlabelled = in_a_phrase & np.any(blanks, axis=0) & np.all(np.logical_or(blanks, words), axis=0)

    doubtful = _rows_with(rows, _ALONE) & ~unlabelled
    if doubtful.any() and "reward" in roles.columns:
        rewards = values.numbers(rows, roles["reward"], spelling.decimal)
        if _hold_sums(np.nan_to_num(np.where(unlabelled, 0, rewards), posinf=0, neginf=0), doubtful, rows):
            return unlabelled | doubtful
    is_last_row = "state" in roles and doubtful.sum() == 1 and doubtful[-1]
    if is_last_row and np.all(words, axis=0)[-1] and "where" not in roles:
        remedy = "If it is, remove it, or leave it out with where. If it is a step, give its state another name."
        rows.refuse(doubtful, "state", roles["state"], "may mark a row of totals", remedy)
    return unlabelled


def _says(column: pl.Series, pattern: str) -> Flags:
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return np.zeros(len(column), bool)
    return column.cast(pl.String).str.contains(pattern).fill_null(False).to_numpy()


def _rows_with(rows: Rows, pattern: str) -> Flags:
    """The rows in which some cell, of any column, matches."""

    def any_cell(table: Table) -> pl.Expr:
        types = table.frame.collect_schema().dtypes()
        cells = [pl.nth(i).str.contains(pattern) for i, dtype in enumerate(types) if dtype == pl.String]
        return pl.any_horizontal(pl.repeat(False, pl.len()), *cells).fill_null(False)

    return rows.computed(any_cell, bool)


def _hold_sums(rewards: Floats, marked: Flags, rows: Rows) -> bool:
    """Whether every marked row holds the sum of its file's other rows, or of those since the last marked one."""
    adds_up_several = False
    for first, stop in pairwise([0, *rows.files()[1]]):
        own, places = rewards[first:stop], np.flatnonzero(marked[first:stop])
        steps = np.where(marked[first:stop], 0, own)
        subtotals = np.diff(steps.cumsum()[places], prepend=0)
        is_total, is_subtotal = (np.isclose(own[places], sums, rtol=1e-4) for sums in (steps.sum(), subtotals))
        if not (is_total | is_subtotal).all():
            return False
        terms = np.where(is_total, np.count_nonzero(steps), np.diff((steps != 0).cumsum()[places], prepend=0))
        adds_up_several |= bool((terms > 1).any())
    return adds_up_several
