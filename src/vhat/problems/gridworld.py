"""A grid with two cells that pay and throw the agent elsewhere."""

from itertools import product

from vhat.data.model import Model, Outcome
from vhat.problems.grid import MOVES, Cell, moved

JUMPS = {(0, 1): Outcome(1, (4, 1), 10), (0, 3): Outcome(1, (2, 3), 5)}


def gridworld() -> Model:
    """The 5 × 5 gridworld (Example 3.5), which never ends and has γ = 0.9."""

    def outcome(cell: Cell, move: Cell) -> Outcome:
        to = moved(cell, move, (5, 5))
        return JUMPS.get(cell) or Outcome(1, to, -1 if to == cell else 0)

    cells = list(product(range(5), range(5)))
    outcomes = {cell: {name: [outcome(cell, move)] for name, move in MOVES.items()} for cell in cells}
    return Model.from_outcomes(outcomes, start=dict.fromkeys(cells, 1 / 25), names=("row", "col"), gamma=0.9)
