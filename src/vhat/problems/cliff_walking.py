"""A grid whose shortest path runs along the edge of a cliff."""

from itertools import product

from vhat.data.model import Model, Outcome
from vhat.problems.grid import MOVES, Cell, moved

START, GOAL = (3, 0), (3, 11)
CLIFF = {(3, column) for column in range(1, 11)}


def cliff_walking() -> Model:
    """Cliff walking (Example 6.6): a fall costs 100 and leads back to the start."""

    def outcome(cell: Cell, move: Cell) -> Outcome:
        to = moved(cell, move, (4, 12))
        return Outcome(1, START, -100) if to in CLIFF else Outcome(1, to, -1)

    cells = [cell for cell in product(range(4), range(12)) if cell not in CLIFF]
    outcomes = {cell: {name: [outcome(cell, move)] for name, move in MOVES.items() if cell != GOAL} for cell in cells}
    return Model.from_outcomes(outcomes, start=START, names=("row", "col"))
