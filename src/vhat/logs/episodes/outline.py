"""Which rows make up each episode, and how it began and stopped.

The outline is drawn from all of a log's rows, before `where` drops any. A dropped row may be the one that shows an end.
"""

from dataclasses import dataclass, fields, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vhat.errors import InputError
from vhat.logs.cells.rows import Rows
from vhat.logs.episodes.counted_notes import CountedNotes
from vhat.logs.episodes.fields import Fields
from vhat.logs.episodes.runs import Runs
from vhat.logs.episodes.settings import Settings
from vhat.runtime.kernels import Flags, Floats


@dataclass(frozen=True)
class Outline:
    """A run of rows for each episode, and an item for each episode in every array.

    Attributes:
        ended: whether the episode reached an end.
        closes: whether its last row is no step, and only shows the state in which it stopped.
        began: whether its first row is its true beginning. None if that goes for all.
        truncated: whether it was cut by a flag on its last row, and so was last seen there.
        lasts_until_next_row: whether its last row's state lasted until the next row of its id.
        outcome: the last outcome in its rows, or NaN.
        stop: with times in `order`, the time until which its last row's state lasted.
    """

    runs: Runs
    ended: Flags
    closes: Flags
    truncated: Flags
    lasts_until_next_row: Flags
    began: Flags | None = None
    outcome: Floats | None = None
    stop: NDArray[Any] | None = None

    @property
    def awaits_export(self) -> Flags:
        """Which episodes were still in their last state when the log was exported."""
        return ~(self.ended | self.truncated | self.lasts_until_next_row)

    def keeping(self, keep: Flags) -> "Outline":
        """The outline with only some of its places. An episode that loses all its rows is gone."""
        runs, survives = self.runs.keeping(keep)
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, runs=runs, **{name: x[survives] for name, x in own.items() if isinstance(x, np.ndarray)})

    def timed(self, ticks: NDArray[Any], exports: NDArray[Any]) -> "Outline":
        """The outline with `stop`. An open episode has waited until its id's next row, or else until its export."""
        runs = self.runs
        last_seen = ticks[runs.row_at(runs.lasts + self.lasts_until_next_row)]
        return replace(self, stop=np.where(self.awaits_export, exports, last_seen))

    def in_window(self, inside: Flags, closes_if_cut: bool, stop_if_cut: Any = None) -> "Outline":
        """The outline as an export of a window's rows would show it. `inside` is in order."""
        is_cut = ~inside[self.runs.lasts]
        began = inside[self.runs.firsts]
        return replace(
            self,
            ended=self.ended & ~is_cut,
            truncated=self.truncated & ~is_cut,
            lasts_until_next_row=np.where(is_cut, self.stop is None, self.lasts_until_next_row),
            closes=np.where(is_cut, closes_if_cut, self.closes),
            began=began if self.began is None else began & self.began,
            stop=None if self.stop is None else np.where(is_cut, stop_if_cut, self.stop),
        ).keeping(inside)

    def skipping(self, keep: Flags) -> "Outline":
        """The outline without some steps. A row that shows the terminal state stays, unless no step is left."""
        lasts = self.runs.lasts
        stays = self.closes & self.ended & np.logical_or.reduceat(keep, self.runs.firsts)
        keep = keep.copy()
        keep[lasts[stays]] = True
        return replace(self, closes=self.closes & keep[lasts]).keeping(keep)


