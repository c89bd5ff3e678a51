"""TD(0) with gradient correction."""

from dataclasses import dataclass

from vhat.errors import fraction
from vhat.features.rows import add, dot
from vhat.inference.stepwise.initial import InitialValues
from vhat.inference.stepwise.step_size import StepSize
from vhat.inference.stepwise.values import Values, descend, record, value
from vhat.methods.stepwise import Stepwise
from vhat.runtime.kernels import kernel, per_step
from vhat.targets.steps import Steps


@dataclass(frozen=True)
class TDC(Stepwise):
    """TDC (Sutton & Barto, section 11.7), which is stable off-policy. `beta` is the step size of its second weights."""

    alpha: StepSize = 0.005
    beta: float = 0.05
    init: InitialValues = 0

    needs_features = True
    streams = False

    def __post_init__(self) -> None:
        super().__post_init__()
        fraction("beta", self.beta, zero=False)

    def learn(self, values: Values, steps: Steps, until: int) -> None:
        _learn(values, steps, until, float(self.beta))


@kernel
def _learn(values: Values, steps: Steps, until: int, beta: float) -> None:
    """The second weights predict the TD error from the features."""
    rows = values.rows
    assert rows is not None
    for t in range(until):
        cell, discount, ratio = steps.cells[t], per_step(steps.discounts, t), per_step(steps.ratios, t)
        old = value(values, cell)
        error = steps.rewards[t] + discount * value(values, steps.next_cells[t]) - old
        expected = dot(rows, cell, values.second_weights)
        descend(values, cell, ratio * error)
        descend(values, steps.next_cells[t], -ratio * discount * expected)
        add(rows, cell, values.second_weights, beta * ratio * (error - expected))
        record(values.journal, values, t, cell, old, old + error, ratio)
