"""Monte Carlo prediction: a value is the average of the returns that followed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.shards import edited
from vhat.errors import InputError, choice, count, plural
from vhat.inference import averaging
from vhat.inference.endless.gain import reward_per_step
from vhat.inference.fit import Fit
from vhat.inference.stepwise.initial import InitialValues
from vhat.inference.stepwise.step_size import StepSize
from vhat.inference.stepwise.values import Values, look_ahead, move_toward, value
from vhat.inference.task import StepMaker, Task
from vhat.inference.visits import Rule, Visit, counting_visits
from vhat.methods.method import Use
from vhat.methods.stepwise import IN_SEQUENCE, Stepwise
from vhat.runtime.kernels import Floats, kernel, per_step, span
from vhat.targets.returns import TO_THE_STOP, whole_steps
from vhat.targets.steps import Steps

_OWN_RETURNS = "Its averages of returns show only what the policy that earned them is worth. Use ImportanceSampling."
_NO_RETURN = "A run that never ends has no return to step toward. Leave out alpha, or use TD."
_MEAN_ALONE = "MC gives the mean reward alone, since a state has no whole return. Auto gives differential values."


@dataclass(frozen=True)
class MC(Stepwise):
    """Monte Carlo prediction (Sutton & Barto, section 5.1).

    The first argument may be the step size, as `TD`'s is: ``MC(0.1)`` is ``MC(alpha=0.1)``.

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

    if TYPE_CHECKING:

        def __init__(
            self, visit: Visit | StepSize = "first", alpha: StepSize = None, burn_in: int = 0, init: InitialValues = 0
        ) -> None: ...

    def __post_init__(self) -> None:
        if not isinstance(self.visit, str):
            self._take_step_size_first()
        super().__post_init__()
        choice("visit", self.visit, ("first", "every", "path"))
        object.__setattr__(self, "burn_in", count("burn_in", self.burn_in, least=0))

    def _take_step_size_first(self) -> None:
        alpha, visit = self.visit, "first" if self.alpha is None else self.alpha
        if not isinstance(visit, str):
            raise InputError(f"MC was given two step sizes, {alpha!r} and {visit!r}. Give one.")
        object.__setattr__(self, "alpha", alpha)
        object.__setattr__(self, "visit", visit)

    @property
    def refusals(self) -> Mapping[Use, str]:
        return {Use.OTHER_POLICY: _OWN_RETURNS} | (
            {} if self.is_batch else {Use.EXECUTOR: IN_SEQUENCE, Use.AVERAGE: _NO_RETURN}
        )

    @property
    def is_batch(self) -> bool:
        return self.alpha is None

    @property
    def follows_up(self) -> bool:
        return self.is_batch

    @property
    def heeds_order(self) -> bool:
        return not self.is_batch or self.burn_in > 0

    @property
    def lookahead(self) -> int:
        return TO_THE_STOP

    def counted(self, chunk: Episodes) -> Episodes:
        return chunk[self.burn_in - chunk.first :] if self.burn_in > chunk.first else chunk

    def estimate(self, task: Task) -> Fit:
        if self.burn_in:
            task = replace(task, experience=edited(task.experience, self.counted))
        if task.question.average:
            fit = reward_per_step(task, with_values=False).noting(_MEAN_ALONE)
            fit = self.noting_unused(fit, ["visit", "init"], "the mean reward counts every step.")
        elif self.is_batch:
            fit = averaging.fit(task, Rule(lam=1.0, visit=self.visit))
            fit = self.noting_unused(fit, ["init"], "a plain average has no starting value. Give alpha too.")
        else:
            fit = super().estimate(task)
        return fit.noting(f"The burn-in skipped {plural(self.burn_in, 'episode')}.") if self.burn_in else fit

    def step_maker(self, task: Task) -> Callable[[Episodes], Steps]:
        within_horizon = averaging.returns_within_horizon(task) if task.question.horizon else None
        return partial(_whole_returns, task.steps, self.visit, within_horizon)

    def learn(self, values: Values, steps: Steps, until: int) -> None:
        _learn(values, steps)


def _whole_returns(
    steps_of: StepMaker, visit: Visit, within_horizon: Callable[[Episodes], Floats] | None, chunk: Episodes
) -> Steps:
    """Steps that each go all the way to their episode's stop, or to the horizon."""
    steps = whole_steps(steps_of(chunk))
    if within_horizon:
        steps = steps._replace(rewards=within_horizon(chunk), discounts=0.0)
    return counting_visits(steps, chunk.numbers, visit)


@kernel
def _learn(values: Values, steps: Steps) -> None:
    """The ratios are each visit's share in one whole return: a single visit's, or a path's average."""
    targets, shares = np.zeros(steps.end), np.zeros(steps.end)
    for episode in range(len(steps.offsets) - 1):
        first, stop = span(steps.offsets, episode)
        at_stop = value(values, steps.next_cells[first])
        for t in range(first, stop):
            look_ahead(values.rows, steps.cells, t)
            cell, share = steps.cells[t], per_step(steps.ratios, t)
            target = steps.rewards[t] + per_step(steps.discounts, t) * at_stop
            if 0 < share < 1:
                targets[cell] += share * target
                shares[cell] += share
                if shares[cell] > 1 - 1e-8:
                    target, share, targets[cell], shares[cell] = targets[cell], 1.0, 0.0, 0.0
            if share == 1:
                move_toward(values, cell, target, 1.0, t)
