"""One self-contained page about a result."""

import base64
import io
import math
from importlib.resources import files

from jinja2 import Environment

from vhat.display.plot import plot
from vhat.output.files import PathLike, file_format, replacing
from vhat.results.result import Result

MOST_ROWS = 2000


def report(result: Result, path: PathLike, *, command: str | None = None) -> None:
    """Write a page that opens offline: the answer in words, a picture, a sortable table, and how to reproduce it."""
    file_format(path, ("html", "htm"))
    picture, figure, page = io.BytesIO(), plot(result), result.page()
    figure.savefig(picture, format="png", dpi=130)
    columns, omitted = page.cells(MOST_ROWS)
    header, *texts = zip(*columns, strict=True)
    numeric = [dtype.is_numeric() for dtype in page.table.dtypes]
    keys = (
        [
            max(min(value, 1e308), -1e308) if is_number and value is not None and not math.isnan(value) else None
            for value, is_number in zip(row, numeric, strict=True)
        ]
        for row in page.table.head(MOST_ROWS).rows()
    )
    template = Environment(autoescape=True).from_string(
        files("vhat.display").joinpath("report.html").read_text("utf-8")
    )
    html = template.render(
        lead=page.lead,
        notes=page.notes,
        picture=base64.b64encode(picture.getvalue()).decode(),
        header=list(zip(header, numeric, strict=True)),
        rows=[zip(cells, row, numeric, strict=True) for cells, row in zip(texts, keys, strict=True)],
        omitted=omitted,
        command=command or result.call,
    )
    with replacing(path) as draft:
        draft.write_text(html, "utf-8")
