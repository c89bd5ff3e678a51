"""Excel and OpenDocument workbooks."""

from collections.abc import Collection
from pathlib import Path

import fastexcel

from vhat.core.errors import InputError, listing
from vhat.logs import names
from vhat.logs.table import HEADER_ROWS, Table, best_header


def open_workbook(path: Path, wanted: Collection[str]) -> Table:
    """The one sheet that holds the wanted columns."""
    book = fastexcel.read_excel(path)
    sheets = {
        name: book.load_sheet(name, header_row=None, skip_rows=0, n_rows=HEADER_ROWS, dtypes="string")
        for name in book.sheet_names
    }
    headers = {}
    for name, sheet in sheets.items():
        if rows := [[(cell or "").strip() for cell in row] for row in sheet.to_polars().rows()]:
            at = best_header(rows, wanted)
            headers[name] = names.header_score(rows[at], wanted), at, rows[at]
    if not headers:
        raise InputError(f"{path} is empty. Give a workbook with a header and a row for each step.")
    best = max(score for score, _, _ in headers.values())
    name, *others = (name for name, (score, _, _) in headers.items() if score == best)
    if others and best:
        raise InputError(
            f"The sheets {listing([name, *others])} of {path} all have the log's columns. Save the one that you "
            "mean as a file of its own, or pass polars.read_excel(path, sheet_name=...)."
        )
    _, at, header = headers[name]
    frame = book.load_sheet(name, header_row=None, skip_rows=at + 1, schema_sample_rows=None).to_polars()
    return Table(str(path), frame.lazy(), header, at + 2, frame.height)
