"""The arguments of `read` that concern time: which go together, and what `order` and `as_of` name."""

import re
from collections.abc import Mapping
from typing import Any

import polars as pl

from vhat.data.time_units import MICROS
from vhat.errors import InputError, choice
from vhat.logs.episodes.settings import LAST_ROW
from vhat.logs.formats import names
from vhat.logs.formats.table import Table, explained


def unit_of(elapsed: str | None, time_unit: str | None) -> str | None:
    """The one unit that the two arguments name."""
    for name, unit in (("elapsed", elapsed), ("time_unit", time_unit)):
        if unit is not None:
            choice(name, unit, MICROS)
    if elapsed and time_unit and elapsed != time_unit:
        raise InputError(
            f"elapsed counts time in {elapsed}, and time_unit in {time_unit}. A log has one unit: leave out time_unit."
        )
    return elapsed or time_unit


def require_agreement(given: Mapping[str, Any], elapsed: str | None, time_unit: str | None, as_of: Any) -> None:
    """Refuse arguments that contradict each other, or that need a clock which no column gives."""
    if "duration" in given and "order" in given:
        raise InputError(
            "order and duration would each say how long a step lasts. Give order if the rows have times, or "
            "duration if they have lengths of time and already stand in order."
        )
    if "duration" in given and as_of is not None:
        raise InputError("With duration, an open episode's last row says how long it was followed. Leave out as_of.")
    if elapsed and "rate" in given:
        raise InputError(
            f'elapsed is a rate of 1, so it does not go with rate. Give time_unit="{elapsed}" in its place.'
        )
    if "order" not in given and "duration" not in given:
        if as_of is not None:
            raise InputError("as_of is a time on the log's clock. Give order, with the column that holds the times.")
        for name, value in (("elapsed", elapsed), ("rate", given.get("rate")), ("time_unit", time_unit)):
            if value is not None:
                raise InputError(
                    f"{name} needs to know how long each step lasts. Give order, with the column that holds the "
                    "times, or duration, with the one that holds lengths of time."
                )


def names_a_column(as_of: Any, table: Table) -> bool:
    """Whether `as_of` is meant as a column. Every time has a digit, so other text can be nothing else."""
    if not isinstance(as_of, str):
        return False
    is_there = names.find(as_of, table.header, table.name) is not None
    if as_of == LAST_ROW:
        return is_there and bool(_first_value(as_of, table).cast(pl.String).str.contains(r"^\W*\d|\d.*\d").any())
    return is_there or bool(as_of.strip() and not re.search(r"\d", as_of))


def means_file_order(order: Any, table: Table) -> bool:
    """Whether `order` is "file", and the log has no column of numbers by that name."""
    if order not in ("file", ["file"]):
        return False
    if names.find("file", table.header, table.name) is None:
        return True
    return not _first_value("file", table).cast(pl.Float64, strict=False).count()


def _first_value(column: str, table: Table) -> pl.Series:
    with explained(table.name):
        return table.frame.select(table.column(column)).drop_nulls().head(1).collect().to_series()
