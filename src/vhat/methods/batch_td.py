"""Batch TD: the values at which TD would come to rest on the data."""

from collections.abc import Mapping
from dataclasses import dataclass

from vhat.errors import fraction
from vhat.inference import averaging
from vhat.inference.endless.gain import reward_per_step
from vhat.inference.fit import Fit
from vhat.inference.off_policy.any_observation import beyond_the_features
from vhat.inference.task import Task
from vhat.inference.visits import Rule
from vhat.methods.method import Predictor, Use

_MIXES_HORIZONS = "A λ-return mixes values that would each have another number of steps to go. Use lam = 0 or lam = 1."
_ONE_STEP_ONLY = "Its differential values come from one-step targets. Use lam = 0."


@dataclass(frozen=True)
class BatchTD(Predictor):
    """The values that equal the average of their own λ-returns (Sutton & Barto, section 6.3).

    At λ = 0 they are exact for the Markov chain that the counts describe, and at λ = 1 they are
    every-visit Monte Carlo's. With features this is LSTD(λ) (section 9.8). For another policy, λ = 0 is fitted Q
    evaluation.
    """

    lam: float = 0

    def __post_init__(self) -> None:
        fraction("lam", self.lam)

    @property
    def refusals(self) -> Mapping[Use, str]:
        found = {Use.HORIZON: _MIXES_HORIZONS} if 0 < self.lam < 1 else {}
        return found | ({Use.AVERAGE: _ONE_STEP_ONLY} if self.lam else {})

    @property
    def follows_up(self) -> bool:
        return self.lam == 1

    @property
    def streams_other_policies(self) -> bool:
        return self.lam == 0

    def estimate(self, task: Task) -> Fit:
        if task.question.average:
            return reward_per_step(task)
        fit = averaging.fit(task, Rule(lam=float(self.lam)))
        return beyond_the_features(fit, task, assumes_markov=True) if task.policies and task.features else fit
