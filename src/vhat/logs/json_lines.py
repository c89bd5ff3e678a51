"""JSON Lines, or one JSON array of objects."""

import io
from pathlib import Path

import polars as pl

from vhat.logs.table import Table
from vhat.logs.text import as_utf8


def open_json(path: Path, encoding: str | None) -> Table:
    """Types are told from every row, so that a late fraction does not meet a column of integers."""
    content, head, notes = as_utf8(path, encoding)
    data = io.BytesIO((content.read_bytes() if isinstance(content, Path) else content).removeprefix(b"\xef\xbb\xbf"))
    read = pl.read_json if head.lstrip().startswith("[") else pl.read_ndjson
    frame = read(data, infer_schema_length=None)
    return Table(str(path), frame.lazy(), frame.columns, first_row=1, notes=notes)
