"""A grid that is drawn as text."""

import math
from collections.abc import Mapping
from numbers import Real

from vhat.data.model import Model, Outcome
from vhat.errors import InputError, fraction, listing
from vhat.problems.grid import MOVES, Cell

DYNA_MAZE = """
    .......#G
    ..#....#.
    S.#....#.
    ..#......
    .....#...
    .........
"""
_START, _FLOOR, _WALL = "S.#"
_MOST_CELLS = 250_000


def maze(
    layout: str = DYNA_MAZE, slip: float = 0, step_reward: float = -1, rewards: Mapping[str, float] | None = None
) -> Model:
    """A grid from text, by default the maze of Example 8.1.

    Args:
        layout: rows, with a line break or ``/`` between them. ``S`` is a start, ``.`` is floor and ``#`` is a wall.
            Any other letter ends the episode.
        slip: the chance of moving at a right angle to the chosen direction, half to each side.
        step_reward: what every step pays, even one into a wall.
        rewards: by letter, what entering its cells pays besides.
    """
    cells, slip = _cells(layout), fraction("slip", slip)
    paid, step_reward = _rewards(rewards, cells), _finite("step_reward", step_reward)

    def outcomes_of(cell: Cell, move: Cell) -> list[Outcome]:
        down, right = move
        chances: dict[Cell, float] = {}
        for chance, (rows, columns) in ((1 - slip, move), (slip / 2, (right, down)), (slip / 2, (-right, -down))):
            ahead = cell[0] + rows, cell[1] + columns
            to = ahead if ahead in cells else cell
            chances[to] = chances.get(to, 0) + chance
        return [Outcome(chance, to, step_reward + paid.get(cells[to], 0)) for to, chance in chances.items() if chance]

    outcomes = {
        cell: {name: outcomes_of(cell, move) for name, move in MOVES.items() if mark in (_START, _FLOOR)}
        for cell, mark in cells.items()
    }
    starts = [cell for cell, mark in cells.items() if mark == _START]
    return Model.from_outcomes(outcomes, start=dict.fromkeys(starts, 1 / len(starts)), names=("row", "col"))


def _cells(layout: str) -> dict[Cell, str]:
    """The mark of each cell that is not a wall."""
    if not isinstance(layout, str):
        raise InputError(f"A maze's layout is text such as 'S.#/..G', not {type(layout).__name__}. Join its rows.")
    rows = ["".join(line.split()) for line in layout.replace("/", "\n").splitlines() if line.strip()]
    if sum(map(len, rows)) > _MOST_CELLS:
        raise InputError(f"A maze has at most {_MOST_CELLS:,} cells. Build a larger one with Model.from_arrays.")
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            raise InputError(f"Row {number} of the maze has length {len(row)}, not {len(rows[0])}. Fill it out with #.")
        if strange := [mark for mark in row if not mark.isalpha() and mark not in (_FLOOR, _WALL)]:
            raise InputError(f"Row {number} of the maze has {strange[0]!r}. Use a letter, . for floor or # for a wall.")
    if not any(_START in row for row in rows):
        raise InputError("The maze has no start. Mark one with S.")
    return {(i, j): mark for i, row in enumerate(rows) for j, mark in enumerate(row) if mark != _WALL}


def _rewards(rewards: Mapping[str, float] | None, cells: dict[Cell, str]) -> dict[str, float]:
    if rewards is None:
        return {}
    if not isinstance(rewards, Mapping):
        raise InputError(f"rewards must be a dict by letter, such as {{'G': 1}}, not {rewards!r}.")
    letters = sorted(set(cells.values()) - {_START, _FLOOR})
    if unknown := [letter for letter in rewards if letter not in letters]:
        raise InputError(
            f"rewards names {unknown[0]!r}, which marks no end of the maze. Its ends are {listing(letters) or 'none'}."
        )
    return {letter: _finite(f"The reward of {letter!r}", reward) for letter, reward in rewards.items()}


def _finite(name: str, value: object) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}.")
    return float(value)
