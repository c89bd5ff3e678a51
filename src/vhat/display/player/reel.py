"""What one method's column shows in each frame."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from vhat.data.episodes import NOWHERE
from vhat.data.labels import Labels
from vhat.display.player.layout import Layout
from vhat.display.player.narration import Narrator
from vhat.results.trace import Trace
from vhat.runtime.kernels import Floats, Integers

ARROWS = {
    "up": "↑",
    "down": "↓",
    "left": "←",
    "right": "→",
    "up-left": "↖",
    "up-right": "↗",
    "down-left": "↙",
    "down-right": "↘",
}

_MOST_TIES = 3


@dataclass(frozen=True, eq=False)
class Truth:
    """What the estimates are held against. The error is the root of the mean square, by `weights` that sum to 1."""

    states: Labels
    values: Floats
    weights: Floats
    name: str
    basis: str


def rounded(value: float) -> float | None:
    """A number as the page holds it. JSON has no NaN."""
    return float(f"{value:.5g}") if math.isfinite(value) else None


def best_values(table: Floats) -> Floats:
    """For each state, its value or that of its best action."""
    return np.asarray(np.fmax.reduce(table.reshape(len(table), -1), axis=1))


class Reel:
    """Replays a trace by assigning its `new` values in order.

    Args:
        codes: for each of the trace's states, its code among the page's.
        made_at: the moment of each update.
    """

    def __init__(self, trace: Trace, codes: Integers, made_at: Integers, layout: Layout, truth: Truth | None) -> None:
        self._trace, self._made_at, self._layout = trace, made_at, layout
        self._narrator = Narrator(trace)
        cell_of = {code: cell for cell, code in enumerate(layout.codes)}
        self._cells = np.array([cell_of.get(code, -1) for code in codes.tolist()])
        self._initial = trace.initial.reshape(len(codes), -1).astype(float)
        self._truth = None if truth is None else (truth.values[codes], truth.weights[codes])
        actions, model = trace.estimate.action_labels, trace.model
        if actions and model is not None and model.available.shape == self._initial.shape:
            self._initial[~model.available & ~model.terminal[:, None]] = np.nan
        names = [self._narrator.action(code) for code in range(len(actions or ()))]
        self._marks = [ARROWS.get(name, name[: 1 if layout.size[0] < 26 else 4]) for name in names]

    def frames(
        self, moments: Integers, episodes: Integers, taken: Integers, text: Callable[[str], int]
    ) -> dict[str, list[Any]]:
        """Lists with an item for each moment. `text` gives the number under which the page holds a line."""
        narrator, updates = self._narrator, self._trace.updates
        made = self._made_at.searchsorted(moments, "right").tolist()
        found: dict[str, list[Any]] = {"moves": [], "places": [], "updates": [], "lines": []}
        for moment, episode, steps, count in zip(moments, episodes.tolist(), taken.tolist(), made, strict=True):
            update, lines = None, narrator.idle(episode, steps)
            if count and self._made_at[count - 1] == moment:
                cell = int(self._cells[updates.cell[count - 1] // self._initial.shape[1]])
                update = [cell, rounded(updates.old[count - 1]), rounded(updates.target[count - 1])]
                lines = narrator.update(count - 1)
            elif count and (updates.episode[count - 1], updates.after[count - 1]) == (episode, steps - 1):
                lines = narrator.update(count - 1)  # It stays in sight while another method makes more.
            found["moves"].append(text(narrator.move(episode, steps)))
            found["places"].append(self._place(episode, steps))
            found["updates"].append(update)
            found["lines"].append([text(line) for line in lines])
        return found | self._replayed(made)

    def _place(self, episode: int, taken: int) -> int:
        """The agent's cell, or −1 if it is not in the picture."""
        state, log = self._narrator.position(episode, taken), self._trace.episodes
        cell = -1 if state == NOWHERE else int(self._cells[state])
        if cell < 0 and log is not None and self._narrator.has_ended(episode, taken):
            return self._layout.end_from(int(self._cells[log.state_codes[log.offsets[episode + 1] - 1]]))
        return cell

    def _replayed(self, made: list[int]) -> dict[str, list[Any]]:
        """After each number of updates, the cells that have changed since the last, and the error."""
        updates, table = self._trace.updates, self._initial.copy()
        squares, changes, errors = np.zeros(len(table)), [], []
        for frame, (first, stop) in enumerate(zip([0, *made], made, strict=False)):
            cells, latest = np.unique(updates.cell[first:stop][::-1].astype(np.int64), return_index=True)
            table.flat[cells] = updates.new[stop - 1 - latest]
            states = np.unique(cells // table.shape[1]) if frame else np.arange(len(table))
            values = np.fmax.reduce(table[states], axis=1)
            is_shown = self._cells[states] >= 0
            changes.append(
                [
                    [int(self._cells[state]), rounded(value), self._mark(table[state], value)]
                    for state, value in zip(states[is_shown], values[is_shown], strict=True)
                ]
            )
            if self._truth is not None:
                true, weights = (each[states] for each in self._truth)
                squares[states] = np.where(weights > 0, weights * (np.nan_to_num(values) - true) ** 2, 0)
                errors.append(rounded(math.sqrt(squares.sum())))
        return {"changes": changes, "errors": errors}

    def _mark(self, row: Floats, best: float) -> str:
        """The greedy actions, unless all are tied."""
        if not self._marks:
            return ""
        tied = [mark for mark, value in zip(self._marks, row.tolist(), strict=True) if value == best]
        if len(tied) == len(row) or len(tied) > _MOST_TIES:
            return ""
        return "".join(tied) if set(tied) <= set(ARROWS.values()) or len(tied) == 1 else ""
