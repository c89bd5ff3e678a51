"""A walk along a line, from its middle to either end."""

from collections.abc import Sequence

from vhat.data.model import Model, Outcome
from vhat.errors import count


def random_walk(states: int = 5, left_reward: float | None = None) -> Model:
    """The random walk over A to E (Example 6.2), or over states numbered from 1 (Example 7.1).

    Leaving on the right pays 1. Leaving on the left pays `left_reward`, which as in the book is 0 for five
    states and otherwise −1.
    """
    size = count("states", states, most=1_000_000)
    line: Sequence[str | int] = "ABCDE" if size == 5 else range(1, size + 1)
    if left_reward is None:
        left_reward = 0 if size == 5 else -1
    arrivals = [Outcome(1, reward=left_reward), *(Outcome(1, state) for state in line), Outcome(1, reward=1)]
    outcomes = {state: {"left": [arrivals[i]], "right": [arrivals[i + 2]]} for i, state in enumerate(line)}
    return Model.from_outcomes(outcomes, start=line[size // 2])
