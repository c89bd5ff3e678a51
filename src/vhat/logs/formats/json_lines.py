"""JSON Lines, or one JSON array of objects."""

import codecs
import io
import json
import re
from pathlib import Path
from typing import Any

import polars as pl

from vhat.errors import InputError
from vhat.logs.formats.python_values import from_cells
from vhat.logs.formats.table import Table
from vhat.logs.formats.text import as_utf8


def open_json(path: Path, encoding: str | None) -> Table:
    """Types are told from every row, so that a late fraction does not meet a column of integers."""
    content, head, notes = as_utf8(path, encoding)
    data = (content.read_bytes() if isinstance(content, Path) else content).removeprefix(codecs.BOM_UTF8)
    is_array = head.lstrip().startswith("[")
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    frame = _typed_by_polars(data, is_array)
    if frame is None:
        frame = _typed_by_cell(path, data, is_array)
    return Table(str(path), frame.lazy(), frame.columns, 1, frame.height, notes=notes)


def _typed_by_polars(data: bytes, is_array: bool) -> pl.DataFrame | None:
    """The fast way. None if it fails, or if it turned fractions into text that a decimal comma could then misread."""
    try:
        frame = (pl.read_json if is_array else pl.read_ndjson)(io.BytesIO(data), infer_schema_length=None)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return None
    for column in frame:
        if column.dtype == pl.String and column.str.contains(r"^-?\d+\.\d+$").any():
            key = re.escape(column.name.encode()) if column.name.isascii() else b""
            if re.search(key + rb'"\s*:\s*-?\d+[.eE]', data):
                return None
    return frame


def _typed_by_cell(path: Path, data: bytes, is_array: bool) -> pl.DataFrame:
    """The standard library is slow, but takes values of any type, and says where JSON goes wrong."""
    if is_array:
        steps = _parsed(path, data, 0)
    else:
        steps = [_parsed(path, line, skipped) for skipped, line in enumerate(data.split(b"\n")) if line.strip()]
    for row, step in enumerate(steps, 1):
        if not isinstance(step, dict):
            raise InputError(f'{path}, row {row} is not a JSON object. Write each step as in {{"state": "A"}}.')
    names = dict.fromkeys(name for step in steps for name in step)
    return pl.DataFrame({name: from_cells([step.get(name) for step in steps]) for name in names})


def _parsed(path: Path, document: bytes, skipped_lines: int) -> Any:
    """The standard library would accept NaN and Infinity, so they are first made into something that it refuses."""
    try:
        if (spoiled := re.sub(rb"NaN|Infinity", b"?", document)) != document:
            json.loads(spoiled)
        return json.loads(document)
    except json.JSONDecodeError as error:
        raise InputError(
            f"Cannot read {path}, line {skipped_lines + error.lineno}: it is not JSON at character {error.colno} "
            f"({error.msg}). Correct it; JSON has no NaN, no comments and no trailing commas."
        ) from None
