"""A result's table as CSV, Parquet or JSON."""

from __future__ import annotations

import json
import math
from typing import TYPE_CHECKING, Any

from vhat.core.forks import require_polars
from vhat.core.output import PathLike, file_format, replacing

if TYPE_CHECKING:
    import polars as pl

FORMATS = ("csv", "parquet", "json")


def write(table: pl.DataFrame, facts: dict[str, Any], path: PathLike) -> None:
    """Save in the format that the file's name asks for. Only JSON has room for the facts."""
    require_polars()
    name = file_format(path, FORMATS)
    with replacing(path) as draft:
        if name == "parquet":
            table.write_parquet(draft)
        else:
            draft.write_bytes((as_csv(table) if name == "csv" else as_json(table, facts)).encode())


def as_csv(table: pl.DataFrame) -> str:
    """In full precision, with an apostrophe before text that a spreadsheet would run as a formula."""
    import polars as pl

    def guarded(text: pl.Series) -> pl.Series:
        runs = text.str.contains(r"^\s*[=+@-]|^[\t\r]") & ~text.str.contains(r"^[+-][\d.,]*([eE][+-]?\d+)?%?$")
        return ("'" + text).zip_with(runs.fill_null(False), text)

    columns = [guarded(column) if column.dtype == pl.String else column for column in table]
    return pl.DataFrame(dict(zip(guarded(pl.Series(table.columns)), columns, strict=True))).write_csv()


def as_json(table: pl.DataFrame, facts: dict[str, Any]) -> str:
    """One object with the facts and, under ``table``, the rows. JSON has null for NaN and for infinity."""
    members = [f"{json.dumps(name)}: {json.dumps(_finite(fact), default=str)}" for name, fact in facts.items()]
    return "{" + ", ".join([*members, f'"table": {table.write_json()}']) + "}\n"


def _finite(fact: Any) -> Any:
    if isinstance(fact, dict):
        return {name: _finite(part) for name, part in fact.items()}
    if isinstance(fact, list | tuple):
        return list(map(_finite, fact))
    return None if isinstance(fact, float) and not math.isfinite(fact) else fact
