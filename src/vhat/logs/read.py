"""The verb `read`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from vhat.data.episodes import Episodes
from vhat.data.large_log import LargeLog
from vhat.data.time_units import MICROS
from vhat.errors import InputError, choice
from vhat.logs.episodes import checks, unnamed_times
from vhat.logs.episodes.reader import Settings
from vhat.logs.episodes.reading import Reading
from vhat.logs.episodes.roles import Roles, assign, wanted
from vhat.logs.formats import names, own_files
from vhat.logs.formats.sources import implied_roles, open_tables
from vhat.logs.formats.table import Table, explained
from vhat.logs.large.streaming import ParquetLog, can_stream
from vhat.logs.spellings.labelling import differ_in_precision
from vhat.logs.spellings.settings import Spelling
from vhat.runtime.recording import recorded


@recorded
def read(
    source: Any,
    *,
    episode: str | Sequence[str] | None = None,
    state: str | Sequence[str] | None = None,
    action: str | Sequence[str] | None = None,
    reward: str | None = None,
    next_state: str | Sequence[str] | None = None,
    terminated: str | None = None,
    truncated: str | None = None,
    terminal: Any = None,
    order: str | Sequence[str] | None = None,
    elapsed: str | None = None,
    as_of: Any = None,
    outcome: str | None = None,
    propensity: str | None = None,
    where: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
) -> Episodes | LargeLog:
    """Read a log in which a row is one step: a state, perhaps an action, and the reward earned on leaving it.

    A column that bears an argument's name is used without being named, except for `order` and `outcome`.
    The result is `Episodes`, except that Parquet of over 20 million rows stays in its files, as a `LargeLog`.

    Args:
        source: a file, a glob, a folder, a data frame, a dict of columns, a list of episodes, or a Minari
            dataset or its id.
        episode: rows with the same id are one episode, even when episodes are interleaved.
        reward: a column, or an SQL formula such as ``COALESCE(paid, 0)``, ``status = 'won'`` or ``-1``.
        next_state: where each step led, and so where a cut episode stopped.
        terminated, truncated: a column of flags or an SQL condition, for episodes that ended or were cut.
        terminal: the states that end an episode, or the values of one state column that do. An id ends at its
            first terminal row. An episode that reaches none was cut in its last state.
        order: one or more columns of numbers or times by which to sort each episode, or `"file"` for none.
        elapsed: a unit from `"seconds"` to `"years"`. The reward is then the time to the next row.
        as_of: when the log was exported, by default its latest time. Cut episodes have waited until then.
        outcome: a column that is paid once, at an episode's end.
        propensity: the probability with which the logged action was chosen.
        where: an SQL condition that rows must meet. A window of time cuts episodes; others only skip steps.
        encoding, separator, decimal, day_first: how the file is written, where that cannot be told from it.
    """
    named = {"episode": episode, "state": state, "action": action, "reward": reward, "next_state": next_state}
    named |= {"terminated": terminated, "truncated": truncated, "order": order, "outcome": outcome}
    named |= {"propensity": propensity, "where": where}
    given = {role: value for role, value in named.items() if value is not None}
    tables = open_tables(source, wanted(given), encoding, separator)
    given = implied_roles(tables) | given
    keeps_file_order = _means_file_order(given.get("order"), tables[0])
    if keeps_file_order:
        del given["order"]
    if elapsed is not None:
        choice("elapsed", elapsed, MICROS)
        if "order" not in given or reward is not None:
            raise InputError("With elapsed, the reward is the time to the next row. Give order, and no reward.")
    elif as_of is not None:
        raise InputError("as_of counts the time that open episodes have waited, so it needs elapsed. Give both.")

    roles = assign(given, tables[0])
    if elapsed:
        roles = replace(roles, columns={role: some for role, some in roles.columns.items() if role != "reward"})
    checks.require_enough(roles, tables[0], has_terminal=terminal is not None, has_elapsed=bool(elapsed))
    if not (keeps_file_order or "order" in roles or "next_state" in roles):
        roles = replace(roles, columns={**roles.columns, "unnamed_times": unnamed_times.columns(tables, roles)})
    roles = replace(roles, columns={**roles.columns, **own_files.own_roles(tables)})
    tables = _with_alike_labels(tables, roles)
    time_unit = elapsed or own_files.time_unit(tables)
    terminal = list(terminal) if isinstance(terminal, Iterator) else terminal
    reading = Reading(Settings(roles, terminal, elapsed, as_of, Spelling(decimal, day_first), time_unit))
    return ParquetLog(tables, reading) if can_stream(tables, reading) else reading.whole(tables)


def _means_file_order(order: Any, table: Table) -> bool:
    """Whether `order` is "file", and the log has no column of numbers by that name."""
    if order not in ("file", ["file"]):
        return False
    if names.find("file", table.header, table.name) is None:
        return True
    with explained(table.name):
        first = table.frame.select(table.column("file")).head(1).collect().to_series()
        return first.cast(pl.Float64, strict=False).has_nulls()


def _with_alike_labels(tables: list[Table], roles: Roles) -> list[Table]:
    """The tables, with a label column as text if its numbers differ in precision between them. See `alike`."""
    for name in roles.of("episode", "state", "action", "next_state") if len(tables) > 1 else ():
        places = [names.require(name, table.header, table.name) for table in tables]
        located = list(zip(tables, places, strict=True))
        if differ_in_precision([table.frame.collect_schema().dtypes()[at] for table, at in located]):
            tables = [replace(table, frame=table.frame.with_columns(pl.nth(at).cast(str))) for table, at in located]
    return tables
