"""Tables that vhat saved, restored to what they were before. `vhat.output.export` describes their versions."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from vhat.data.time_units import MICROS
from vhat.errors import InputError
from vhat.logs.formats.table import Table, explained
from vhat.output.export import FACT_COLUMNS, NEWEST_VERSION, OWN_COLUMNS, VERSION_COLUMN
from vhat.output.formula_guard import unguarded, unguarded_names

_ROWS_FOR_VERSION = 10_000
"""Every row states the version, so only empty rows could come before the first that does."""


def restored(table: Table) -> Table:
    """A table of version 2 without its formula guard. Any other keeps its apostrophes."""
    if version_of(table) < 2:
        return table
    table = replace(table, header=["" if name == VERSION_COLUMN else name for name in table.header])
    return table if table.is_parquet else without_guard(table)


def without_guard(table: Table) -> Table:
    """The same table with the formula guard taken off its text and its column names."""
    columns = enumerate(table.frame.collect_schema().items())
    frame = table.frame.with_columns(
        unguarded(pl.nth(i)).alias(name) for i, (name, dtype) in columns if dtype == pl.String
    )
    return replace(table, frame=frame, header=unguarded_names(list(table.header)), scan=None)


def version_of(table: Table) -> int:
    """The version of the layout that a table states, or else 1."""
    if VERSION_COLUMN not in table.header:
        return 1
    cells = pl.nth(list(table.header).index(VERSION_COLUMN)).cast(pl.String).str.strip_chars()
    stated = table.frame.head(_ROWS_FOR_VERSION).select(cells.filter(cells != "").first()).collect().item() or "1"
    if stated.removesuffix(".0") not in map(str, range(1, NEWEST_VERSION + 1)):
        raise InputError(
            f'{table.name} has {stated!r} in the column "{VERSION_COLUMN}", and this vhat knows the formats up to '
            f"{NEWEST_VERSION}. If a newer vhat wrote the file, upgrade vhat."
        )
    return int(float(stated))


def own_roles(tables: Sequence[Table]) -> dict[str, list[str]]:
    """The roles of the columns that only vhat writes."""
    return {role: [name] for role, name in OWN_COLUMNS.items() if all(name in table.header for table in tables)}


def facts(tables: Sequence[Table]) -> dict[str, Any]:
    """The attributes of `Episodes` that saved logs state. What only some of the files claim does not hold for all."""
    stated = {name: {_stated(table, column) for table in tables} for name, column in FACT_COLUMNS.items()}
    found: dict[str, Any] = {}
    if "saved_duration" in own_roles(tables):
        found["time_unit"] = _one_unit(stated["time_unit"])
        if "false" in stated["marks_ends"]:
            found["marks_ends"] = False
        if stated["counts_waits"] >= {"true", "false"}:
            raise InputError(
                "In some of the files an open episode's last row is a step, and in others it is not. "
                "Read the logs with the same arguments, and save them again."
            )
        if "false" in stated["counts_waits"]:
            found["counts_waits"] = False
    if stated["are_markov"] == {"true"}:
        found["are_markov"] = True
    if len(stated["reward_unit"]) == 1 and (unit := stated["reward_unit"].pop()):
        found["reward_unit"] = unit
    return found


def _stated(table: Table, column: str) -> str | None:
    if column not in table.header:
        return None
    with explained(table.name):
        first = table.frame.select(table.column(column).cast(pl.String)).head(1).collect().to_series()
    text = next(iter(first), None)
    return text.lower() if text and column != FACT_COLUMNS["reward_unit"] else text


def _one_unit(units: set[str | None]) -> str | None:
    if len(units) > 1:
        raise InputError(f"The files count time in {' and in '.join(sorted(map(str, units)))}. Save them in one unit.")
    if not units <= set(MICROS):
        raise InputError(f'A saved log with durations needs their unit in "{FACT_COLUMNS["time_unit"]}". Restore it.')
    return units.pop()


def open_result(path: Path) -> Table | None:
    """The rows under ``"table"`` in a result that was saved as JSON, or None for any other JSON."""
    with path.open("rb") as file:
        if file.read(1) != b"{":
            return None
    try:
        rows = json.loads(path.read_bytes()).get("table")
    except ValueError:
        return None
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        return None
    frame = pl.DataFrame(rows, infer_schema_length=None)
    return Table(str(path), frame.lazy(), frame.columns, 1, frame.height)
