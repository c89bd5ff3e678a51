"""Where each state lies in the picture of its problem."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from vhat.data.labels import Labels
from vhat.data.model import Model
from vhat.problems.blackjack import NAMES as BLACKJACK
from vhat.problems.blackjack import NATURAL
from vhat.runtime.kernels import Integers

Point: TypeAlias = tuple[float, float]

WIDTH = 360
"""In the units of the picture, whose letters are 10 high."""
MOST_CELLS = 1000
MOST_TILES = 40
_LONGEST_SIDE = 60
_TRAIL = 30


@dataclass(frozen=True, kw_only=True)
class Layout:
    """A picture of the states with these `codes`.

    Attributes:
        places: the centre of each state's cell, whose `size` and `rounding` all share.
        ends: cells that stand for the end of an episode.
        perch: where the agent stands, from the centre of its cell.
        trail: for how many frames back the agent's path is drawn.
    """

    kind: str
    codes: list[int]
    places: list[Point]
    size: Point
    height: float
    perch: Point
    width: float = WIDTH
    rounding: float = 0
    trail: int = 0
    ends: list[Point] = field(default_factory=list)
    roads: list[tuple[float, float, float, float]] = field(default_factory=list)
    captions: list[tuple[float, float, str]] = field(default_factory=list)

    def end_from(self, cell: int) -> int:
        """The place of an agent whose episode ended from a cell: the nearest end, or else that cell."""
        if not self.ends or cell < 0:
            return cell
        gaps = [abs(x - self.places[cell][0]) for x, _ in self.ends]
        return len(self.places) + gaps.index(min(gaps))


def name_of(label: Any, most: int = 40) -> str:
    """A label on one short line."""
    parts = label if isinstance(label, tuple) else (label,)
    shown = ", ".join(f"{part:.6g}" if isinstance(part, float) else str(part) for part in parts)
    shown = "".join(letter if letter.isprintable() else " " for letter in shown)
    if len(shown) <= most:
        return shown
    tail = most // 3  # Long labels often differ only at the end.
    return f"{shown[: most - tail - 1]}…{shown[len(shown) - tail :]}"


def layout_of(states: Labels, model: Model | None, visits: Integers) -> Layout:
    """The problem's own picture if it has one, and otherwise a tile for each of the states with most visits."""
    if len(states) <= MOST_CELLS:
        if states.names == BLACKJACK and all(_is_whole(part) for state in states for part in state):
            return _blackjack(states, visits)
        if states.width:
            return _grid([divmod(code, states.width) for code in range(len(states))], ("", ""))
        if _are_cells(states):
            return _grid(list(states), states.names)
        if model is not None and len(states.names) == 1 and model.fully_observed and _is_a_line(model):
            return _chain(states, model)
    return _tiles(states, visits)


def _is_whole(part: Any) -> bool:
    return isinstance(part, int | np.integer)


def _are_cells(states: Labels) -> bool:
    """Whether the states are pairs of whole numbers that fill much of a rectangle."""
    if len(states.names) != 2 or not all(_is_whole(part) for state in states for part in state):
        return False
    rows, columns = (max(side) - min(side) + 1 for side in zip(*states, strict=True))
    return bool(max(rows, columns) <= _LONGEST_SIDE and rows * columns <= 4 * len(states))


def _is_a_line(model: Model) -> bool:
    """Whether moves lead only to neighbours, or the states are too many for tiles and are numbered in a row."""
    origins = model.pair // len(model.actions)
    if (np.abs(model.next_state - origins)[~model.ends] <= 1).all():
        return True
    labels = list(model.states)
    return len(labels) > MOST_TILES and all(map(_is_whole, labels)) and bool((np.diff(labels) == 1).all())


