"""One self-contained page about a result."""

from importlib.resources import files

from jinja2 import Environment

from vhat.display.plot import require_picture
from vhat.display.sections import sections_of, table_key
from vhat.display.tables import Table
from vhat.output.files import PathLike, file_format, replacing
from vhat.results.result import Result

MOST_ROWS = 2000


def report(result: Result, path: PathLike, *, command: str | None = None) -> None:
    """Write a page that opens offline: the answer in words, pictures, a sortable table, and then the method."""
    file_format(path, ("html", "htm"))
    require_picture(result, "report")
    sections, page = sections_of(result), result.page()
    template = Environment(autoescape=True, trim_blocks=True).from_string(
        files("vhat.display").joinpath("report.html").read_text("utf-8")
    )
    html = template.render(
        page=page,
        sections=sections,
        table=Table.of(page, MOST_ROWS) if page.table.height else None,
        table_key=table_key(result),
        command=command or result.call,
    )
    with replacing(path) as draft:
        draft.write_text(html, "utf-8")
