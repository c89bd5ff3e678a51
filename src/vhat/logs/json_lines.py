"""JSON Lines, or one JSON array of objects."""

import codecs
import io
import json
import re
from pathlib import Path

import polars as pl

from vhat.core.errors import InputError
from vhat.logs.table import Table
from vhat.logs.text import as_utf8


def open_json(path: Path, encoding: str | None) -> Table:
    """Types are told from every row, so that a late fraction does not meet a column of integers."""
    content, head, notes = as_utf8(path, encoding)
    data = (content.read_bytes() if isinstance(content, Path) else content).removeprefix(codecs.BOM_UTF8)
    is_array = head.lstrip().startswith("[")
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    try:
        frame = (pl.read_json if is_array else pl.read_ndjson)(io.BytesIO(data), infer_schema_length=None)
    except pl.exceptions.PolarsError:
        _name_the_line(path, [data] if is_array else data.split(b"\n"))
        raise
    return Table(str(path), frame.lazy(), frame.columns, 1, frame.height, notes=notes)


def _name_the_line(path: Path, documents: list[bytes]) -> None:
    """Polars says neither where JSON goes wrong nor how. The standard library does, slowly."""
    for first_line, document in enumerate(documents):
        try:
            json.loads(re.sub(rb"NaN|Infinity", b"?", document) if document.strip() else b"{}")
        except json.JSONDecodeError as error:
            raise InputError(
                f"Cannot read {path}, line {first_line + error.lineno}: it is not JSON at character {error.colno} "
                f"({error.msg}). Correct it; JSON has no NaN, no comments and no trailing commas."
            ) from None
