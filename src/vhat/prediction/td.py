"""One-step temporal-difference learning."""

from dataclasses import dataclass

from vhat.core.episodes import Episodes
from vhat.core.kernels import kernel, span
from vhat.prediction.initial import InitialValues
from vhat.prediction.online import Online, Steps, Table, steps_of, value_at_cut
from vhat.prediction.step_size import Schedule, StepSize, at, schedule


@dataclass(frozen=True)
class TD(Online):
    """TD(0) (Sutton & Barto, eq. 6.2): move each value toward the reward plus the next value."""

    alpha: StepSize = 0.1
    init: InitialValues = 0

    def learn(self, table: Table, chunk: Episodes, gamma: float) -> None:
        _learn(table, steps_of(chunk, table), gamma, schedule(self.alpha))


@kernel
def _learn(table: Table, steps: Steps, gamma: float, alpha: Schedule) -> None:
    values, visits = table.values, table.visits
    states, rewards, offsets, ended, final = steps
    for episode in range(len(ended)):
        first, stop = span(offsets, episode)
        for t in range(first, stop):
            if t + 1 < stop:
                next_value = values[states[t + 1]]
            else:
                next_value = 0.0 if ended[episode] else value_at_cut(table, final[episode])
            s = states[t]
            visits[s] += 1
            values[s] += at(alpha, visits[s]) * (rewards[t] + gamma * next_value - values[s])