def _chain(states: Labels, model: Model) -> Layout:
    """A random walk, or the drive home."""
    exits = (model.pair // len(model.actions))[model.ends & (model.next_state < 0)]
    has_left, has_right = bool((exits < (len(states) - 1) / 2).any()), bool((exits >= (len(states) - 1) / 2).any())
    slots = len(states) + has_left + has_right
    gap = (WIDTH - 12) / slots
    line = [(6 + gap * (slot + 0.5), 34.0) for slot in range(slots)]
    places, ends = line[has_left : has_left + len(states)], line[:1] * has_left + line[-1:] * has_right
    names = [name_of(state, 14) for state in states]
    stride = int(np.ceil((6 * max(map(len, names)) + 6) / gap))
    captions = [(x, 60.0, name) for (x, _), name in list(zip(places, names, strict=True))[stride // 2 :: stride]]
    if stride == 2:  # Two rows have room for every name.
        captions += [(x, 72.0, name) for (x, _), name in list(zip(places, names, strict=True))[::2]]
    width = min(0.8 * gap, 34) if gap > 4 else gap
    return Layout(
        kind="chain",
        codes=list(range(len(states))),
        places=places,
        ends=ends,
        size=(width, 32),
        rounding=width / 2,
        height=80 if stride == 2 else 68,
        perch=(0, -24),
        trail=1,
        roads=[(*line[0], *line[-1])],
        captions=captions + [(x, y, "end") for x, y in ends if width >= 22],
    )


def _grid(cells: Sequence[tuple[int, int]], names: Sequence[str]) -> Layout:
    """Rows run down and columns across. A wall or a cliff has no state, and stays blank."""
    rows, columns = (range(min(side), max(side) + 1) for side in zip(*cells, strict=True))
    side = min((WIDTH - 24) / len(columns), max(170 / len(rows), 27), 400 / len(rows), 44)
    left, top = (WIDTH - side * len(columns)) / 2 + 8, 16

    def place(row: int, column: int) -> Point:
        return left + side * (column - columns[0] + 0.5), top + side * (row - rows[0] + 0.5)

    stride = int(np.ceil(14 / side))
    captions = [(left - 10, place(row, 0)[1], str(row)) for row in rows[::stride]]
    captions += [(place(0, column)[0], 7, str(column)) for column in columns[::stride]]
    bottom = top + side * len(rows)
    is_named = all(names) and tuple(names) != ("row", "col")
    if is_named:
        captions.append((WIDTH / 2, bottom + 10, f"down: {name_of(names[0], 24)}, across: {name_of(names[1], 24)}"))
    return Layout(
        kind="grid",
        codes=list(range(len(cells))),
        places=[place(*cell) for cell in cells],
        size=(side, side),
        height=bottom + (18 if is_named else 3),
        perch=(-0.3 * side, -0.3 * side) if side >= 26 else (0, 0),
        trail=_TRAIL,
        captions=captions,
    )


def _blackjack(states: Labels, visits: Integers) -> Layout:
    """Two panels, with and without a usable ace, as in the book's Figure 5.1."""
    lowest = min([12, *(state[0] for state, count in zip(states, visits, strict=True) if count and state[0] >= 4)])
    codes = [code for code, (total, card, _) in enumerate(states) if lowest <= total <= 21 and 1 <= card <= 10]
    if not codes:
        return _tiles(states, visits)
    side = 15.5

    def place(total: int, card: int, ace: int) -> Point:
        return (20 if ace else 200) + side * (card - 0.5), 16 + side * (21.5 - total)

    bottom = 16 + side * (22 - lowest)
    captions = [(WIDTH / 2 + 40, bottom + 23, "up: the player's sum, across: the dealer's card")]
    for ace, title in ((1, "usable ace"), (0, "no usable ace")):
        captions.append((place(21, 5, ace)[0] + side / 2, 7, title))
        captions += [(*place(total, 0, ace), str(total)) for total in range(lowest, 22)]
        captions += [(*place(lowest - 1, card, ace), "A" if card == 1 else str(card)) for card in range(1, 11)]
    places = [place(*states[code]) for code in codes]
    if NATURAL in states.values:
        codes.append(states.values.index(NATURAL))
        places.append((12, bottom + 23))
        captions.append((42, bottom + 23, "natural"))
    return Layout(
        kind="blackjack",
        codes=codes,
        places=places,
        size=(side, side),
        height=bottom + 33,
        perch=(0, 0),
        trail=_TRAIL,
        captions=captions,
    )


def _tiles(states: Labels, visits: Integers) -> Layout:
    codes = np.sort(np.argsort(-visits, kind="stable")[:MOST_TILES]).tolist()
    longest = max(len(name_of(states[code])) for code in codes)
    columns = min(max(int(WIDTH / (5.6 * longest + 8)), 3 if len(codes) < 16 else 4), 8, len(codes) + 1)
    gap = WIDTH / columns
    spots = [(gap * (slot % columns + 0.5), 42.0 * (slot // columns) + 29) for slot in range(len(codes) + 1)]
    names = [name_of(states[code], int(gap / 5.6)) for code in codes]
    return Layout(
        kind="tiles",
        codes=codes,
        places=spots[:-1],
        ends=spots[-1:],
        size=(gap - 6, 26),
        rounding=4,
        height=spots[-1][1] + 16,
        perch=(9 - gap / 2, 0),
        captions=[(x, y - 20, name) for (x, y), name in zip(spots, names, strict=False)] + [(*spots[-1], "end")],
    )
