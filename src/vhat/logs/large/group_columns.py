"""Which group each episode of a large log belongs to, and its place in the log's order.

A piece cannot name its groups alone: "1" and "1.0" are one group in a column of numbers, and two in a column that
also holds words. So each piece reports its cells as they are spelled, and the groups are made from all the reports.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from vhat.data.episodes import Episodes
from vhat.data.groups import refuse_too_many
from vhat.data.labels import Labels
from vhat.logs.cells.rows import Rows
from vhat.logs.episodes.findings import Findings
from vhat.logs.episodes.origin import Cells, cells_in, labels_in
from vhat.logs.formats.table import Table, common_schema
from vhat.logs.large import pieces
from vhat.logs.large.pieces import Files, Piece, each_of
from vhat.logs.large.survey import Part, Survey
from vhat.logs.spellings.labelling import distinct, labelled
from vhat.runtime.kernels import Codes, Integers


class Spellings(NamedTuple):
    """The distinct ways in which a piece's episodes fill the group columns, and how many steps go with each."""

    cells: list[Cells]
    steps: Integers


@dataclass(frozen=True)
class GroupedPart:
    """A part of a log, beside a `piece` that has the same rows with the group columns."""

    part: Part
    piece: Piece
    schema: Mapping[str, pl.DataType]
    has_episodes: bool

    def spellings(self) -> Spellings:
        """Even a piece without episodes is asked, since any row may show that a column is text."""
        if not self.has_episodes:
            return Spellings(self._spelled(np.zeros(0, np.uint32))[1], np.zeros(0, np.int64))
        episodes, first_rows = self.part.episodes()
        spelling, cells = self._spelled(first_rows)
        refuse_too_many(labels_in(cells)[1])
        return Spellings(cells, np.bincount(spelling, episodes.lengths).astype(np.int64))

    def episodes(self) -> tuple[Episodes, Codes, Codes]:
        """The episodes, the row at which each begins, and the number of its spelling among `spellings`."""
        episodes, first_rows = self.part.episodes()
        return episodes, first_rows, self._spelled(first_rows)[0]

    def ranks(self, rows: Codes, files: Files) -> Integers:
        """For some rows, where their id is first met in the whole log. In memory, episodes come in that order."""
        reading = self.part.reading
        assert reading.whole_log is not None
        ids = reading.settings.roles.of("episode")
        codes, labels = labelled(*Rows.load(self.part.piece(), ids, labels=ids).distinct(ids), in_order=False)
        codes = np.minimum(codes, len(labels))  # Rows without an id share one more code.
        met_at = _in_reading_order(self.part.piece.positions(), files, reading.whole_log)
        firsts = np.full(len(labels) + 1, met_at.max())
        np.minimum.at(firsts, codes, met_at)
        return firsts[codes[rows]]

    def _spelled(self, rows: Codes) -> tuple[Codes, list[Cells]]:
        """The number of each row's spelling, and the cells of each spelling."""
        columns = list(self.schema)
        loaded = Rows.load([self._narrowed(table) for table in self.piece()], columns, labels=columns)
        cells = cells_in(loaded, columns, rows)
        numbers, found = distinct(pl.DataFrame({str(i): column.codes for i, column in enumerate(cells)}))
        return numbers, [Cells(codes.to_numpy(), column.values) for codes, column in zip(found, cells, strict=True)]

    def _narrowed(self, table: Table) -> Table:
        """Only the group columns, in the types that hold their values from every file."""
        return replace(table, frame=pieces.typed_as(table, self.schema), header=list(self.schema))


def grouped_parts(survey: Survey, columns: list[str], executor: Executor | None, folder: Path) -> list[GroupedPart]:
    """The survey's parts with their group columns. For an interleaved log, those are regrouped into `folder`."""
    schema = common_schema(survey.tables, columns)
    found: Sequence[Piece] = [part.piece for part in survey.parts]
    if survey.regrouping:
        found = survey.regrouping.pieces(survey.tables, columns, executor, folder)
    beside = zip(survey.parts, found, survey.sizes.counts, strict=True)
    return [GroupedPart(part, piece, schema, count > 0) for part, piece, count in beside]


def find_groups(parts: Sequence[GroupedPart], executor: Executor | None) -> tuple[Labels, Integers, list[Codes]]:
    """The groups, the number of steps in each, and for each part the group of each of its spellings."""
    reports = list(each_of([part.spellings for part in parts], executor, "Finding the groups"))
    columns = zip(*(report.cells for report in reports), strict=True)
    codes, groups = labels_in([_joined(column) for column in columns])
    refuse_too_many(groups)
    steps = np.bincount(codes, np.concatenate([report.steps for report in reports])).astype(np.int64)
    return groups, steps, np.split(codes, np.cumsum([len(report.steps) for report in reports])[:-1])


def _joined(column: Sequence[Cells]) -> Cells:
    """One column's cells from several pieces, one after another."""
    numbers, values = distinct(pl.concat([cells.values for cells in column], how="vertical_relaxed"))
    of_pieces = np.split(numbers, np.cumsum([len(cells.values) for cells in column])[:-1])
    return Cells(np.concatenate([own[cells.codes] for own, cells in zip(of_pieces, column, strict=True)]), values)


def _in_reading_order(positions: Integers, files: Files, found: Findings) -> Integers:
    """How many rows are read before those at some positions. A file that runs newest first is read from the bottom."""
    sizes = np.array([file.rows for file in files])
    stops = sizes.cumsum()
    file = stops.searchsorted(positions, "right")
    within = positions - (stops - sizes)[file]
    newest_first = found.newest_first()
    is_reversed = np.array([file.name in newest_first for file in files])
    before = stops[-1] - stops if found.files_run_backwards() else stops - sizes
    return before[file] + np.where(is_reversed[file], sizes[file] - 1 - within, within)
