"""What `TD` does with ``average=True``."""

from dataclasses import dataclass, replace

import numpy as np

from vhat.data.experience import read_chunks
from vhat.inference.endless.runs import as_runs
from vhat.inference.fit import Fit
from vhat.inference.stepwise.initial import InitialValues
from vhat.inference.stepwise.run import Run
from vhat.inference.stepwise.step_size import StepSize
from vhat.inference.stepwise.values import Values, move_toward, value
from vhat.inference.task import Task
from vhat.methods.stepwise import Stepwise
from vhat.runtime.kernels import kernel
from vhat.targets.steps import Steps


@dataclass(frozen=True)
class DifferentialTD(Stepwise):
    """Differential TD(0) (Sutton & Barto, eq. 10.10). The average reward's step size is β = 2 / (t + 1)."""

    alpha: StepSize = 0.1
    init: InitialValues = 0

    def learn(self, values: Values, steps: Steps, until: int) -> None:
        _learn(values, steps, until, int(values.updates.sum()))

    def estimate(self, task: Task) -> Fit:
        run = Run(self, replace(task, experience=as_runs(task.experience)), self.init)
        read_chunks(run.task.experience, run.read)
        fit = run.fit()
        level = np.average(fit.values[:-1], weights=fit.visits[:-1])
        return replace(fit, values=np.append(fit.values[:-1] - level, run.values.old_value[0]))


@kernel
def _learn(values: Values, steps: Steps, until: int, done: int) -> None:
    """`old_value` carries the average reward from chunk to chunk."""
    average = values.old_value[0]
    for t in range(until):
        target = steps.rewards[t] - average + value(values, steps.next_cells[t])
        average += 2 / (done + t + 2) * (target - value(values, steps.cells[t]))
        move_toward(values, steps.cells[t], target, 1.0, t)
    values.old_value[0] = average
