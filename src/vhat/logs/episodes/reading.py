"""From tables to episodes, once it is settled what each column means."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.labels import Labels
from vhat.data.measurements import rarely_repeats
from vhat.errors import InputError
from vhat.logs.cells.columns import Coded
from vhat.logs.cells.rows import Rows
from vhat.logs.episodes import checks, clusters, terminal, totals, unnamed_times
from vhat.logs.episodes.assembly import NoSteps
from vhat.logs.episodes.fields import SAVED_NUMBERS
from vhat.logs.episodes.findings import Findings
from vhat.logs.episodes.ordering import clocks_of
from vhat.logs.episodes.origin import LogOrigin
from vhat.logs.episodes.reader import Reader
from vhat.logs.episodes.settings import Settings
from vhat.logs.formats.table import Table

Found = TypeVar("Found")


@dataclass(frozen=True)
class Reading:
    """How to read a log. For a piece of a large one, `whole_log` has what all its pieces are known to show.

    `remarks` are the notes on the arguments, which need no row to be read.
    """

    settings: Settings
    whole_log: Findings | None = None
    remarks: tuple[str, ...] = ()

    def whole(self, tables: Sequence[Table]) -> Episodes:
        """The episodes of a whole log, with its notes."""
        found = Findings()
        episodes = self.episodes(tables, found)
        return replace(episodes, notes=self.notes(tables, found, episodes.states, episodes.actions, episodes.steps))

    def episodes(self, tables: Sequence[Table], found: Findings) -> Episodes:
        """The episodes in some tables. `found` gets what their rows show, even if there is an error."""

        def assembled(reader: Reader) -> Episodes:
            return reader.episodes(LogOrigin(tables, reader.rows.ends, len(tables) > 1, self.settings))

        return self._with_reader(tables, found, assembled)

    def first_stop(self, tables: Sequence[Table]) -> int | None:
        """How many rows there are up to the first stop of an episode, unless only the last row is one."""
        try:
            return self._with_reader(tables, Findings(), Reader.first_stop)
        except NoSteps:
            return None

    def latest_time(self, tables: Sequence[Table]) -> tuple[Fraction, int | None] | None:
        """The latest time in some tables, and the ticks in a second if it is a Unix time. None if they have no time."""
        settings, columns = self.settings, self.settings.roles.of("order")
        rows = Rows.load(tables, columns)
        filled = np.logical_and.reduce([unnamed_times.is_filled(rows[name]) for name in columns])
        if not filled.any():
            return None
        rows = rows if filled.all() else rows.where(filled)
        clock = clocks_of(rows, columns, settings.time_unit, settings.spelling)[0]
        return clock.exact(clock.ticks.max().item()), clock.unix_per_second

    def conclusions(self, found: Findings) -> tuple[Any, ...]:
        """All that a piece goes by in the findings of the whole log."""
        settings, roles = self.settings, self.settings.roles
        windows = None
        if condition := roles.conditions.get("where"):
            from vhat.logs.episodes.selection import windows_in

            windows = windows_in(condition, settings.clock_column, found.compared)
        return (
            found.newest_first(),
            found.files_run_backwards(),
            found.backward_time(),
            found.mixed_labels(),
            terminal.named_column(settings.terminal, found.states),
            found.latest,
            found.window_ends_early(),
            found.mixes_dates_and_numbers(),
            windows,
        )

    def notes(
        self, tables: Sequence[Table], found: Findings, states: Labels, actions: Labels | None, steps: int
    ) -> tuple[str, ...]:
        """All that there is to say about a log."""
        found.notes.require_a_reward()
        notes = [note for table in tables for note in table.notes][:3]
        notes += [*self.remarks, *found.notes.sentences()]
        if "cluster" not in self.settings.roles:
            notes += clusters.notes_on_workers(found.counts["ids"], found.counts["episodes"], found.tallies)
        notes += checks.differing_in_case(states, "states") + checks.differing_in_case(actions, "actions")
        if rarely_repeats(states, steps):
            notes.append(
                "Nearly every state is distinct, as if its column were continuous or an id, so few are seen often "
                "enough to average. For a table of values, group the states into fewer."
            )
        return tuple(notes)

    def _with_reader(self, tables: Sequence[Table], found: Findings, use: Callable[[Reader], Found]) -> Found:
        """Looking for empty rows and totals only once there is a sign of them keeps clean files fast."""
        roles = self.settings.roles
        labels = roles.of("episode", "state", "action", "next_state", "terminated", "truncated", "outcome", "cluster")
        numbers = roles.of("reward", "rate", "propensity", "duration", *SAVED_NUMBERS)
        rows = Rows.load(tables, roles.used, labels, numbers)
        is_suspect, fault = totals.are_suspected(rows, roles), None
        for name in roles.of("state", "action"):
            if isinstance(column := rows.columns[name], Coded) and name not in roles.of("episode"):
                column.sort()
        if not is_suspect:
            try:
                return use(Reader(rows, self.settings, found, self.whole_log))
            except InputError as error:
                fault = error

        filled = rows.without_empty() or rows
        are_totals = totals.find(filled, roles, self.settings.spelling)
        if fault and filled is rows and not are_totals.any():
            raise fault
        found.clear()
        found.counts["empty_rows"] += len(rows) - len(filled)
        found.notes.add("Left out: ", int(are_totals.sum()), "row", " of totals.")
        return use(Reader(filled.where(~are_totals), self.settings, found, self.whole_log))
