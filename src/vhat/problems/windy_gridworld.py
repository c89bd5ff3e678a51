"""A grid in which a wind blows upward."""

from itertools import product

from vhat.data.model import Model, Outcome
from vhat.problems.grid import MOVES, Cell, moved

WIND = (0, 0, 0, 1, 1, 1, 2, 2, 1, 0)
DIAGONALS = {"up-left": (-1, -1), "up-right": (-1, 1), "down-left": (1, -1), "down-right": (1, 1)}
START, GOAL = (3, 0), (3, 7)


def windy_gridworld(kings_moves: bool = False) -> Model:
    """The windy gridworld (Example 6.5), where `kings_moves` allows diagonal steps too."""

    def outcome(cell: Cell, move: Cell) -> Outcome:
        return Outcome(1, moved(cell, (move[0] - WIND[cell[1]], move[1]), (7, 10)), -1)

    moves = MOVES | DIAGONALS if kings_moves else MOVES
    cells = product(range(7), range(10))
    outcomes = {cell: {name: [outcome(cell, move)] for name, move in moves.items() if cell != GOAL} for cell in cells}
    return Model.from_outcomes(outcomes, start=START, names=("row", "col"))
