"""From tables to episodes, once it is settled what each column means."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from vhat.core.episodes import Episodes, rarely_repeats
from vhat.core.errors import InputError, hint, listing
from vhat.core.kernels import Flags
from vhat.core.labels import Labels
from vhat.logs import conditions, doubts, names
from vhat.logs.assembly import Assembly, NoSteps
from vhat.logs.clock import Clock
from vhat.logs.columns import Coded
from vhat.logs.fields import convert
from vhat.logs.origin import LogOrigin
from vhat.logs.remarks import Remarks
from vhat.logs.roles import Roles
from vhat.logs.rows import Rows
from vhat.logs.spelling import Spelling
from vhat.logs.table import Table

Found = TypeVar("Found")


@dataclass(frozen=True)
class Reading:
    """How to read a log. For a piece of one, `is_whole` is False, and `until` is the time of the whole's export."""

    roles: Roles
    terminal: Any
    elapsed: str | None
    as_of: Any
    spelling: Spelling
    is_whole: bool = True
    until: float | None = None

    def whole(self, tables: Sequence[Table]) -> Episodes:
        remarks = Remarks()
        episodes = self.episodes(tables, remarks)
        return replace(episodes, notes=notes(tables, remarks, episodes.states, episodes.actions, episodes.steps))

    def episodes(self, tables: Sequence[Table], remarks: Remarks | None = None) -> Episodes:
        def assembled(every_row: Rows) -> Episodes:
            assembly = self._assembly(every_row)
            found = assembly.episodes(LogOrigin(tables, every_row.ends))
            if remarks is not None:
                remarks.update(assembly.remarks)
                if not any("episode ids differ" in before for before, _, _ in remarks):
                    for note in doubts.differing_in_case(found.ids, "episode ids"):
                        remarks.add(note)
            return found

        return self._with_rows(tables, assembled)

    def first_stop(self, tables: Sequence[Table]) -> int | None:
        """How many rows there are up to the first stop of an episode, unless only the last row is one."""
        try:
            assembly = self._with_rows(tables, self._assembly)
        except NoSteps:
            return None
        return int(assembly.rows.positions(None)[assembly.lasts[0]]) + 1 if len(assembly.lasts) > 1 else None

    def export_time(self, tables: Sequence[Table]) -> tuple[float, float, float]:
        """The latest time in these tables, the time of the export as far as they tell, and the ticks in a unit."""
        where = {role: sql for role, sql in self.roles.conditions.items() if role == "where"}
        own = replace(self, roles=Roles({"order": self.roles.columns["order"]}, where))

        def timed(every_row: Rows) -> tuple[float, float, float]:
            clock, until = own._clock(*own._selected(every_row))
            assert until is not None
            return _latest(clock) if self.as_of is not None else until, until, clock.per_unit

        return own._with_rows(tables, timed)

    def terminal_mask(self, states: Labels) -> Flags | None:
        """A terminal state that never turns up is fine, unless it looks misspelled."""
        if (given := self.terminal) is None:
            return None
        single = isinstance(given, str) or not isinstance(given, Iterable)
        is_one_state = len(states.names) > 1 and not single and states.find(given) is not None
        listed = [given] if single or is_one_state else list(given)
        codes = [states.find(state) for state in listed]
        absent = [state for state, code in zip(listed, codes, strict=True) if code is None and self.is_whole]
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

    def _with_rows(self, tables: Sequence[Table], use: Callable[[Rows], Found]) -> Found:
        roles = self.roles
        labels = roles.of("episode", "state", "action", "next_state", "terminated", "truncated", "outcome")
        rows = Rows.load(tables, roles.used, labels, numbers=roles.of("reward", "propensity"))
        for name in roles.of("state", "action"):
            if isinstance(column := rows.columns[name], Coded) and name not in roles.of("episode"):
                column.sort()
        try:
            return use(rows)
        except InputError:
            # Looking for empty rows only once one has got in the way keeps clean files fast.
            if (filled := rows.without_empty()) is None:
                raise
        return use(filled)

    def _selected(self, every_row: Rows) -> tuple[Rows, Rows]:
        """The rows that meet `where`, and all that are not empty."""
        if not len(every_row):
            raise NoSteps(f"{every_row.tables[0].name} has a header but no rows. Give it a row for each step.")
        if (condition := self.roles.conditions.get("where")) is None:
            return every_row, every_row
        every_row = every_row.without_empty() or every_row
        return every_row.where(conditions.met(every_row, condition, self.spelling)[0]), every_row

    def _assembly(self, every_row: Rows) -> Assembly:
        (rows, every_row), remarks = self._selected(every_row), Remarks()
        condition = self.roles.conditions.get("where")
        remarks.add(f"The condition {condition!r} left out ", len(every_row) - len(rows), "row", ".")
        if not len(rows):
            raise NoSteps(f"No row of {rows.tables[0].name} meets the condition {condition!r}. Loosen it.", remarks)
        fields = convert(rows, self.roles, self.spelling)
        clock, until = self._clock(rows, every_row) if "order" in self.roles else (None, None)
        for note in clock.notes if clock else ():
            remarks.add(note)
        return Assembly(rows, self.roles, fields, self.terminal_mask(fields.states), clock, until, remarks)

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
        if not self.elapsed or self.until is not None:
            return clock, self.until
        if self.as_of is None:
            filtered = map(names.folded, conditions.columns(self.roles.conditions.get("where", "true")))
            return clock, _latest(clock if names.folded(column) in filtered else whole)
        until = clock.moment(self.as_of, self.spelling.day_first)
        remedy = "Give the time of the export or, to go back to an earlier time, leave later rows out with where."
        rows.refuse(clock.ticks > until, "time", column, f"is after as_of ({self.as_of})", remedy)
        return clock, until


def notes(
    tables: Sequence[Table], remarks: Remarks, states: Labels, actions: Labels | None, steps: int
) -> tuple[str, ...]:
    """All that there is to say about a log."""
    found = [note for table in tables for note in table.notes][:3] + remarks.sentences()
    found += doubts.differing_in_case(states, "states") + doubts.differing_in_case(actions, "actions")
    if rarely_repeats(states, steps):
        found.append(
            "Nearly every state is distinct, as if its column were continuous or an id, so few are seen often "
            "enough to average. Group the states into fewer."
        )
    return tuple(found)


def _latest(clock: Clock) -> float:
    return clock.ticks.max() if len(clock.ticks) else -math.inf


def _among(rows: Rows, some: Rows) -> Flags:
    return np.isin(np.arange(len(rows)) if rows.kept is None else rows.kept, some.positions(None), kind="table")
