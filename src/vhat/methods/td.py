"""One-step temporal-difference learning."""

from collections.abc import Mapping
from dataclasses import dataclass

from vhat.inference.fit import Fit
from vhat.inference.stepwise.initial import InitialValues
from vhat.inference.stepwise.step_size import StepSize
from vhat.inference.stepwise.values import Values, look_ahead, move_toward, value
from vhat.inference.task import Task
from vhat.methods.differential_td import DifferentialTD
from vhat.methods.method import Use
from vhat.methods.stepwise import Stepwise
from vhat.runtime.kernels import kernel, per_step
from vhat.targets.steps import Steps


@dataclass(frozen=True)
class TD(Stepwise):
    """TD(0) (Sutton & Barto, eq. 6.2): move each value toward the reward plus the next value."""

    alpha: StepSize = 0.1
    init: InitialValues = 0

    @property
    def refusals(self) -> Mapping[Use, str]:
        return {use: reason for use, reason in super().refusals.items() if use != Use.AVERAGE}

    def estimate(self, task: Task) -> Fit:
        return DifferentialTD(self.alpha, self.init).estimate(task) if task.question.average else super().estimate(task)

    def learn(self, values: Values, steps: Steps, until: int) -> None:
        learn_one_step(values, steps, until)


@kernel
def learn_one_step(values: Values, steps: Steps, until: int) -> None:
    """With features this is semi-gradient TD (section 9.3), and with ratios, eq. 11.1."""
    for t in range(until):
        look_ahead(values.rows, steps.cells, t)
        target = steps.rewards[t] + per_step(steps.discounts, t) * value(values, steps.next_cells[t])
        move_toward(values, steps.cells[t], target, per_step(steps.ratios, t), t)
