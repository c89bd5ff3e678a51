"""A large log in pieces that fit in memory, each with whole episodes.

Where episodes follow one another, a piece is a range of rows. Otherwise the rows are first regrouped by their
episode's id, into temporary files.
"""

import io
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import polars as pl

from vhat.data.shards import shard_bounds
from vhat.errors import InputError
from vhat.logs.cells.rows import all_blank
from vhat.logs.episodes.reading import Reading
from vhat.logs.formats.table import Table, common_schema, explained
from vhat.logs.spellings.labelling import BLANK, distinct, labelled, parts, stripped
from vhat.numerics.arrays import counted, grouped
from vhat.runtime.executors import spread_out
from vhat.runtime.kernels import Integers
from vhat.runtime.threads import Result, together

PIECE_ROWS = 2_000_000
_GLANCE = 10_000
"""The rows in which to look for the end of an episode, before looking through a whole piece."""
_POSITION = "\0position"

Files: TypeAlias = Sequence[tuple[str, int]]
"""The name and the number of rows of each of a log's files."""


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
    bounds, ids = _even_bounds(tables), reading.settings.roles.of("episode")
    if not ids:
        looks = [partial(_first_stop, _sliced(tables, *each), reading) for each in pairwise(bounds[1:])]
        found = each_of(looks, executor, "Dividing the log")
        cuts = [0, *(first + skip for first, skip in zip(bounds[1:], found, strict=False) if skip is not None)]
    else:
        jobs = [partial(_new_ids, _sliced(tables, max(a - 1, 0), b), ids, a > 0) for a, b in pairwise(bounds)]
        blocks = zip(bounds, each_of(jobs, executor, "Dividing the log"), strict=False)
        fresh = {first + own.skip: own for first, own in blocks if own}
        if len({own.types for own in fresh.values()}) > 1:
            return None
        if any(a.most >= b.least for a, b in pairwise(sorted(fresh.values(), key=lambda own: own.least))):
            return None
        cuts = [0, *list(fresh)[1:]]
    return [_Range(_sliced(tables, a, b), a, b) for a, b in pairwise([*cuts, bounds[-1]]) if a < b]


def regrouped(
    tables: Sequence[Table], ids: list[str], columns: Sequence[str], executor: Executor | None, folder: Path
) -> list[Piece]:
    """Each block of rows is dealt out by a hash of the id, and a piece is one hand from every block.

    The pieces have the `ids` and the other `columns`. Their rows are the same whichever columns those are.
    """
    schema = common_schema(tables, [*ids, *columns])
    blocks = list(pairwise(_even_bounds(tables)))
    paths = [folder / str(i) for i in range(len(blocks))]
    jobs = [
        partial(_deal, _sliced(tables, *block), block[0], ids, schema, len(blocks), path)
        for block, path in zip(blocks, paths, strict=True)
    ]
    places = np.array(list(each_of(jobs, executor, "Regrouping the log")))
    files = files_of(tables)
    return [_Hand(paths, places[:, i : i + 2].tolist(), files) for i in range(len(blocks))]


def files_of(tables: Sequence[Table]) -> Files:
    """The name and the number of rows of each table."""
    return [(table.name, table.expected_rows) for table in tables]


def typed_as(table: Table, schema: Mapping[str, pl.DataType]) -> pl.LazyFrame:
    """Some columns of a table, in the given types."""
    return table.frame.select(table.column(name).cast(dtype) for name, dtype in schema.items())


def each_of(jobs: Sequence[Callable[[], Result]], executor: Executor | None, activity: str) -> Iterator[Result]:
    """The results of a job for each piece. Several go together, since sending a job costs as much as a small one."""
    batches = [partial(together, jobs[a:b], threaded=False) for a, b in shard_bounds(len(jobs), len(jobs) * PIECE_ROWS)]
    return chain.from_iterable(spread_out(batches, executor, activity))


