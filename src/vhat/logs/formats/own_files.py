"""Tables that vhat saved, restored to what they were before. `vhat.output.export` describes their versions."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from vhat.errors import InputError
from vhat.logs.formats.table import Table, explained
from vhat.output.export import NEWEST_VERSION, OWN_COLUMNS, TIME_UNIT_COLUMN, VERSION_COLUMN
from vhat.output.formula_guard import unguarded, unguarded_names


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
    stated = table.frame.select(cells.filter(cells != "").first()).collect().item() or "1"
    if stated.removesuffix(".0") not in map(str, range(1, NEWEST_VERSION + 1)):
        raise InputError(
            f'{table.name} has {stated!r} in the column "{VERSION_COLUMN}", and this vhat knows the formats up to '
            f"{NEWEST_VERSION}. If a newer vhat wrote the file, upgrade vhat."
        )
    return int(float(stated))


def own_roles(tables: Sequence[Table]) -> dict[str, list[str]]:
    """The roles of the columns that only vhat writes."""
    return {role: [name] for role, name in OWN_COLUMNS.items() if all(name in table.header for table in tables)}


def time_unit(tables: Sequence[Table]) -> str | None:
    """The unit of the durations in a saved log, if it has any."""
    if "duration" not in own_roles(tables):
        return None
    units = set()
    for table in tables:
        with explained(table.name):
            units |= set(table.frame.select(table.column(TIME_UNIT_COLUMN)).head(1).collect().to_series())
    if len(units) > 1:
        raise InputError(f"The files count time in {' and in '.join(sorted(map(str, units)))}. Save them in one unit.")
    return next(iter(units), None)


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
