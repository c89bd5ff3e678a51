"""n-step temporal-difference learning."""

from dataclasses import dataclass

import numpy as np

from vhat.data.episodes import Episodes
from vhat.errors import count
from vhat.inference.stepwise.initial import InitialValues
from vhat.inference.stepwise.online import Online, Steps, Table, steps_of, value_at_cut
from vhat.inference.stepwise.step_size import Schedule, StepSize, at, schedule
from vhat.runtime.kernels import Floats, kernel, span
from vhat.targets.returns import window_sums


@dataclass(frozen=True)
class NStepTD(Online):
    """n-step TD (Sutton & Barto, eq. 7.2): move each value toward n rewards plus the value after them."""

    n: int
    alpha: StepSize = 0.1
    init: InitialValues = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "n", count("n", self.n))

    @property
    def lookahead(self) -> int:
        return self.n

    def learn(self, table: Table, chunk: Episodes, gamma: float, until: int) -> None:
        n = min(self.n, int(chunk.lengths.max()))
        sums, discounts = window_sums(chunk, n, gamma), gamma ** np.arange(n + 1.0)
        _learn(table, steps_of(chunk, table), until, n, sums, discounts, schedule(self.alpha))


@kernel
def _learn(table: Table, steps: Steps, until: int, n: int, sums: Floats, discounts: Floats, alpha: Schedule) -> None:
    values, visits = table.values, table.visits
    states, _, offsets, ended, final = steps
    for episode in range(len(ended)):
        first, stop = span(offsets, episode)
        for t in range(first, min(stop, until)):
            target = sums[t]  # The rewards' part of the n-step return (eq. 7.1).
            if t + n < stop:
                target += discounts[n] * values[states[t + n]]
            elif not ended[episode]:
                target += discounts[stop - t] * value_at_cut(table, final[episode])
            s = states[t]
            visits[s] += 1
            values[s] += at(alpha, visits[s]) * (target - values[s])