def _even_bounds(tables: Sequence[Table]) -> list[int]:
    rows = sum(table.expected_rows for table in tables)
    blocks = math.ceil(rows / PIECE_ROWS)
    return [rows * i // blocks for i in range(blocks + 1)]


def _sliced(tables: Sequence[Table], first: int, stop: int) -> list[Table]:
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
    return reading.first_stop(_sliced(tables, 0, _GLANCE)) or reading.first_stop(tables)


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


def _deal(
    tables: Sequence[Table], first: int, ids: list[str], schema: Mapping[str, pl.DataType], hands: int, path: Path
) -> list[int]:
    """Write the hands of the block from row `first` one after another, and give their bounds in the file."""
    frames = []
    for table in tables:
        with explained(table.name):
            frame = typed_as(table, schema).collect()
            frame = frame.with_columns(pl.Series(_POSITION, np.arange(first, first + len(frame))))
            first += len(frame)
            if frame[ids].select(all_blank(frame[ids].schema).any()).item():
                frame = frame.filter(~table.frame.select(all_blank(table.frame.collect_schema())).collect().to_series())
        frames.append(frame)
    block = pl.concat(frames, how="vertical_relaxed", rechunk=True)
    keys: Any = sum(_key(block[name]).to_numpy() >> np.uint64(32 + i) for i, name in enumerate(ids))
    hand = (keys % np.uint64(hands)).astype(np.uint32)
    block, bounds = block if (order := grouped(hand, hands)) is None else block[order], [0]
    with _temporary(path), path.open("wb") as file:
        for start, stop in pairwise([0, *counted(hand, hands).cumsum().tolist()]):
            bounds.append(bounds[-1] + file.write(block[start:stop].write_ipc(None, compression="lz4").getbuffer()))
    return bounds


def _key(ids: pl.Series) -> pl.Series:
    """A hash that is the same for an id in any file, whether that has it as a number or as text."""
    if ids.dtype.is_nested() or ids.dtype.is_temporal():
        return (ids.dt.epoch() if ids.dtype == pl.Datetime else ids).hash()
    tidy = stripped(ids)
    numbers = tidy.cast(pl.Float64, strict=False)
    return numbers.hash().zip_with(numbers.is_not_null(), tidy.hash()) if numbers.has_nulls() else numbers.hash()


@dataclass(frozen=True)
class _HandTable(Table):
    """Regrouped rows, which know the file and the row that they came from."""

    sources: Files = ()

    def files(self, rows: int) -> list[tuple[str, int]]:
        positions = self.frame.select(_POSITION).collect().to_series().to_numpy()
        stops = positions.searchsorted(np.cumsum([count for _, count in self.sources]))
        return [(name, int(stop)) for (name, _), stop in zip(self.sources, stops, strict=True)]

    def place(self, row: int) -> str:
        position = self.frame.select(_POSITION).collect().item(row, 0)
        starts = np.cumsum([0, *(rows for _, rows in self.sources)])
        file = starts.searchsorted(position, "right") - 1
        return f"{self.sources[file][0]}, row {position - starts[file] + 1}"


@dataclass(frozen=True)
class _Hand:
    """A piece whose rows lie in several temporary files, in each between the two bytes in `places`."""

    paths: Sequence[Path]
    places: Sequence[Sequence[int]]
    files: Files

    def __call__(self) -> Sequence[Table]:
        frame, name = self._frame(), self.files[0][0]
        return [_HandTable(name, frame.lazy(), frame.columns[:-1], 1, frame.height, is_piece=True, sources=self.files)]

    def positions(self) -> Integers:
        return self._frame()[_POSITION].to_numpy()

    def _frame(self) -> pl.DataFrame:
        frames = []
        for path, (first, stop) in zip(self.paths, self.places, strict=True):
            with _temporary(path), path.open("rb") as file:
                file.seek(first)
                frames.append(pl.read_ipc(io.BytesIO(file.read(stop - first))))
        return pl.concat(frames, how="vertical_relaxed")


@contextmanager
def _temporary(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"The log's episodes are interleaved, and regrouping them in {path.parent} failed: {error.strerror}. "
            "Set TMPDIR to a folder that has room for a copy of the log, and that any workers share."
        ) from None
