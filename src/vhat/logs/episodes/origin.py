"""The way back from episodes to the rows of their log."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from vhat.data.labels import Labels
from vhat.errors import InputError
from vhat.logs.cells.rows import Rows
from vhat.logs.formats.table import Table
from vhat.logs.spellings.labelling import BLANK, labelled
from vhat.runtime.forks import require_polars
from vhat.runtime.kernels import Codes, Integers


@dataclass(frozen=True)
class LogOrigin:
    """Columns that no role used are not kept in memory, but read when they are asked for."""

    tables: Sequence[Table]
    ends: Integers
    names_files: bool
    """Whether the log has several files, so that a row's number alone does not find it."""

    def labels(self, columns: list[str], rows: Codes) -> tuple[Codes, Labels]:
        """A blank is a label too: None, which comes last."""
        require_polars()
        loaded = Rows.load(self.tables, columns, labels=columns)
        if not np.array_equal(loaded.ends, self.ends):
            raise InputError(f"{self.tables[0].name} has changed since it was read. Read it again.")
        return labels_in(cells_in(loaded, columns, rows))

    def row_numbers(self, rows: Codes) -> pl.DataFrame:
        part = self.ends.searchsorted(rows, "right")
        shifts = np.array([table.first_row for table in self.tables]) - np.append(0, self.ends[:-1])
        files = {"file": pl.Series([table.name for table in self.tables])[part]} if self.names_files else {}
        return pl.DataFrame(files | {"row": rows + shifts[part]})


class Cells(NamedTuple):
    """A column in some rows: `values` has all its distinct cells as they are spelled, and `codes` picks from them."""

    codes: Codes
    values: pl.DataFrame


def cells_in(loaded: Rows, columns: list[str], rows: Codes) -> list[Cells]:
    """The cells of each column in some rows."""
    found = (loaded.distinct([name]) for name in columns)
    return [Cells(codes[rows], values) for codes, values in found]


def labels_in(columns: Sequence[Cells]) -> tuple[Codes, Labels]:
    """The code of each row's label, and the sorted labels. A blank is a label too: None, which comes last."""
    parts = []
    for cells in columns:
        codes, labels = labelled(cells.codes, cells.values, in_order=False)
        parts.append(labels.to_series().gather(pl.Series(codes).set(pl.Series(codes == BLANK), None)))
    frame = pl.DataFrame(parts)
    labels = frame.unique().sort(pl.all(), nulls_last=True)
    found = frame.join(labels.with_row_index("\0code"), on=frame.columns, nulls_equal=True, maintain_order="left")
    return found["\0code"].to_numpy(), Labels(labels.columns, labels)