def outlined(
    rows: Rows,
    ids: Runs,
    found: Fields,
    terminal: Flags | None,
    settings: Settings,
    holes: Flags | None,
    notes: CountedNotes,
) -> Outline:
    """Divide each id's run of rows into episodes.

    `terminal` marks states. `holes` marks the rows, as filed, whose next row `where` has dropped.
    """
    flags = [ids.in_order(each) for each in (found.terminated, found.truncated) if each is not None]
    id_ends = ids.is_last()
    stops = reduce(np.logical_or, flags, id_ends)
    gaps = None
    if found.next_state is not None:
        gaps = np.append(ids.in_order(found.next_state)[:-1] != ids.in_order(found.state)[1:], True)

    if terminal is not None:
        ends = ids.in_order(_is_among(terminal, found.state))
        if found.next_state is not None and gaps is not None:
            ends |= ids.in_order(_is_among(terminal, found.next_state)) & (gaps | stops)
        if found.episode is not None and (ends & ~stops).any():
            after = _after_first(ends, np.flatnonzero(stops))
            remedy = "If such rows are new episodes, mark the ends with terminated."
            notes.add("Left out: ", int(after.sum()), "row", f" after an id's first terminal row. {remedy}")
            ids, ends, stops = ids.keeping(~after)[0], ends[~after], stops[~after]
            id_ends, gaps = ids.is_last(), None if gaps is None else gaps[~after]
        stops = stops | ends

    if gaps is not None:
        gaps &= ~stops
        unexplained = gaps if holes is None else gaps & ~ids.in_order(holes)
        if found.episode is not None and unexplained.any():
            raise _gap(rows, ids, found, int(unexplained.argmax()))
        stops = stops | gaps
    runs = ids if stops is id_ends else replace(ids, lasts=np.flatnonzero(stops))
    at_gap = gaps[runs.lasts] if gaps is not None and found.episode is not None and gaps.any() else None

    ended, closes = _endings(runs, found, terminal, settings)
    ended = ended if at_gap is None else ended & ~at_gap
    began = None if found.began is None else runs.on_last_rows(found.began)
    if at_gap is not None:
        began = np.append(True, ~at_gap[:-1]) & (True if began is None else began)
    truncated = ~ended & (found.truncated is not None and runs.on_last_rows(found.truncated))
    moves_on = ~(ended | truncated)
    if terminal is not None and found.next_state is not None:
        moves_on |= _is_among(terminal, runs.on_last_rows(found.next_state)) & ~closes
    return Outline(
        runs,
        ended,
        closes,
        truncated,
        lasts_until_next_row=moves_on & ~id_ends[runs.lasts],
        began=began,
        outcome=None if found.outcome is None else _last_filled(runs, found.outcome, found.blank_outcome),
    )


def _endings(runs: Runs, found: Fields, terminal: Flags | None, settings: Settings) -> tuple[Flags, Flags]:
    """`Outline.ended` and `Outline.closes`."""
    never = np.zeros(len(runs), bool)
    terminated, truncated = (never if x is None else runs.on_last_rows(x) for x in (found.terminated, found.truncated))
    shows_final = never if found.next_state is None else runs.on_last_rows(found.next_state) >= 0
    if terminal is not None:
        closes = _is_among(terminal, runs.on_last_rows(found.state))
        ended = terminated | closes
        if found.next_state is not None:
            ended |= _is_among(terminal, runs.on_last_rows(found.next_state))
        if found.terminated is None and not settings.accrues:
            closes = closes | ~(ended | shows_final | truncated)
        return ended, closes
    if found.terminated is not None:
        return terminated, never
    if found.episode is None:
        return ~shows_final & ~truncated & (found.next_state is not None or settings.rows_are_episodes), never
    return ~truncated, never


def _is_among(marked: Flags, states: NDArray[Any]) -> Flags:
    """Whether each state is marked. A blank, which has a code beyond the states or below 0, is not."""
    return np.concatenate([marked, [False]])[np.minimum(states, len(marked))]


def _after_first(marked: Flags, lasts: NDArray[Any]) -> Flags:
    """The places that follow a marked one in their run."""
    before = marked.cumsum() - marked
    lengths = np.diff(lasts, prepend=-1)
    return before > before[lasts - lengths + 1].repeat(lengths)


def _last_filled(runs: Runs, as_filed: Floats, otherwise: float) -> Floats:
    values = runs.in_order(as_filed)
    latest = np.maximum.accumulate(np.where(np.isnan(values), -1, np.arange(len(values))))[runs.lasts]
    return np.where(latest >= runs.firsts, values[latest], otherwise)


def _gap(rows: Rows, ids: Runs, found: Fields, place: int) -> InputError:
    assert found.next_state is not None
    here, there = ids.row_at(place), ids.row_at(place + 1)
    said = "missing" if found.next_state[here] < 0 else repr(found.states[found.next_state[here]])
    return InputError(
        f"{rows.place(here)}: the next_state is {said}, but the episode goes on in the state "
        f"{found.states[found.state[there]]!r} ({rows.place(there)}). Restore the rows between them, sort them "
        "with order, or leave out episode so that each gap is a cut."
    )
