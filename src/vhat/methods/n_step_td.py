"""n-step temporal-difference learning."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from vhat.data.episodes import Episodes
from vhat.errors import count
from vhat.inference.stepwise.initial import InitialValues
from vhat.inference.stepwise.step_size import StepSize
from vhat.inference.stepwise.values import Values, before_update, descend, record, value
from vhat.inference.task import StepMaker, Task
from vhat.methods.stepwise import Stepwise
from vhat.methods.td import learn_one_step
from vhat.runtime.kernels import kernel, per_step
from vhat.targets.returns import n_steps
from vhat.targets.steps import Steps


@dataclass(frozen=True)
class NStepTD(Stepwise):
    """n-step TD (Sutton & Barto, eq. 7.2): move each value toward n rewards plus the value after them.

    For another policy, its returns have control variates (section 7.4).
    """

    n: int
    alpha: StepSize = 0.1
    init: InitialValues = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "n", count("n", self.n))

    @property
    def lookahead(self) -> int:
        return self.n

    def step_maker(self, task: Task) -> Callable[[Episodes], Steps]:
        return task.steps if task.policies else partial(_n_at_a_time, task.steps, self.n)

    def learn(self, values: Values, steps: Steps, until: int) -> None:
        if steps.are_corrected:
            _learn_with_ratios(values, steps, until, self.n)
        else:
            learn_one_step(values, steps, until)


def _n_at_a_time(steps_of: StepMaker, n: int, chunk: Episodes) -> Steps:
    """An n-step return is the one-step target of n steps that are taken as one."""
    return n_steps(steps_of(chunk), n)


@kernel
def _learn_with_ratios(values: Values, steps: Steps, until: int, n: int) -> None:
    for t in range(until):
        # Eqs. 7.13 and 7.14 unroll into a sum of TD errors, each weighted by the ratios up to it.
        error, weight, k = 0.0, 1.0, t
        while weight and k < t + n:
            discount = per_step(steps.discounts, k)
            weight *= per_step(steps.ratios, k)
            target = steps.rewards[k] + discount * value(values, steps.next_cells[k])
            error += weight * (target - value(values, steps.cells[k]))
            weight *= discount * steps.continues[k]
            k += 1
        old = before_update(values.journal, values, steps.cells[t])
        descend(values, steps.cells[t], error)
        record(values.journal, values, t, steps.cells[t], old, old + error, 1.0)
