"""The stages from loaded rows to episodes: sort the rows, outline the episodes, apply `where`, and assemble."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from vhat.data.episodes import Episodes
from vhat.data.origin import Origin
from vhat.errors import InputError
from vhat.logs.cells.clock import Clock
from vhat.logs.cells.rows import Rows
from vhat.logs.episodes import checks, clusters, duplicates, terminal, unnamed_times
from vhat.logs.episodes.assembly import Assembly, NoSteps, only_stops
from vhat.logs.episodes.fields import OF_STEPS, OF_THE_OUTLINE, Converter
from vhat.logs.episodes.findings import Findings
from vhat.logs.episodes.follow_up import FollowUp, ask_if_on_study_time
from vhat.logs.episodes.ordering import clocks_of, sorted_runs
from vhat.logs.episodes.outline import Outline, outlined
from vhat.logs.episodes.runs import Runs
from vhat.logs.episodes.settings import Settings
from vhat.logs.spellings.labelling import BLANK, labelled
from vhat.runtime.kernels import Flags

if TYPE_CHECKING:
    from vhat.logs.episodes.selection import Selection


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
        self.clocks = clocks_of(self.rows, self.roles.of("order"), settings.time_unit, settings.spelling)
        self.clock = self._clock()
        if settings.rows_are_episodes:
            self.ids = Runs(len(self.rows), None, np.arange(len(self.rows)))
        else:
            self.ids = sorted_runs(self.rows, self.fields.episode, self._keys, own, self.whole)

    def episodes(self, origin: Origin) -> Episodes:
        self._remark_on_the_order()
        outline, fields, rows, clock = self._outline(), self.fields, self.rows, self.clock
        if not len(outline.runs):
            raise self._no_row_is_left()
        if outline.runs.size < len(rows):
            runs, present = outline.runs.renumbered()
            outline, rows = replace(outline, runs=runs), rows.only(self.roles.used_by_steps).where(present)
            clock = clock and replace(clock, ticks=clock.ticks[present])
            fields = replace(fields, episode=None if fields.episode is None else fields.episode[present])
        if rows is not self.rows or self.selection:
            fields = replace(self._converter(rows).fields(OF_STEPS), ids=fields.ids, episode=fields.episode)

        assembly = Assembly(rows, self.settings, fields, outline, clock, self.notes)
        self._remark_on_defaults(assembly)
        episodes = self._with_dependence(assembly.episodes(origin))
        if self.is_whole:
            name = rows.tables[0].name
            if assembly.only_waits.sum() == episodes.steps:
                raise only_stops(name)
            ask_if_on_study_time(self.own, name)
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

    def _clock(self) -> Clock | None:
        """The first column of `order`, if it holds times. Plain numbers do only where their unit is named."""
        if not self.clocks:
            return None
        has_clock = self.clocks[0].times is not None or self.settings.time_unit is not None
        self.own.counts["with_clock" if has_clock else "without_clock"] += 1
        if has_clock and not self.whole.mixes_dates_and_numbers():
            return self.clocks[0]
        if self.settings.accrues or self.settings.has_as_of:
            name = "rate" if self.settings.accrues else "as_of"
            raise InputError(
                f'{name} needs a clock, and "{self.roles["order"]}" holds plain numbers. '
                'Name their unit, as in time_unit="days".'
            )
        return None

    def _converter(self, rows: Rows) -> Converter:
        settings, words = self.settings, () if self.is_whole else self.whole.mixed_labels()
        terminal, types = repr(settings.terminal), self.own.label_types
        return Converter(rows, self.roles, settings.spelling, settings.time_unit, words, terminal, label_types=types)

    def _remark_on_defaults(self, assembly: Assembly) -> None:
        settings, roles = self.settings, self.roles
        has_whole_episodes = "episode" in roles or (settings.rows_are_episodes and "next_state" not in roles)
        if has_whole_episodes and not settings.names_ends:
            if settings.accrues and "episode" in roles and "state" in roles:
                assembly.ask_about_open_episodes()
            self.notes.add("Nothing marks where episodes end, so all were taken as finished.")
        if "state" not in roles:
            self.notes.add("No column was named as the state, so all rows are in one state.")
        if "rate" in roles and settings.time_unit is None:
            self.notes.add("The rate was taken as a reward for each day. For another unit, give time_unit.")

    def _with_dependence(self, episodes: Episodes) -> Episodes:
        """The episodes with their `clusters` and `are_markov`. For a piece, the survey has the last word on both."""
        by_id = clusters.of_ids(episodes.id_codes)
        ids = len(episodes) if by_id is None else int(by_id[-1]) + 1
        self.own.counts.update(ids=ids, episodes=len(episodes))
        self.own.tallies.update(clusters.tallies_of(episodes, by_id))
        are_workers = self.is_whole and clusters.are_workers(ids, self.own.tallies)
        found = clusters.joined(episodes.clusters, None if are_workers else by_id)
        if "next_state" in self.roles and "episode" not in self.roles and not self.settings.rows_are_episodes:
            cut = len(episodes) - int(episodes.ended.sum())
            self.own.counts.update(not_continued=cut, continued=episodes.steps - len(episodes))
        return replace(episodes, clusters=found, are_markov=episodes.are_markov or self.own.are_lone_transitions())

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
            raise unnamed_times.question(self.rows.tables[0], backwards, "duration" in self.roles)
        if keys:
            loaded = [each for each in (self.fields.state, self.fields.reward) if each is not None]
            repeats = duplicates.count(self.rows, ids, keys, loaded)
            self.own.counts["duplicates"] += repeats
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
        return outlined(self.rows, ids, self.fields, self.terminal, self.settings, holes, self.notes)

    def _outline(self) -> Outline:
        outline, selection = self._unfiltered_outline(), self.selection
        keep, inside, kept = None, None, None
        if selection:
            selection.count_trends(self.ids if "next_state" in self.roles else outline.runs, self.own.compared)
            keep, (inside, kept) = selection.keep, selection.divided(self.whole.compared)
        follow_up, exports = None, None
        if self.clock:
            follow_up = FollowUp(self.rows, self.clock, self.settings, keep, inside, self.own, self.whole)
            exports = follow_up.exports(outline)
            outline = outline.timed(self.clock.ticks, exports)
        if inside is not None and kept is not None and "next_state" not in self.roles:
            outline = self._in_window(outline, inside, exports)
            stays = outline.runs.in_order(kept)
            outline = outline if stays.all() else outline.skipping(stays)
        if follow_up:
            follow_up.remark(outline)
        return outline

    def _in_window(self, outline: Outline, as_filed: Flags, exports: NDArray[Any] | None) -> Outline:
        runs, settings = outline.runs, self.settings
        inside = runs.in_order(as_filed)
        closes_if_cut = settings.rows_show_arrivals and not settings.accrues and "duration" not in self.roles
        if exports is None:
            return outline if inside.all() else outline.in_window(inside, closes_if_cut)

        # A window on a count, such as ``step <= 3``, may drop a row from before the export. The wait that this row
        # ended is over. Where reward accrues, the row stays to show when and how.
        ticks, export = runs.in_order(self.clocks[0].ticks), exports.repeat(runs.lengths)
        ends_a_wait = np.roll(inside & ~runs.is_last(), 1) & ~inside & (ticks < export)
        stop = exports.astype(np.result_type(exports, ticks))
        stop[runs.lasts.searchsorted(np.flatnonzero(ends_a_wait))] = ticks[ends_a_wait]
        inside = (inside & (ticks <= export)) | (ends_a_wait & settings.accrues)
        return outline if inside.all() else outline.in_window(inside, closes_if_cut, stop)
