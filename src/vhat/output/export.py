"""Tables as CSV, Parquet or JSON: results, policies and logs.

A table that vhat loads back has a version, in a constant column that is left out for version 1:

1. The cells are as they stand.
2. Except in Parquet, text and column names bear the guard of `vhat.output.formula_guard`. A log or a policy may
   have more columns, whose names begin with ``vhat_``.

A file has the lowest version that can hold its content.
"""

from __future__ import annotations

import json
import math
from typing import TYPE_CHECKING, Any

from vhat.output.files import PathLike, file_format, replacing
from vhat.runtime.forks import require_polars

if TYPE_CHECKING:
    import polars as pl

FORMATS = ("csv", "parquet", "json")
LOG_FORMATS = ("parquet", "csv", "csv.gz")

VERSION_COLUMN = "vhat_format"
NEWEST_VERSION = 2
LEARNED_FROM_COLUMN = "vhat_learned_from"
"""In a saved policy, the fingerprint of the log that it was learned from."""
OWN_COLUMNS = {
    "began": "vhat_began",
    "cluster": "vhat_cluster",
    "saved_duration": "vhat_duration",
    "saved_accrued": "vhat_accrued",
    "saved_outcome": "vhat_outcome",
    "saved_waiting": "vhat_waiting",
    "saved_start_day": "vhat_start_day",
}
"""The columns that a saved log may have beyond those of version 1, by their role."""
FACT_COLUMNS = {
    "time_unit": "vhat_time_unit",
    "counts_waits": "vhat_counts_waits",
    "marks_ends": "vhat_marks_ends",
    "are_markov": "vhat_markov",
    "reward_unit": "vhat_reward_unit",
}
"""Further columns, which have the same value in every row, by the attribute of the episodes that they hold."""


def write(
    table: pl.DataFrame,
    facts: dict[str, Any],
    path: PathLike,
    formats: tuple[str, ...] = FORMATS,
    *,
    loads_back: bool = False,
) -> None:
    """Save in the format that the file's name asks for. Only JSON has room for the facts."""
    require_polars()
    name = file_format(path, formats)
    with replacing(path) as draft:
        if name == "parquet":
            (_versioned(table) if loads_back and _has_own_columns(table) else table).write_parquet(draft)
        elif name == "json":
            draft.write_bytes(as_json(table, facts).encode())
        elif name == "csv":
            _for_spreadsheets(table, loads_back).write_csv(draft)
        else:
            _for_spreadsheets(table, loads_back).write_csv(draft, compression="gzip", check_extension=False)


def as_csv(table: pl.DataFrame, *, loads_back: bool = False) -> str:
    """In full precision, with an apostrophe before text that a spreadsheet would run as a formula."""
    return _for_spreadsheets(table, loads_back).write_csv()


def _for_spreadsheets(table: pl.DataFrame, loads_back: bool) -> pl.DataFrame:
    """The table with the formula guard. If it `loads_back`, its version tells the reader to take the guard off."""
    from vhat.output.formula_guard import guarded

    safe = guarded(table)
    needs_version = loads_back and (safe is not None or _has_own_columns(table))
    safe = table if safe is None else safe
    return _versioned(safe) if needs_version else safe


def _has_own_columns(table: pl.DataFrame) -> bool:
    return any(name.startswith("vhat_") for name in table.columns)


def _versioned(table: pl.DataFrame) -> pl.DataFrame:
    import polars as pl

    return table.with_columns(pl.lit(NEWEST_VERSION).alias(VERSION_COLUMN))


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
