"""A policy from a table with the columns ``state, action[, probability]``."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from vhat.data.labels import Labels
from vhat.data.policy import TablePolicy
from vhat.data.timed_policy import MOST_ENTRIES, TimedPolicy
from vhat.errors import InputError, listing
from vhat.logs.cells import values
from vhat.logs.cells.rows import Rows
from vhat.logs.episodes.fields import labels_of, refuse_blank
from vhat.logs.episodes.roles import Roles
from vhat.logs.formats import code_pages, names
from vhat.logs.formats.own_files import without_guard
from vhat.logs.formats.sources import open_tables
from vhat.logs.formats.table import Table
from vhat.logs.spellings.labelling import BLANK
from vhat.output.export import LEARNED_FROM_COLUMN
from vhat.runtime.kernels import Floats

_GROUPED = r"^\s*-?[1-9]\d{0,2}([.,'\s]\d{3})+\s*$"


def read_policy(source: Any, states: Labels | None, actions: Labels | None) -> TablePolicy | TimedPolicy:
    """A policy for a source with these states and actions, which are None where they are not known beforehand.

    The state's columns bear the states' names, or are all those beside the action and the probability.
    """
    state_names = states.names if states else ()
    tables = open_tables(source, {"state", "action", "probability", *map(names.folded, state_names)}, None, None)
    tables = [_without_thousands_marks(table, states) for table in tables]
    policy = _from_tables(tables, state_names)
    _refuse_a_wrong_code_page(tables, policy, states, actions)
    # A solution in the first format has the formula guard, and no version to say so.
    if (unknown := _unknown_guarded_labels(policy, states, actions)) and not any(table.is_parquet for table in tables):
        with suppress(InputError):  # Without their apostrophes, two states may be one.
            bare = _from_tables(list(map(without_guard, tables)), state_names)
            if _unknown_guarded_labels(bare, states, actions) < unknown:
                return bare
    return policy


def _without_thousands_marks(table: Table, states: Labels | None) -> Table:
    """Where the source's states are whole numbers, a spreadsheet's 1,500 or 1.500 is one of them.

    A column in which every cell ends in .000 has three decimals instead.
    """
    frame, types = table.frame, list(table.frame.collect_schema().items())
    for part in states.columns if states else ():
        place = names.find(_saved_name(part.name, table), table.header, table.name) if part.dtype.is_integer() else None
        if place is not None and types[place][1] == pl.String:
            cells = pl.col(types[place][0])
            is_grouped = cells.str.contains(_GROUPED) & ~cells.str.contains(r"^\s*(-?\d+[.,]000)?\s*$").all()
            frame = frame.with_columns(pl.when(is_grouped).then(cells.str.replace_all(r"[^\d-]", "")).otherwise(cells))
    return table if frame is table.frame else replace(table, frame=frame, scan=None)


def _refuse_a_wrong_code_page(
    tables: Sequence[Table], policy: TablePolicy | TimedPolicy, states: Labels | None, actions: Labels | None
) -> None:
    if not any(map(code_pages.guess_of, tables)):
        return
    for own, known in ((policy.states, states), (policy.actions, actions)):
        if unknown := [label for label in own if known and not str(label).isascii() and known.find(label) is None]:
            raise InputError(
                f"{tables[0].name} is not UTF-8, and under the encoding that was guessed it names {listing(unknown)}, "
                "which the source does not have. Save it as UTF-8."
            )


def _unknown_guarded_labels(policy: TablePolicy | TimedPolicy, states: Labels | None, actions: Labels | None) -> int:
    """How many of the policy's texts begin with an apostrophe, and are in none of the source's labels."""
    guarded = _with_apostrophe(policy.states if states else None) | _with_apostrophe(
        policy.actions if actions else None
    )
    return len(guarded and guarded - _with_apostrophe(states) - _with_apostrophe(actions))


def _with_apostrophe(labels: Labels | None) -> set[str]:
    texts = [column for column in labels.columns if column.dtype == pl.String] if labels else []
    return {text for column in texts for text in column.filter(column.str.starts_with("'"))}


def _saved_name(name: str, table: Table) -> str:
    """A part of the state that is named like one of the policy's own columns is saved with an underscore."""
    is_taken = name in ("action", "probability", "steps_left", "value")
    return f"{name}_" if is_taken and f"{name}_" in table.header else name


