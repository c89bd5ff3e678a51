"""Emphatic TD(0)."""

from dataclasses import dataclass

from vhat.inference.stepwise.initial import InitialValues
from vhat.inference.stepwise.step_size import StepSize
from vhat.inference.stepwise.values import Values, move_toward, value
from vhat.methods.stepwise import Stepwise
from vhat.runtime.kernels import kernel, per_step
from vhat.targets.steps import Steps


@dataclass(frozen=True)
class EmphaticTD(Stepwise):
    """Emphatic TD (Sutton & Barto, section 11.8): stable off-policy in expectation, though often very noisy."""

    alpha: StepSize = 0.001
    init: InitialValues = 0

    needs_features = True
    streams = False

    def learn(self, values: Values, steps: Steps, until: int) -> None:
        _learn(values, steps, until)


@kernel
def _learn(values: Values, steps: Steps, until: int) -> None:
    emphasis = 1.0
    for t in range(until):
        discount, ratio = per_step(steps.discounts, t), per_step(steps.ratios, t)
        target = steps.rewards[t] + discount * value(values, steps.next_cells[t])
        move_toward(values, steps.cells[t], target, emphasis * ratio, t)
        emphasis = discount * steps.continues[t] * ratio * emphasis + 1
