"""TD(0) with gradient correction."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vhat.approximation.method import Approximator
from vhat.approximation.semi_gradient import Learned, descend, trained, value_after
from vhat.approximation.task import Task
from vhat.errors import fraction
from vhat.features.basis import Basis, add, dot
from vhat.inference.stepwise.initial import InitialValues
from vhat.inference.stepwise.online import Steps
from vhat.inference.stepwise.step_size import StepSize, schedule
from vhat.results.estimate import Estimate
from vhat.runtime.kernels import Floats, kernel, span


@dataclass(frozen=True)
class TDC(Approximator):
    """TDC (Sutton & Barto, section 11.7), which is stable off-policy. `beta` is the step size of its second weights."""

    alpha: StepSize = 0.005
    beta: float = 0.05
    init: InitialValues = 0

    def __post_init__(self) -> None:
        schedule(self.alpha)
        fraction("beta", self.beta, zero=False)

    def fit(self, task: Task, features: Any) -> Estimate:
        basis = Basis(features, task.log.states)
        errors = np.zeros(basis.size)
        return trained(
            self, task, basis, lambda w, chunk, steps: _learn(w, steps, task.ratios(chunk), errors, float(self.beta))
        )


@kernel
def _learn(learned: Learned, steps: Steps, ratios: Floats, errors: Floats, beta: float) -> None:
    """`errors` are the weights that predict the TD error from the features."""
    rows, gamma = learned.rows, learned.gamma
    for episode in range(len(steps.ended)):
        first, stop = span(steps.offsets, episode)
        for t in range(first, stop):
            s = steps.cells[t]
            error = steps.rewards[t] + gamma * value_after(learned, steps, episode, t) - dot(rows, s, learned.weights)
            expected = dot(rows, s, errors)
            descend(learned, s, ratios[t] * error)
            if t + 1 < stop or not steps.ended[episode]:
                descend(
                    learned, steps.cells[t + 1] if t + 1 < stop else steps.final[episode], -ratios[t] * gamma * expected
                )
            add(rows, s, errors, beta * ratios[t] * (error - expected))
