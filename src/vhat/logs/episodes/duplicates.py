"""Rows that repeat another exactly, as after two exports were pasted together.

They are counted, and kept: two purchases on one day may well be alike. Only rows with a time can tell.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from vhat.logs.cells.rows import Rows
from vhat.logs.episodes.runs import Runs
from vhat.logs.formats.table import Table


def count(rows: Rows, ids: Runs, keys: Sequence[NDArray[Any]], loaded: Sequence[NDArray[Any]]) -> int:
    """How many rows equal an earlier one in every column. `ids` are sorted by `keys`.

    The columns that are already `loaded` rule out most rows, so that the others seldom have to be read.
    """
    ties_with_next = ids.changes(keys) == 0
    ties_with_next[ids.lasts] = False
    if not ties_with_next.any():
        return 0
    follows_a_tie = np.roll(ties_with_next, 1)
    places = np.flatnonzero(ties_with_next | follows_a_tie)
    tied, tie = ids.row_at(places), np.cumsum(~follows_a_tie[places])
    alike = pl.DataFrame([pl.Series(str(i), each) for i, each in enumerate([tie, *(x[tied] for x in loaded)])])
    if alike.hash_rows().n_unique() == len(tied):
        return 0
    return len(tied) - pl.DataFrame({"tie": tie, "row": rows.computed(_row_hash, np.uint64)[tied]}).n_unique()


def _row_hash(table: Table) -> pl.Expr:
    types = table.frame.collect_schema().dtypes()[: len(table.header)]
    return pl.struct(pl.nth(i) for i, dtype in enumerate(types) if dtype != pl.Object).hash()
