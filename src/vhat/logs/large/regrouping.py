"""The pieces of a log whose episodes are interleaved.

A piece that has most of a block's rows reads them from the log itself. All other rows are copied to temporary files,
so that no block is read again for a few rows.
"""

import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from vhat.logs.cells.rows import all_blank
from vhat.logs.formats import names
from vhat.logs.formats.table import Table, common_schema
from vhat.logs.large.first_sight import Share, shares_of
from vhat.logs.large.pieces import Files, Piece, blocks, collected, each_of, even_bounds, files_of, sliced
from vhat.logs.large.scratch import KeptArray, keep_arrays
from vhat.runtime.kernels import Integers

DIGEST = "\0digest"


class Regrouping:
    """Which rows make each piece. That is saved in `folder`."""

    def __init__(self, tables: Sequence[Table], ids: list[str], executor: Executor | None, folder: Path) -> None:
        self._bounds = even_bounds(tables)
        self._shares = shares_of(blocks(tables), ids, executor, folder)

    def pieces(
        self, tables: Sequence[Table], columns: Sequence[str], executor: Executor | None, folder: Path
    ) -> list[Piece]:
        """The pieces, with only these columns of the log's tables. The rows that must be copied go to `folder`."""
        schema, stretches = common_schema(tables, columns), blocks(tables)
        moved = [
            [share for share in shares if 2 * share.size <= stop - first]
            for shares, (first, stop) in zip(self._shares, pairwise(self._bounds), strict=True)
        ]
        jobs = [partial(_copied, block, moved[i], schema, folder / f"{i}.copy") for i, block in enumerate(stretches)]
        parts = defaultdict(list)
        for i, copies in enumerate(each_of(jobs, executor, "Regrouping the log")):
            for share in self._shares[i]:
                source = copies.get(share.piece) or sliced(stretches[i], share.first, share.stop)
                parts[share.piece].append(_Part(self._bounds[i], share, source))
        files, first = files_of(tables), tables[0]
        return [_Regrouped(parts[piece], schema, first.separator, first.decimals, files) for piece in sorted(parts)]


def with_digest(table: Table, used: Sequence[str]) -> Table:
    """The table with the column `DIGEST`: a hash of the cells that are not `used`, which is blank in an empty row."""
    places = {names.require(name, table.header, table.name) for name in used}
    others = [pl.nth(i) for i in range(len(table.header)) if i not in places]
    digest = pl.when(~all_blank(table.frame.collect_schema())).then(pl.struct(others).hash() if others else 0)
    frame = table.frame.select(pl.nth(range(len(table.header))), digest.cast(pl.UInt64).alias(DIGEST))
    return replace(table, frame=frame, header=[*table.header, DIGEST])


def _copied(
    block: Sequence[Table], shares: Sequence[Share], schema: Mapping[str, pl.DataType], path: Path
) -> dict[int, KeptArray]:
    """Save the rows of some shares, and say where each piece finds its own."""
    if not shares:
        return {}
    first, stop = min(share.first for share in shares), max(share.stop for share in shares)
    frame = collected(sliced(block, first, stop), schema).rechunk()
    copies = (_packed(frame[share.rows.load() - first]) for share in shares)
    return {share.piece: kept for share, kept in zip(shares, keep_arrays(copies, path), strict=True)}


def _packed(frame: pl.DataFrame) -> NDArray[np.uint8]:
    packed = io.BytesIO()
    frame.write_parquet(packed, compression="lz4", statistics=False)
    return np.frombuffer(packed.getbuffer(), np.uint8)


@dataclass(frozen=True)
class _Part:
    """A share of the block that begins at row `start`. `source` is its copy, or the stretch of the log that has it."""

    start: int
    share: Share
    source: KeptArray | Sequence[Table]

    def positions(self) -> Integers:
        return self.share.rows.load().astype(np.int64) + self.start

    def frame(self, schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
        if isinstance(self.source, KeptArray):
            return pl.read_parquet(self.source.load().tobytes())
        frame = collected(self.source, schema)
        if len(frame) == self.share.size:
            return frame
        is_own = np.zeros(len(frame), bool)
        is_own[self.share.rows.load() - self.share.first] = True
        return frame.filter(is_own)


@dataclass(frozen=True)
class _Regrouped:
    """A piece whose rows keep the order of the log. See `Table` for `separator` and `decimals`."""

    parts: Sequence[_Part]
    schema: Mapping[str, pl.DataType]
    separator: str | None
    decimals: Mapping[str, str]
    files: Files

    def __call__(self) -> Sequence[Table]:
        frame = pl.concat([part.frame(self.schema) for part in self.parts])
        table = _RegroupedTable(self.files[0].name, frame.lazy(), frame.columns, 1, frame.height, piece=self)
        return [replace(table, separator=self.separator, decimals=self.decimals, is_piece=True)]

    def positions(self) -> Integers:
        return np.concatenate([part.positions() for part in self.parts])


@dataclass(frozen=True)
class _RegroupedTable(Table):
    """Regrouped rows, which know the file and the row that they came from."""

    piece: _Regrouped = field(kw_only=True)

    def files(self, rows: int) -> list[tuple[str, int]]:
        files = self.piece.files
        stops = self.piece.positions().searchsorted(np.cumsum([file.rows for file in files]))
        return [(file.name, int(stop)) for file, stop in zip(files, stops, strict=True)]

    def place(self, row: int) -> str:
        files, position = self.piece.files, self.piece.positions()[row]
        starts = np.cumsum([0, *(file.rows for file in files)])
        number = starts.searchsorted(position, "right") - 1
        return f"{files[number].name}, row {position - starts[number] + files[number].first_row}"
