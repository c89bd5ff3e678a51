"""The verb `read`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vhat.core.episodes import Episodes
from vhat.core.errors import InputError, choice, hint, listing, plural
from vhat.core.kernels import Flags
from vhat.core.labels import Labels
from vhat.logs import conditions, doubts, names
from vhat.logs.assembly import Assembly
from vhat.logs.clock import MICROS, Clock
from vhat.logs.columns import Coded
from vhat.logs.fields import convert
from vhat.logs.origin import LogOrigin
from vhat.logs.roles import Roles, assign, wanted
from vhat.logs.rows import Rows
from vhat.logs.sources import open_tables
from vhat.logs.spelling import Spelling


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
    order: str | None = None,
    elapsed: str | None = None,
    as_of: Any = None,
    outcome: str | None = None,
    propensity: str | None = None,
    where: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
) -> Episodes:
    """Read a log in which a row is one step: a state, perhaps an action, and the reward earned on leaving it.

    A column that bears an argument's name is used without being named, except for `order` and `outcome`.

    Args:
        source: a file, a glob, a folder, a data frame, a dict of columns, or a Minari dataset.
        episode: rows with the same id are one episode, even when episodes are interleaved.
        next_state: where each step led, and so where a cut episode stopped.
        terminated, truncated: a column of flags or an SQL condition, for episodes that ended or were cut.
        terminal: the states that end an episode. One that reaches none was cut in its last state.
        order: a number or a time by which to sort each episode.
        elapsed: `"seconds"`, `"minutes"`, `"hours"` or `"days"`: the reward is the time to the next row.
        as_of: when the log was exported, by default its latest time. Cut episodes have waited until then.
        outcome: a column that is paid once, at an episode's end.
        propensity: the probability with which the logged action was chosen.
        where: an SQL condition that rows must meet.
        encoding, separator, decimal, day_first: how the file is written, where that cannot be told from it.
    """
    named = {"episode": episode, "state": state, "action": action, "reward": reward, "next_state": next_state}
    named |= {"terminated": terminated, "truncated": truncated, "order": order, "outcome": outcome}
    named |= {"propensity": propensity, "where": where}
    given = {role: value for role, value in named.items() if value is not None}
    if elapsed is not None:
        choice("elapsed", elapsed, MICROS)
        if order is None or reward is not None:
            raise InputError("With elapsed, the reward is the time to the next row. Give order, and no reward.")
    elif as_of is not None:
        raise InputError("as_of counts the time that open episodes have waited, so it needs elapsed. Give both.")

    tables = open_tables(source, wanted(given), encoding, separator)
    roles = assign(given, tables[0])
    if elapsed:
        roles = replace(roles, columns={role: some for role, some in roles.columns.items() if role != "reward"})
    doubts.require_enough(roles, tables[0], has_terminal=terminal is not None, has_elapsed=bool(elapsed))
    labels = roles.of("episode", "state", "action", "next_state", "terminated", "truncated", "outcome")
    rows = Rows.load(tables, roles.used, labels, numbers=roles.of("reward", "propensity"))
    for name in roles.of("state", "action"):
        if isinstance(column := rows.columns[name], Coded) and name not in roles.of("episode"):
            column.sort()
    reading = _Reading(roles, terminal, elapsed, as_of, Spelling(decimal, day_first))
    try:
        return reading.episodes(rows)
    except InputError:
        # Looking for empty rows only once one has got in the way keeps clean files fast.
        if (filled := rows.without_empty()) is None:
            raise
    return reading.episodes(filled)


@dataclass(frozen=True)
class _Reading:
    roles: Roles
    terminal: Any
    elapsed: str | None
    as_of: Any
    spelling: Spelling

    def episodes(self, every_row: Rows) -> Episodes:
        rows, roles = every_row, self.roles
        notes = [note for table in rows.tables for note in table.notes][:3]
        if not len(rows):
            raise InputError(f"{rows.tables[0].name} has a header but no rows. Give it a row for each step.")
        if condition := roles.conditions.get("where"):
            every_row = every_row.without_empty() or every_row
            rows = every_row.where(conditions.met(every_row, condition, self.spelling)[0])
            if not len(rows):
                raise InputError(f"No row of {rows.tables[0].name} meets the condition {condition!r}. Loosen it.")
            notes.append(f"The condition {condition!r} left out {plural(len(every_row) - len(rows), 'row')}.")

        fields = convert(rows, roles, self.spelling)
        clock, until = self._clock(rows, every_row) if "order" in roles else (None, None)
        terminal = None if self.terminal is None else _terminal(self.terminal, fields.states)
        assembly = Assembly(rows, roles, fields, terminal, clock, until)
        episodes = assembly.episodes(LogOrigin(rows.tables, rows.ends))
        notes += [*(clock.notes if clock else ()), *assembly.notes]
        for labels, noun in ((fields.states, "states"), (fields.actions, "actions"), (fields.ids, "episode ids")):
            notes += doubts.differing_in_case(labels, noun)
        if episodes.rarely_repeats:
            notes.append(
                "Nearly every state is distinct, as if its column were continuous or an id, so few are seen often "
                "enough to average. Group the states into fewer."
            )
        return replace(episodes, notes=tuple(notes))

    def _clock(self, rows: Rows, every_row: Rows) -> tuple[Clock, float | None]:
        """The rows' times and, with `elapsed`, the time of the export."""
        column = self.roles["order"]
        if rows is every_row or rows.kept is None:
            whole = clock = Clock.read(rows, column, self.elapsed, self.spelling)
        else:
            # The rows that `where` left out still tell how dates are written, and when the log was exported.
            timed = every_row.where(every_row[column].is_not_null().to_numpy() | _among(every_row, rows))
            whole = Clock.read(timed, column, self.elapsed, self.spelling)
            clock = replace(whole, ticks=whole.ticks[_among(timed, rows)])
        if not self.elapsed:
            return clock, None
        if self.as_of is None:
            filtered = map(names.folded, conditions.columns(self.roles.conditions.get("where", "true")))
            return clock, (clock if names.folded(column) in filtered else whole).ticks.max()
        until = clock.moment(self.as_of, self.spelling.day_first)
        remedy = "Give the time of the export or, to go back to an earlier time, leave later rows out with where."
        rows.refuse(clock.ticks > until, "time", column, f"is after as_of ({self.as_of})", remedy)
        return clock, until


def _among(rows: Rows, some: Rows) -> Flags:
    return np.isin(np.arange(len(rows)) if rows.kept is None else rows.kept, some.positions(None), kind="table")


def _terminal(given: Any, states: Labels) -> Flags:
    """A mask of the terminal states. One that never turns up is fine, unless it looks misspelled."""
    single = isinstance(given, str) or not isinstance(given, Iterable)
    listed = [given] if single or (len(states.names) > 1 and states.find(given) is not None) else list(given)
    codes = [states.find(state) for state in listed]
    absent = [state for state, code in zip(listed, codes, strict=True) if code is None]
    words = [state for state in states if isinstance(state, str)] if absent else []
    for state in absent:
        if len(absent) == len(listed) or str(state).casefold() in map(str.casefold, words):
            raise InputError(
                f"The terminal state {state!r} is not in the log.{hint(state, words[:1000])} "
                f"Its states are {listing(states, 12)}."
            )
    mask = np.zeros(len(states), bool)
    mask[[code for code in codes if code is not None]] = True
    return mask
