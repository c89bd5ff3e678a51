"""The weighted doubly robust estimate (Thomas and Brunskill 2016)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vhat.features.regression import require_regressor
from vhat.inference.fit import Fit
from vhat.inference.off_policy.doubly_robust import doubly_robust
from vhat.inference.off_policy.regressed import regressed
from vhat.inference.task import Task
from vhat.methods.mc import MC
from vhat.methods.method import NO_AVERAGE, Predictor, Use


@dataclass(frozen=True)
class DoublyRobust(Predictor):
    """A fitted model's value, plus the importance-weighted sum of the errors that the model makes along the way.

    It is right if either the model or the propensities are. Each half of the episodes is scored with the model
    of the other half, since a model makes too few errors on its own data. For the episodes' own policy, it is MC.

    Args:
        regressor: learns the model's action values, as in `Fitted`. By default, the model is a table of counts, or
            kernel ridge regression where there are features or the states are continuous.
    """

    regressor: Any = None

    weighs_episodes = True

    @property
    def refusals(self) -> Mapping[Use, str]:
        return {Use.AVERAGE: NO_AVERAGE}

    def __post_init__(self) -> None:
        if self.regressor is not None:
            require_regressor(self.regressor)

    @property
    def streams_other_policies(self) -> bool:
        return self.regressor is None

    def estimate(self, task: Task) -> Fit:
        if task.policies:
            return self.estimate_each([task])[0]
        return self.noting_unused(MC().estimate(task), ["regressor"], "the episodes' own policy needs no model.")

    def estimate_each(self, tasks: Sequence[Task]) -> list[Fit]:
        if not (policies := tasks[0].policies):
            return super().estimate_each(tasks)
        if self.regressor is None and not policies.generalises:
            return [each.fit for each in doubly_robust([task.fitted_model for task in tasks])[0]]
        return [each.robust.fit for each in regressed(tasks, self.regressor)]
