"""The weighted doubly robust estimate (Thomas and Brunskill 2016)."""

from collections.abc import Mapping
from dataclasses import dataclass

from vhat.inference.fit import Fit
from vhat.inference.off_policy.doubly_robust import doubly_robust
from vhat.inference.task import Task
from vhat.methods.importance_sampling import WITHIN_EACH_STATE
from vhat.methods.mc import MC
from vhat.methods.method import Predictor, Use


@dataclass(frozen=True)
class DoublyRobust(Predictor):
    """A fitted model's value, plus the importance-weighted sum of the errors that the model makes along the way.

    It is right if either the model or the propensities are. Each half of the episodes is scored with the model
    of the other half, since a model makes too few errors on its own data. For the episodes' own policy, it is MC.
    """

    @property
    def refusals(self) -> Mapping[Use, str]:
        return {Use.FEATURES: WITHIN_EACH_STATE}

    def estimate(self, task: Task) -> Fit:
        return doubly_robust(task.fitted_model) if task.policies else MC().estimate(task)
