"""Excel and OpenDocument workbooks."""

from collections.abc import Callable, Collection
from functools import cache, partial
from pathlib import Path

import fastexcel
import polars as pl

from vhat.errors import InputError, listing
from vhat.logs.formats import names
from vhat.logs.formats.python_values import as_text
from vhat.logs.formats.table import HEADER_ROWS, Table, best_header
from vhat.logs.spellings.labelling import MISSING_WORDS

_DAY_ZERO = "1899-12-31 "
_DURATION = r"^(1899-12-31|190\d-\d\d-\d\d) \d\d:"
"""A workbook keeps a time of day or a duration as a date soon after its day zero."""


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
    frame = _cells(partial(book.load_sheet, name, header_row=None, skip_rows=at + 1))
    return Table(str(path), frame.lazy(), header, at + 2, frame.height)


def _cells(load: Callable[..., fastexcel.ExcelSheet]) -> pl.DataFrame:
    """The cells under the header. One that shows an error, such as #NAME?, is a blank."""
    try:
        return load(schema_sample_rows=None, dtype_coercion="strict").to_polars()
    except (fastexcel.UnsupportedColumnTypeCombinationError, fastexcel.CalamineCellError):
        view = cache(lambda dtype: load(dtypes=dtype).to_polars())
        return pl.DataFrame([_column(name, view) for name in view("string").columns])


def _column(name: str, view: Callable[[str], pl.DataFrame]) -> pl.Series:
    """A column whose cells may differ in type. `view` gives the sheet in one type, with null where a cell is not that.

    The view as text rounds numbers, and the view as floats parses text. Only true numbers and flags are Booleans.
    """
    text, is_number = view("string")[name], view("boolean")[name].is_not_null()
    if text.count() and text.str.contains(_DURATION).all():
        return view("duration")[name]
    if not is_number.any():
        return text.str.strip_prefix(_DAY_ZERO)
    if text.is_in(["true", "false"]).all() and is_number.sum() == text.count():
        return view("boolean")[name]
    numbers = view("float")[name]
    if (is_number | text.str.strip_chars().is_in(["", *MISSING_WORDS])).all():
        return numbers.set(~is_number, None)
    is_number &= ~text.is_in(["true", "false"]).fill_null(False)
    return pl.Series(name, map(as_text, numbers), pl.String).zip_with(is_number, text)
