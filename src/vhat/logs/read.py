"""The verb `read`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import polars as pl

from vhat.data.episodes import Episodes
from vhat.data.large_log import LargeLog
from vhat.errors import InputError
from vhat.logs.episodes import checks, time_arguments, unnamed_times, unused_arguments
from vhat.logs.episodes.reading import Reading
from vhat.logs.episodes.roles import Roles, assign, wanted
from vhat.logs.episodes.settings import Settings
from vhat.logs.formats import code_pages, names, own_files
from vhat.logs.formats.sources import implied_roles, open_tables
from vhat.logs.formats.table import Table
from vhat.logs.large.streaming import StreamedLog, can_stream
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
    duration: str | None = None,
    time_unit: str | None = None,
    elapsed: str | None = None,
    rate: str | None = None,
    as_of: Any = None,
    outcome: str | None = None,
    propensity: str | None = None,
    cluster: str | Sequence[str] | None = None,
    where: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
) -> Episodes | LargeLog:
    """Read a log in which a row is one step: a state, perhaps an action, and the reward earned on leaving it.

    A column called `episode`, `state`, `action`, `reward`, `next_state`, `terminated`, `truncated` or `propensity`
    is used without being named.
    The result is `Episodes`, except that Parquet or CSV of over 20 million rows stays in its files, as a `LargeLog`.

    Args:
        source: a file, a glob, a folder, a data frame, a dict of columns, a list of episodes, or a Minari
            dataset or its id.
        episode: rows with the same id are one episode, even when episodes are interleaved.
        state: may be left out with `episode` or `duration`. All rows are then in one state.
        reward: a column, or an SQL formula such as ``COALESCE(paid, 0)``, ``status = 'won'`` or ``-1``.
        next_state: where each step led, and so where a cut episode stopped.
        terminated, truncated: a column of flags or an SQL condition, for episodes that ended or were cut.
        terminal: the states that end an episode, or the values of one state column that do. An id ends at its
            first terminal row. An episode that reaches none was cut in its last state.
        order: one or more columns of numbers or times by which to sort each episode, or `"file"` for none.
            Dates and times in the first are the log's clock. Plain numbers are one if their unit is named.
        duration: how long each step lasted, in place of `order`. With no `episode`, each row is a whole episode.
        time_unit: what the clock counts, from `"seconds"` to `"years"`. For dates and times, by default `"days"`.
        elapsed: a `time_unit` that also makes the time itself a reward. It adds to `reward` and `outcome`.
        rate: a column or an SQL formula, with the reward for each unit of time that the row's state lasts.
        as_of: until when open episodes were followed: a time, a column with each episode's own, or `"last"` for
            each one's last row. By default it is the log's latest time.
        outcome: a column or an SQL formula that is paid once, at an episode's end, such as ``status = 'won'``.
        propensity: the probability with which the logged action was chosen.
        cluster: columns, such as the user, that episodes which are not independent share.
        where: an SQL condition that rows must meet. A window of time cuts episodes; others only skip steps.
        encoding, separator, decimal, day_first: how the file is written, where that cannot be told from it.
    """
    named = {"episode": episode, "state": state, "action": action, "reward": reward, "next_state": next_state}
    named |= {"terminated": terminated, "truncated": truncated, "order": order, "outcome": outcome}
    named |= {"duration": duration, "rate": rate, "propensity": propensity, "cluster": cluster, "where": where}
    given = {role: value for role, value in named.items() if value is not None}
    tables = open_tables(source, wanted(given), encoding, separator)
    if len(tables) > 1 and isinstance(source, str | PathLike):
        tables = [replace(table, source=str(source)) for table in tables]
    terminal = list(terminal) if isinstance(terminal, Iterator) else terminal
    code_pages.require_letters(tables, [given, terminal])
    implied = implied_roles(tables)
    if duration is not None:
        implied.pop("order", None)
    given = implied | given
    keeps_file_order = time_arguments.means_file_order(given.get("order"), tables[0])
    if keeps_file_order:
        del given["order"]

    unit = time_arguments.unit_of(elapsed, time_unit)
    saved_roles, saved = _still_valid(own_files.own_roles(tables), own_files.facts(tables), given, unit)
    time_arguments.require_agreement(given, elapsed, None if "time_unit" in saved else time_unit, as_of)
    if time_arguments.names_a_column(as_of, tables[0]):
        given["as_of"], as_of = as_of, None

    roles = assign(given, tables[0])
    if elapsed and reward is None:
        roles = replace(roles, columns={role: some for role, some in roles.columns.items() if role != "reward"})
    checks.require_enough(roles, tables[0], has_terminal=terminal is not None, has_elapsed=bool(elapsed))
    if error := checks.missing_reward(roles, tables[0], has_elapsed=bool(elapsed)):
        saved = {**saved, "missing_reward": str(error)}
    order_is_moot = "next_state" in roles or ("duration" in roles and "episode" not in roles)
    if not (keeps_file_order or "order" in roles or order_is_moot):
        roles = replace(roles, columns={**roles.columns, "unnamed_times": unnamed_times.columns(tables, roles)})
    roles = replace(roles, columns={**saved_roles, **roles.columns})
    tables = _with_alike_labels(tables, roles)
    settings = Settings(roles, terminal, bool(elapsed), unit, as_of, Spelling(decimal, day_first), saved)
    reading = Reading(settings, remarks=tuple(unused_arguments.notes(tables, settings, encoding, separator)))
    return StreamedLog(tables, reading) if can_stream(tables, reading) else reading.whole(tables)


def _still_valid(
    roles: dict[str, list[str]], facts: dict[str, Any], given: Mapping[str, Any], unit: str | None
) -> tuple[dict[str, list[str]], dict[str, Any]]:
    """The roles and the facts of a saved log, without those that another clock or another reward makes stale."""
    stale: set[str] = set()
    if "order" in given or "duration" in given:
        stale |= {role for role in roles if role.startswith("saved_")} | {"time_unit", "counts_waits", "reward_unit"}
    elif unit and facts.get("time_unit", unit) != unit:
        raise InputError(f"This log was saved with its time in {facts['time_unit']}, not {unit}. Name no unit.")
    if given.get("reward", "reward") != "reward" or "outcome" in given:
        stale |= {"saved_accrued", "saved_outcome", "reward_unit"}
    if given.get("state", "state") != "state":
        stale.add("are_markov")
    if "terminated" in given or "truncated" in given:
        stale.add("marks_ends")
    return {k: v for k, v in roles.items() if k not in stale}, {k: v for k, v in facts.items() if k not in stale}


def _with_alike_labels(tables: list[Table], roles: Roles) -> list[Table]:
    """The tables, with a label column as text if its numbers differ in precision between them. See `alike`."""
    for name in roles.of("episode", "state", "action", "next_state") if len(tables) > 1 else ():
        places = [names.require(name, table.header, table.name) for table in tables]
        located = list(zip(tables, places, strict=True))
        if differ_in_precision([table.frame.collect_schema().dtypes()[at] for table, at in located]):
            tables = [replace(table, frame=table.frame.with_columns(pl.nth(at).cast(str))) for table, at in located]
    return tables
