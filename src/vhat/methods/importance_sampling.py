"""Importance sampling (Sutton & Barto, sections 5.5 to 5.9)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from vhat.errors import InputError, flag
from vhat.inference.fit import Fit
from vhat.inference.off_policy.doubly_robust import guesses_of
from vhat.inference.off_policy.first_visits import WeightedSums
from vhat.inference.off_policy.fitted_model import FittedModel
from vhat.inference.off_policy.gaps import allowing_for_gaps
from vhat.inference.off_policy.per_decision import per_decision
from vhat.inference.off_policy.reweighting import reweighted, with_doubt_about_cuts
from vhat.inference.off_policy.weights import Form, weighted_returns
from vhat.inference.task import Task
from vhat.methods.mc import MC
from vhat.methods.method import NO_AVERAGE, Predictor, Use

_WITHIN_EACH_STATE = (
    "It weighs the episodes from each state against each other, so it has no weights to share between states. "
    "BatchTD(lam=1) is importance sampling by least squares."
)


@dataclass(frozen=True)
class ImportanceSampling(Predictor):
    """First-visit returns, each counted by how much likelier the target policy was to take its actions.

    Args:
        weighted: divide by the sum of the weights (eq. 5.6), and not by the number of visits (eq. 5.5).
        per_decision: weight each reward only by the actions before it (eq. 5.15).
        discounting_aware: treat discounting as a chance of ending, after which actions do not count (eq. 5.10).
    """

    weighted: bool = True
    per_decision: bool = False
    discounting_aware: bool = False

    weighs_episodes = True

    def __post_init__(self) -> None:
        for name, setting in vars(self).items():
            flag(name, setting)
        if self.per_decision and self.discounting_aware:
            raise InputError("Per-decision weights already leave out later actions. Drop discounting_aware.")

    @property
    def refusals(self) -> Mapping[Use, str]:
        return {Use.FEATURES: _WITHIN_EACH_STATE, Use.AVERAGE: NO_AVERAGE}

    def estimate(self, task: Task) -> Fit:
        policies = task.policies
        # If the policies are the same, cut returns can be completed as MC does it, without a model.
        if not policies or (task.counts.cut and policies.are_the_same and not policies.generalises):
            return MC().estimate(replace(task, policies=None))
        model = task.fitted_model
        sums = self._weighted(model)
        with np.errstate(invalid="ignore"):
            is_finite = np.abs((sums.moments or sums.of_start).means()).max() < 1e150
        if not is_finite:
            raise InputError("The importance weights are too large for floating point. Use weighted=True.")
        fit, guessed = with_doubt_about_cuts(reweighted(policies, sums, needs_weight=self.weighted), model)
        return allowing_for_gaps(fit, model, np.maximum(sums.shortfall(), guessed))

    def _weighted(self, model: FittedModel) -> WeightedSums:
        policies = model.policies
        rests = model.by_steps_left if policies.counts.cut else np.zeros((1, len(model.visits)))
        if self.weighted and self.per_decision:
            nothing = np.zeros((len(rests), 2, *policies.target.shape))
            (estimated,), _ = per_decision([policies], [guesses_of(policies, nothing, at_cuts=rests)])
            return estimated.sums
        form: Form = "per-decision" if self.per_decision else "discounting-aware" if self.discounting_aware else "whole"
        return weighted_returns(policies, rests, form, self.weighted)
