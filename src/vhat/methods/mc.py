"""Monte Carlo prediction: a value is the average of the returns that followed."""

import sys
from dataclasses import dataclass

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.data.question import Question
from vhat.data.shards import edited
from vhat.errors import choice, count, plural
from vhat.inference.batch.solving import fit
from vhat.inference.batch.visits import Rule, Visit, visit_weights
from vhat.inference.stepwise.initial import InitialValues
from vhat.inference.stepwise.online import Online, Steps, Table, steps_of, value_at_cut
from vhat.inference.stepwise.step_size import Schedule, StepSize, at, schedule
from vhat.results.estimate import Estimate
from vhat.runtime.kernels import Floats, kernel, span


@dataclass(frozen=True)
class MC(Online):
    """Monte Carlo prediction (Sutton & Barto, section 5.1).

    Args:
        visit: which returns count: each episode's `"first"` for a state, `"every"` one, or one average of
            them for each `"path"`. The last does not converge to v where states recur.
        alpha: None for the plain average, or a step size (eq. 6.1), applied to the visits in time order.
        burn_in: how many episodes to skip at the beginning.
        init: the values that a step size starts from.
    """

    visit: Visit = "first"
    alpha: StepSize = None
    burn_in: int = 0
    init: InitialValues = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        choice("visit", self.visit, ("first", "every", "path"))
        object.__setattr__(self, "burn_in", count("burn_in", self.burn_in, least=0))

    @property
    def stepwise(self) -> bool:
        return self.alpha is not None

    @property
    def heeds_order(self) -> bool:
        return self.stepwise or self.burn_in > 0

    @property
    def lookahead(self) -> int:
        return sys.maxsize

    def counted(self, chunk: Episodes) -> Episodes:
        return chunk[self.burn_in - chunk.first :] if self.burn_in > chunk.first else chunk

    def estimate(self, experience: Experience, question: Question) -> Estimate:
        if not self.stepwise:
            (average,) = fit(edited(experience, self.counted), question, [Rule(lam=1.0, visit=self.visit)])
            estimate = average.estimate(self)
        else:
            estimate = super().estimate(experience, question)
        return estimate.noting(f"The burn-in skipped {plural(self.burn_in, 'episode')}.") if self.burn_in else estimate

    def learn(self, table: Table, chunk: Episodes, gamma: float, until: int) -> None:
        steps = steps_of(chunk, table)
        weights = visit_weights(steps.cells, chunk.numbers, self.visit, len(table.values))
        _learn(table, steps, weights, gamma, schedule(self.alpha))


@kernel
def _learn(table: Table, steps: Steps, weights: Floats, gamma: float, alpha: Schedule) -> None:
    values, visits = table.values, table.visits
    states, rewards, offsets, ended, final = steps
    returns, targets, shares = np.empty(len(rewards)), np.zeros(len(values)), np.zeros(len(values))
    for episode in range(len(ended)):
        first, stop = span(offsets, episode)
        following = 0.0 if ended[episode] else value_at_cut(table, final[episode])
        for t in range(stop - 1, first - 1, -1):
            returns[t] = following = rewards[t] + gamma * following
        for t in range(first, stop):
            s, weight = states[t], weights[t] if len(weights) else 1.0
            targets[s] += weight * returns[t]
            shares[s] += weight
            if shares[s] > 1 - 1e-8:  # One whole return: a single visit's, or a path's average.
                visits[s] += 1
                values[s] += at(alpha, visits[s]) * (targets[s] - values[s])
                targets[s] = shares[s] = 0.0
