"""A large CSV file, copied once into Parquet, in which any range of rows can be read.

Every column stays text, so the copy's cells mean what the file's do.
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from vhat.logs.formats.table import Table, explained
from vhat.logs.large.scratch import Scratch, drafted
from vhat.runtime.executors import spread_out

_SURELY_OVER = 3
"""A guess at the number of rows is trusted if it is this many times the limit."""


def have_more_rows(tables: Sequence[Table], limit: int) -> bool:
    """Whether Parquet and text files have more rows than a limit. Text is counted only if a guess leaves doubt."""
    expected = sum(table.expected_rows for table in tables)
    if not limit < expected <= _SURELY_OVER * limit:
        return expected > limit
    return sum(map(_rows_in, tables)) > limit


def as_parquet(tables: Sequence[Table], executor: Executor | None) -> list[Table]:
    """The same tables, with a temporary copy in place of each that is text."""
    texts = {i: table for i, table in enumerate(tables) if not table.is_parquet}
    if not texts:
        return list(tables)
    scratch = Scratch()
    jobs = [partial(_copied, table, scratch.folder / f"{i}.parquet") for i, table in texts.items()]
    copies = dict(zip(texts, spread_out(jobs, executor, "Reading the text"), strict=True))
    return [replace(copies[i], owner=scratch) if i in copies else table for i, table in enumerate(tables)]


def _copied(table: Table, path: Path) -> Table:
    with explained(table.name), drafted(path) as draft:
        table.frame.sink_parquet(draft, compression="lz4", statistics=False)
    copy = replace(table, frame=pl.scan_parquet(path, glob=False, hive_partitioning=False), scan=None, is_parquet=True)
    if copy.may_have_surplus:
        for _ in copy.batches([]):  # This refuses a row with too many fields.
            pass
    return replace(copy, expected_rows=_rows_in(copy), may_have_surplus=False)


def _rows_in(table: Table) -> int:
    with explained(table.name):
        return int(table.frame.select(pl.len()).collect().item())
