"""A page's table as the cells of an HTML one."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from vhat.output.printing import Page


class Cell(NamedTuple):
    """`key` is what a number sorts by. It is empty for an unknown number, and None for anything else."""

    text: str
    key: float | str | None


class Table(NamedTuple):
    header: list[Cell]
    rows: list[list[Cell]]
    omitted: list[str]

    @classmethod
    def of(cls, page: Page, most_rows: int) -> Table:
        texts, omitted = page.cells(most_rows)
        header, columns = [], []
        for (name, *cells), column in zip(texts, page.table.head(most_rows), strict=True):
            is_number = column.dtype.is_numeric()
            header.append(Cell(name, "" if is_number else None))
            columns.append([Cell(t, _key(x) if is_number else None) for t, x in zip(cells, column, strict=True)])
        return cls(header, [list(row) for row in zip(*columns, strict=True)], omitted)


def _key(number: Any) -> float | str:
    return "" if number is None or math.isnan(number) else float(f"{max(min(number, 1e308), -1e308):.15g}")
