"""The stages from loaded rows to episodes: sort the rows, outline the episodes, apply `where`, and assemble."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from vhat.data.episodes import Episodes, Origin
from vhat.logs.cells.rows import Rows
from vhat.logs.episodes import checks, duplicates, terminal, unnamed_times
from vhat.logs.episodes.assembly import Assembly, NoSteps
from vhat.logs.episodes.fields import OF_STEPS, OF_THE_OUTLINE, Converter
from vhat.logs.episodes.findings import Findings
from vhat.logs.episodes.ordering import clocks_of, sorted_runs
from vhat.logs.episodes.outline import Outline, outlined
from vhat.logs.episodes.roles import Roles
from vhat.logs.episodes.runs import Runs
from vhat.logs.spellings.labelling import BLANK, labelled
from vhat.logs.spellings.settings import Spelling
from vhat.runtime.kernels import Flags

if TYPE_CHECKING:
    from vhat.logs.episodes.selection import Selection


@dataclass(frozen=True)
class Settings:
    """What the user has said about a log."""

    roles: Roles
    terminal: Any
    elapsed: str | None
    as_of: Any
    spelling: Spelling
    time_unit: str | None

    @property
    def clock_column(self) -> str | None:
        return next(iter(self.roles.of("order")), None)


class Reader:
    """Reads some rows, once. `own` gets what they show. For a piece, `whole_log` has what the whole log shows."""

    def __init__(self, rows: Rows, settings: Settings, own: Findings, whole_log: Findings | None) -> None:
        self.settings, self.roles, self.own, self.notes = settings, settings.roles, own, own.notes
        self.is_whole, self.whole = whole_log is None, whole_log or own
        if not len(rows):
            raise NoSteps(f"{rows.tables[0].name} has a header but no rows. Give it a row for each step.")
        self.selection: Selection | None
        self.rows, self.selection = self._selected(rows) if "where" in self.roles else (rows, None)
        if self.selection is None:
            self.fields = self._converter(self.rows).fields([*OF_THE_OUTLINE, *OF_STEPS])
        else:
            self.fields = replace(self._converter(self.rows), needed=self.selection.keep).fields(OF_THE_OUTLINE)
        self.terminal = self._terminal_mask()
        self.clocks = clocks_of(self.rows, self.roles.of("order"), settings.elapsed, settings.spelling)
        self.ids = sorted_runs(self.rows, self.fields.episode, self._keys, own, self.whole)

    def episodes(self, origin: Origin) -> Episodes:
        self._remark_on_the_order()
        outline, fields, rows = self._outline(), self.fields, self.rows
        clock = self.clocks[0] if self.settings.elapsed else None
        if not len(outline.runs):
            raise self._no_row_is_left()
        if outline.runs.size < len(rows):
            runs, present = outline.runs.renumbered()
            outline, rows = replace(outline, runs=runs), rows.only(self.roles.used_by_steps).where(present)
            clock = clock and replace(clock, ticks=clock.ticks[present])
            fields = replace(fields, episode=None if fields.episode is None else fields.episode[present])
        if rows is not self.rows or self.selection:
            fields = replace(self._converter(rows).fields(OF_STEPS), ids=fields.ids, episode=fields.episode)

        assembly = Assembly(rows, self.roles, fields, outline, clock, self.notes)
        marks_ends = self.terminal is not None or "terminated" in self.roles or "truncated" in self.roles
        if "episode" in self.roles and not marks_ends:
            if clock:
                assembly.ask_about_open_episodes()
            self.notes.add("Nothing marks where episodes end, so all were taken as finished.")
        episodes = assembly.episodes(origin, self.settings.time_unit)
        if episodes.began is not None:
            late = len(episodes) - int(episodes.began.sum())
            self.notes.add("The start leaves out ", late, "episode", " whose first rows were dropped.")
        for note in checks.differing_in_case(episodes.ids, "episode ids"):
            self.notes.add(note)
        return episodes

    def first_stop(self) -> int | None:
        """How many of the tables' rows there are up to the first stop of an episode, if that is not the last row."""
        runs = self._unfiltered_outline().runs
        return int(self.rows.positions(None)[runs.row_at(runs.lasts[0])]) + 1 if len(runs) > 1 else None

    @property
    def _keys(self) -> list[Any]:
        return [clock.ticks for clock in self.clocks]

    def _converter(self, rows: Rows) -> Converter:
        words, terminal = () if self.is_whole else self.whole.mixed_labels(), repr(self.settings.terminal)
        return Converter(rows, self.roles, self.settings.spelling, words, terminal, label_types=self.own.label_types)

    def _selected(self, rows: Rows) -> tuple[Rows, Selection]:
        """The rows that meet `where`, with those that do not but have a place in some episode."""
        from vhat.logs.episodes.selection import Selection

        rows, condition = rows.without_empty() or rows, self.roles.conditions["where"]
        selection = Selection(rows, condition, self.settings.spelling, self.settings.clock_column)
        self.notes.add(f"The condition {condition!r} left out ", int((~selection.keep).sum()), "row", ".")
        for note in selection.notes():
            self.notes.add(note)
        has_place = np.ones(len(rows), bool)
        for name in self.roles.of("episode"):
            has_place &= labelled(*rows.distinct([name]), in_order=False)[0] != BLANK
        for name in self.roles.of("order"):
            has_place &= unnamed_times.is_filled(rows[name])
        present = has_place | selection.keep
        if not present.any():
            raise self._no_row_is_left(rows)
        if not present.all():
            rows = rows.where(present)
            selection.restrict(present)
        return rows, selection

    def _no_row_is_left(self, rows: Rows | None = None) -> NoSteps:
        name, condition = (rows or self.rows).tables[0].name, self.roles.conditions["where"]
        return NoSteps(f"No row of {name} meets the condition {condition!r}. Loosen it.")

    def _terminal_mask(self) -> Flags | None:
        given, states = self.settings.terminal, self.fields.states
        if given is None:
            return None
        self.own.states = states
        if self.is_whole and len(states):
            terminal.check_spelling(given, states)
        return terminal.terminal_mask(given, states, terminal.named_column(given, self.whole.states))

    def _remark_on_the_order(self) -> None:
        for note in self.clocks[0].notes if self.clocks else ():
            self.notes.add(note)
        if self.whole.newest_first():
            self.notes.add("The log runs newest first, so it was read from the bottom up.")
        keys, ids = self._keys, self.ids
        for name in self.roles.of("unnamed_times"):
            readings = unnamed_times.ticks(self.rows, name, self.settings.spelling)
            trend = unnamed_times.trend(self._stretches(), readings)
            self.own.unnamed_times.add(name, trend)
            if not keys and readings and not readings[0].has_nulls() and trend.only_rises:
                keys = [readings[0].to_numpy()]
        if backwards := self.whole.backward_time():
            raise unnamed_times.question(self.rows.tables[0], backwards)
        if keys:
            loaded = [each for each in (self.fields.state, self.fields.reward) if each is not None]
            repeats = duplicates.count(self.rows, ids, keys, loaded)
            remedy = "They were kept: if they are not real, remove them."
            self.notes.add("Exact duplicates of other rows: ", repeats, "row", f". {remedy}")

    def _stretches(self) -> Runs:
        """The runs of rows whose order matters.

        Flags do not divide an id here. Were its rows newest first, the flag of its end would cut off its first row.
        """
        flags = self.fields.terminated
        if self.fields.episode is not None and (flags is None or not flags.all()):
            return self.ids
        return self._unfiltered_outline().runs

    def _unfiltered_outline(self) -> Outline:
        """The episodes in all rows. With `next_state`, though, a dropped row is only a missing transition."""
        ids, holes = self.ids, None
        if self.selection and "next_state" in self.roles:
            keep = ids.in_order(self.selection.keep)
            if not keep.any():
                raise self._no_row_is_left()
            ids, holes = ids.keeping(keep)[0], ids.as_filed(~np.roll(keep, -1))
        return outlined(self.rows, ids, self.fields, self.terminal, bool(self.settings.elapsed), holes, self.notes)

    def _outline(self) -> Outline:
        if self.selection is None:
            return self._timed(self._unfiltered_outline(), self._export(None))
        if "next_state" in self.roles:
            self.selection.count_trends(self.ids, self.own.compared)
            export = self._export(self.selection.divided(self.whole.compared)[0])
            return self._timed(self._unfiltered_outline(), export)

        outline = self._unfiltered_outline()
        self.selection.count_trends(outline.runs, self.own.compared)
        inside, kept = self.selection.divided(self.whole.compared)
        export = self._export(inside)
        outline = self._in_window(self._timed(outline, export), inside, export)
        keep = outline.runs.in_order(kept)
        return outline if keep.all() else outline.skipping(keep)

    def _timed(self, outline: Outline, export: float | None) -> Outline:
        return outline if export is None else outline.timed(self.clocks[0].ticks, export)

    def _in_window(self, outline: Outline, as_filed: Flags, export: float | None) -> Outline:
        runs = outline.runs
        inside = runs.in_order(as_filed)
        if export is None:
            closes_if_cut = self.terminal is not None and "terminated" not in self.roles
            return outline if inside.all() else outline.in_window(inside, closes_if_cut)

        # A window on a count, such as ``step <= 3``, may drop a row from before the export. The wait that this row
        # ended is over, so the row stays to show when and how.
        ticks = runs.in_order(self.clocks[0].ticks)
        ends_a_wait = np.roll(inside & ~runs.is_last(), 1) & ~inside & (ticks < export)
        stop = np.full(len(runs), export)
        stop[runs.lasts.searchsorted(np.flatnonzero(ends_a_wait))] = ticks[ends_a_wait]
        inside = (inside & (ticks <= export)) | ends_a_wait
        return outline if inside.all() else outline.in_window(inside, False, stop)

    def _export(self, inside: Flags | None) -> float | None:
        """With `elapsed`, the time of the export: `as_of`, or else the latest time inside the window."""
        as_of = self.settings.as_of
        if not self.settings.elapsed:
            return None
        clock = self.clocks[0]
        if as_of is None:
            ticks = clock.ticks if inside is None else clock.ticks[inside]
            self.own.latest = ticks.max().item() if len(ticks) else -np.inf
            if not len(ticks):
                raise self._no_row_is_left()
            return self.whole.latest
        moment = clock.moment(as_of, self.settings.spelling.day_first)
        late = clock.ticks > moment if self.selection is None else (clock.ticks > moment) & self.selection.keep
        remedy = "Give the time of the export or, to go back to an earlier time, leave later rows out with where."
        self.rows.refuse(late, "time", self.roles["order"], f"is after as_of ({as_of})", remedy)
        return moment
