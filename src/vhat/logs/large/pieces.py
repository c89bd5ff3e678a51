"""A large log in pieces that fit in memory, each with whole episodes.

Where episodes follow one another, a piece is a range of rows. For other logs, see `regrouping`.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import polars as pl

from vhat.data.shards import shard_bounds
from vhat.logs.episodes.reading import Reading
from vhat.logs.formats.table import Table, explained
from vhat.logs.spellings.labelling import BLANK, distinct, labelled, parts
from vhat.runtime.executors import spread_out
from vhat.runtime.kernels import Integers
from vhat.runtime.threads import Result, together

PIECE_ROWS = 2_000_000
_GLANCE = 10_000
"""The rows in which to look for the end of an episode, before looking through a whole piece."""


class File(NamedTuple):
    """One of a log's files. See `Table.first_row`."""

    name: str
    rows: int
    first_row: int


Files: TypeAlias = Sequence[File]


class Piece(Protocol):
    """Some rows of a log, which can be opened on whichever machine they are sent to."""

    def __call__(self) -> Sequence[Table]:
        """Open the rows."""

    def positions(self) -> Integers:
        """Where each row stands among the rows of the whole log."""


@dataclass(frozen=True)
class _Range:
    """A piece of consecutive rows, from position `first` up to `stop`."""

    tables: Sequence[Table]
    first: int
    stop: int

    def __call__(self) -> Sequence[Table]:
        return self.tables

    def positions(self) -> Integers:
        return np.arange(self.first, self.stop)


def ranges(tables: Sequence[Table], reading: Reading, executor: Executor | None) -> list[Piece] | None:
    """Ranges of rows that begin and end with an episode, or None if an id may have rows in two of them."""
    bounds, ids = even_bounds(tables), reading.settings.roles.of("episode")
    if not ids:
        looks = [partial(_first_stop, sliced(tables, *each), reading) for each in pairwise(bounds[1:])]
        found = each_of(looks, executor, "Dividing the log")
        cuts = [first + skip for first, skip in zip(bounds[1:], found, strict=False) if skip is not None]
    else:
        middle = bounds[-1] // 2
        glance = sliced(tables, middle, middle + 3 * _GLANCE)  # It spares most interleaved logs a pass.
        if _cuts_between_ids(glance, even_bounds(glance, _GLANCE), ids, executor) is None:
            return None
        if (between := _cuts_between_ids(tables, bounds, ids, executor)) is None:
            return None
        cuts = between
    return [_Range(sliced(tables, a, b), a, b) for a, b in pairwise([0, *cuts, bounds[-1]]) if a < b]


def blocks(tables: Sequence[Table]) -> list[list[Table]]:
    """The log in even stretches of rows, which may divide episodes."""
    return [sliced(tables, *each) for each in pairwise(even_bounds(tables))]


def collected(tables: Sequence[Table], schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """Some columns of some tables, in memory and in the given types."""
    frames = []
    for table in tables:
        with explained(table.name):
            frames.append(typed_as(table, schema).collect())
    return pl.concat(frames)


def files_of(tables: Sequence[Table]) -> Files:
    """The file of each table."""
    return [File(table.name, table.expected_rows, table.first_row) for table in tables]


def typed_as(table: Table, schema: Mapping[str, pl.DataType]) -> pl.LazyFrame:
    """Some columns of a table, in the given types."""
    return table.frame.select(table.column(name).cast(dtype) for name, dtype in schema.items())


def each_of(jobs: Sequence[Callable[[], Result]], executor: Executor | None, activity: str) -> Iterator[Result]:
    """The results of a job for each piece. Several go together, since sending a job costs as much as a small one."""
    batches = [partial(together, jobs[a:b], threaded=False) for a, b in shard_bounds(len(jobs), len(jobs) * PIECE_ROWS)]
    return chain.from_iterable(spread_out(batches, executor, activity))


def even_bounds(tables: Sequence[Table], most: int | None = None) -> list[int]:
    """The bounds of blocks with at most so many rows, or else with as many as a piece."""
    rows = sum(table.expected_rows for table in tables)
    count = math.ceil(rows / (most or PIECE_ROWS))
    return [rows * i // count for i in range(count + 1)]


def sliced(tables: Sequence[Table], first: int, stop: int) -> list[Table]:
    """The rows of some tables from position `first` up to `stop`."""
    found = []
    for table in tables:
        skip, rows = max(first, 0), min(stop, table.expected_rows) - max(first, 0)
        if rows > 0:
            frame = table.frame.slice(skip, rows)
            found.append(
                replace(table, frame=frame, first_row=table.first_row + skip, expected_rows=rows, is_piece=True)
            )
        first, stop = first - table.expected_rows, stop - table.expected_rows
    return found


def _first_stop(tables: Sequence[Table], reading: Reading) -> int | None:
    return reading.first_stop(sliced(tables, 0, _GLANCE)) or reading.first_stop(tables)


def _cuts_between_ids(
    tables: Sequence[Table], bounds: Sequence[int], ids: list[str], executor: Executor | None
) -> list[int] | None:
    """The first new id's row in each later block, or None unless the blocks' ranges of ids are apart."""
    jobs = [partial(_new_ids, sliced(tables, max(a - 1, 0), b), ids, a > 0) for a, b in pairwise(bounds)]
    found = zip(bounds, each_of(jobs, executor, "Dividing the log"), strict=False)
    fresh = {first + own.skip: own for first, own in found if own}
    if len({own.types for own in fresh.values()}) > 1:
        return None
    if any(a.most >= b.least for a, b in pairwise(sorted(fresh.values(), key=lambda own: own.least))):
        return None
    return list(fresh)[1:]


class _NewIds(NamedTuple):
    """After `skip` rows that go on with the episode before them, a block's ids lie from `least` to `most`."""

    skip: int
    least: tuple[Any, ...]
    most: tuple[Any, ...]
    types: tuple[pl.DataType, ...]


def _new_ids(tables: Sequence[Table], columns: list[str], follows: bool) -> _NewIds | None:
    """If the block `follows` another, the tables begin with the last row of that."""
    frames = []
    for table in tables:
        with explained(table.name):
            frames.append(table.frame.select(map(table.column, columns)).collect())
    block = pl.concat(frames, how="vertical_relaxed")
    changes = pl.any_horizontal(pl.all().slice(1).ne_missing(pl.all().slice(0, len(block) - 1)))
    heads = np.append(0, block.select(changes.arg_true() + 1).to_series().to_numpy())
    codes, ids = labelled(
        *distinct(pl.DataFrame([part for each in block[heads] for part in parts(each)])), in_order=False
    )
    first = int((codes != codes[0]).argmax()) if follows else 0
    if follows and codes[0] != BLANK and not (codes[first:] == 0).any():
        ids = ids[1:]
    if (follows and not first) or ids.is_empty():
        return None
    ids = ids.sort(ids.columns)
    return _NewIds(int(heads[first]) - follows, ids.row(0), ids.row(-1), tuple(ids.dtypes))
