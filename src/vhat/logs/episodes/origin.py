"""The way back from episodes to the rows of their log."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from vhat.data.labels import Labels
from vhat.errors import InputError
from vhat.logs.cells.rows import Rows
from vhat.logs.episodes.settings import Settings
from vhat.logs.formats.table import Table, common_schema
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
    settings: Settings | None = None

    def labels(self, columns: list[str], rows: Codes) -> tuple[Codes, Labels]:
        """A blank is a label too: None, which comes last."""
        require_polars()
        loaded = Rows.load(self.tables, columns, labels=columns)
        self._require_unchanged(loaded.ends)
        return labels_in(cells_in(loaded, columns, rows))

    def cells(self, columns: list[str], rows: Codes) -> list[pl.Series]:
        """Some columns in some rows, as the log has them. One pass, which keeps no other row."""
        require_polars()
        schema, order = common_schema(self.tables, columns), rows.argsort(kind="stable")
        rising, ends = rows[order].astype(np.int64), [0]
        found = [pl.DataFrame(schema=schema)]
        for table in self.tables:
            ends.append(ends[-1])
            for batch in table.batches([table.column(name).cast(dtype) for name, dtype in schema.items()]):
                first, stop = rising.searchsorted([ends[-1], ends[-1] + len(batch[0])])
                found.append(pl.DataFrame(dict(zip(schema, batch, strict=True)))[rising[first:stop] - ends[-1]])
                ends[-1] += len(batch[0])
        self._require_unchanged(np.array(ends[1:]))
        return pl.concat(found, rechunk=True)[order.argsort(kind="stable")].get_columns()

    def _require_unchanged(self, ends: Integers) -> None:
        if not np.array_equal(ends, self.ends):
            raise InputError(f"{self.tables[0].name} has changed since it was read. Read it again.")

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
