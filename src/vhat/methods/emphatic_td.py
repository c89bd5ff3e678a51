"""Emphatic TD(0)."""

from dataclasses import dataclass
from typing import Any

from vhat.approximation.method import Approximator
from vhat.approximation.semi_gradient import Learned, descend, trained, value_after
from vhat.approximation.task import Task
from vhat.features.basis import Basis, dot
from vhat.inference.stepwise.initial import InitialValues
from vhat.inference.stepwise.online import Steps
from vhat.inference.stepwise.step_size import StepSize, schedule
from vhat.results.estimate import Estimate
from vhat.runtime.kernels import Floats, kernel, span


@dataclass(frozen=True)
class EmphaticTD(Approximator):
    """Emphatic TD (Sutton & Barto, section 11.8): stable off-policy in expectation, though often very noisy."""

    alpha: StepSize = 0.001
    init: InitialValues = 0

    def __post_init__(self) -> None:
        schedule(self.alpha)

    def fit(self, task: Task, features: Any) -> Estimate:
        basis = Basis(features, task.log.states)
        return trained(self, task, basis, lambda learned, chunk, steps: _learn(learned, steps, task.ratios(chunk)))


@kernel
def _learn(learned: Learned, steps: Steps, ratios: Floats) -> None:
    for episode in range(len(steps.ended)):
        emphasis = 1.0
        for t in range(*span(steps.offsets, episode)):
            s, target = steps.cells[t], steps.rewards[t] + learned.gamma * value_after(learned, steps, episode, t)
            descend(learned, s, emphasis * ratios[t] * (target - dot(learned.rows, s, learned.weights)))
            emphasis = learned.gamma * ratios[t] * emphasis + 1