def _from_tables(tables: Sequence[Table], own_names: tuple[str, ...]) -> TablePolicy | TimedPolicy:
    table = tables[0]
    state_names = tuple(_saved_name(name, table) for name in own_names)

    def starting(role: str) -> list[str]:
        return [name for name in table.header if names.folded(name).partition(".")[0] == role]

    action = starting("action")
    probability, timing = (starting(role) if role not in state_names else [] for role in ("probability", "steps_left"))
    others = [
        name for name in table.header if name and name not in (*action, *probability, *timing, LEARNED_FROM_COLUMN)
    ]
    own = all(names.find(name, others, table.name) is not None for name in state_names)
    state = (
        list(state_names) if own and state_names else starting("state") or [name for name in others if name != "value"]
    )
    if not action or not state or len(state) != (len(state_names) or len(state)):
        raise InputError(
            f"A policy table needs the columns {listing([*(state_names or ['state']), 'action'], 12)}, and may "
            f"have 'probability'. {table.name} has {listing(table.header, 12)}."
        )
    roles = Roles({"state": state, "action": action}, {})
    rows = Rows.load(tables, [*state, *action, *probability, *timing])
    rows = rows.without_empty() or rows
    if not len(rows):
        raise InputError(f"The policy table {table.name} has no rows. Give one for each state in which it acts.")
    found: dict[str, tuple[Any, Labels]] = {role: labels_of(rows, roles, role) for role in ("state", "action")}
    for role, (codes, _) in found.items():
        refuse_blank(rows, roles, role, codes == BLANK, "Fill it in or remove the row.")
    (state_codes, states), (action_codes, actions) = found.values()
    learned_from = _learned_from(table)
    chances = _chances(rows, probability[0]) if probability else np.ones(len(rows))

    if timing:
        left = values.numbers(rows, timing[0], None)
        unfit = ~((left >= 1) & (left % 1 == 0) & (left * len(states) <= MOST_ENTRIES))
        rows.refuse(
            unfit, "number of steps left", timing[0], "is not a whole number from 1, or is too large", "Correct it."
        )
        if (chances < 1).any():
            shape = int(left.max()), len(states), len(actions)
            if np.prod(shape) > MOST_ENTRIES:
                raise InputError(f"{table.name} makes a policy of over {MOST_ENTRIES:,} entries. Use fewer steps left.")
            cells = np.ravel_multi_index((left.astype(np.int64) - 1, state_codes, action_codes), shape)
            tables_by_time = np.bincount(cells, chances, int(np.prod(shape))).reshape(shape).astype(np.float64)
            return TimedPolicy.from_probabilities(states, actions, tables_by_time, learned_from)
        chosen = np.full((int(left.max()), len(states)), -1)
        chosen[left.astype(np.int64) - 1, state_codes] = action_codes
        if (chosen >= 0).sum() < len(rows):
            raise InputError(f"{table.name} has two rows for one state and number of steps left. Keep one.")
        return TimedPolicy(states, actions, chosen, learned_from=learned_from)

    keys = state_codes.astype(np.int64) * len(actions) + (action_codes if probability else 0)
    repeated = np.ones(len(rows), bool)
    repeated[np.unique(keys, return_index=True)[1]] = False
    remedy = "Keep one row for each state, or give each of its actions a probability."
    rows.refuse(repeated, "state", state[0], "has an entry already", remedy)
    probabilities = np.zeros((len(states), len(actions)))
    probabilities[state_codes, action_codes] = chances
    return TablePolicy(states, actions, probabilities, learned_from)


def _chances(rows: Rows, column: str) -> Floats:
    chances = values.numbers(rows, column, None)
    rows.refuse(~((chances >= 0) & (chances <= 1)), "probability", column, "is not in [0, 1]", "Correct it.")
    return chances


def _learned_from(table: Table) -> str | None:
    if LEARNED_FROM_COLUMN not in table.header:
        return None
    cells = table.frame.select(table.column(LEARNED_FROM_COLUMN).cast(pl.String)).collect().to_series()
    return next(filter(None, cells), None)
