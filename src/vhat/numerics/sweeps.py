"""Values with 0, 1, 2, … steps to go. They often stop changing long before a far horizon."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from vhat.errors import InputError
from vhat.runtime.kernels import Floats

State = TypeVar("State", bound=tuple[Any, ...])

_SETTLED = 1e-14
_MOST_VALUES = 100_000_000


def sweeps(sweep: Callable[[State], State], start: State, horizon: int, may_settle: bool = True) -> Iterator[State]:
    """`start`, and then the result of each sweep, until there were `horizon` of them or nothing changes any more.

    A state is a tuple whose first item has the values.
    """
    yield start
    for _ in range(horizon):
        before, start = start, sweep(start)
        yield start
        if may_settle and np.abs(start[0] - before[0]).max() <= _SETTLED * np.abs(start[0]).max():
            return


def by_steps_left(values: Iterator[Floats]) -> Floats:
    """The values of successive sweeps as the rows of a table. Its last row also serves any greater number of steps."""
    rows = []
    for row in values:
        rows.append(row.copy())
        if len(rows) * row.size > _MOST_VALUES:
            raise InputError(
                "This needs a value for each state and each number of steps left, which exceeds the limit of "
                f"{_MOST_VALUES:,}. Use a shorter horizon."
            )
    return np.array(rows)


def total(chain: Any, rewards: Floats, horizon: int) -> Floats:
    """The sum of the next `horizon` rewards along a chain, whose matrix includes any discount."""
    return last(sweeps(lambda state: (rewards + chain @ state[0],), (np.zeros(rewards.shape),), horizon))[0]


def last(states: Iterator[State]) -> State:
    """The last state, without keeping the others."""
    return deque(states, maxlen=1)[0]
