"""A grid to be left by either of two corners, at a cost of 1 a step."""

from vhat.data.model import Model, Outcome
from vhat.problems.grid import MOVES, Cell, moved


def small_gridworld() -> Model:
    """The 4 × 4 gridworld (Example 4.1), numbered by rows, where 0 and 15 are terminal."""

    def outcome(state: int, move: Cell) -> Outcome:
        row, column = moved(divmod(state, 4), move, (4, 4))
        return Outcome(1, 4 * row + column, -1)

    live = range(1, 15)
    outcomes = {s: {name: [outcome(s, move)] for name, move in MOVES.items() if s in live} for s in range(16)}
    model = Model.from_outcomes(outcomes, start=dict.fromkeys(live, 1 / len(live)))
    model.states.width = 4
    return model
