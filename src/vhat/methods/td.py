"""One-step temporal-difference learning."""

from dataclasses import dataclass

from vhat.data.episodes import Episodes
from vhat.inference.stepwise.initial import InitialValues
from vhat.inference.stepwise.online import Online, Steps, Table, steps_of, value_at_cut
from vhat.inference.stepwise.step_size import Schedule, StepSize, at, schedule
from vhat.runtime.kernels import Floats, Integers, inlined, kernel, span


@dataclass(frozen=True)
class TD(Online):
    """TD(0) (Sutton & Barto, eq. 6.2): move each value toward the reward plus the next value."""

    alpha: StepSize = 0.1
    init: InitialValues = 0

    def learn(self, table: Table, chunk: Episodes, gamma: float, until: int) -> None:
        _learn(table, steps_of(chunk, table), until, gamma, schedule(self.alpha))


@kernel
def _learn(table: Table, steps: Steps, until: int, gamma: float, alpha: Schedule) -> None:
    values, visits = table.values, table.visits
    states, rewards, offsets, ended, final = steps
    for episode in range(len(ended)):
        first, stop = span(offsets, episode)
        for t in range(first, stop - 1):
            _update(values, visits, states[t], rewards[t], gamma, values[states[t + 1]], alpha)
        if stop <= until:
            last_value = 0.0 if ended[episode] else value_at_cut(table, final[episode])
            _update(values, visits, states[stop - 1], rewards[stop - 1], gamma, last_value, alpha)


@inlined
def _update(
    values: Floats, visits: Integers, s: int, reward: float, gamma: float, next_value: float, alpha: Schedule
) -> None:
    visits[s] += 1
    step = at(alpha, visits[s])
    # V(S) + α [R + γ V(S′) − V(S)], multiplied out so that each update waits less for the one before.
    values[s] = ((1 - step) * values[s] + step * reward) + step * gamma * next_value
