"""Arguments that say how a file is written, where the log has nothing that they could apply to."""

from collections.abc import Sequence

import polars as pl

from vhat.logs.episodes.settings import Settings
from vhat.logs.formats.sources import is_encoded
from vhat.logs.formats.table import Table, common_schema
from vhat.logs.sql import conditions

_NUMBERS = ("reward", "rate", "outcome", "propensity", "duration", "order", "as_of")
_TIMES = ("order", "as_of", "unnamed_times")


def notes(tables: Sequence[Table], settings: Settings, encoding: str | None, separator: str | None) -> list[str]:
    """A sentence for each such argument."""
    roles, spelling = settings.roles, settings.spelling
    in_sql = [name for text in roles.conditions.values() for name in conditions.columns(text)]
    quotes_a_time = isinstance(settings.as_of, str) or any("'" in text for text in roles.conditions.values())
    found = []
    if encoding is not None and not any(map(is_encoded, tables)):
        found.append("encoding was not used: the log is not a text file.")
    if separator is not None and not any(table.separator for table in tables):
        found.append("separator was not used: the log is not a CSV file.")
    if spelling.decimal is not None and not _has_text(tables, roles.of(*_NUMBERS) + in_sql):
        found.append("decimal was not used: no column of numbers is stored as text.")
    if spelling.day_first is not None and not (quotes_a_time or _has_text(tables, roles.of(*_TIMES) + in_sql)):
        found.append("day_first was not used: no column of dates is stored as text.")
    return found


def _has_text(tables: Sequence[Table], columns: list[str]) -> bool:
    return any(dtype in (pl.String, pl.Categorical, pl.Enum) for dtype in common_schema(tables, columns).values())
