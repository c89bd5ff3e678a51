"""Importance sampling (Sutton & Barto, sections 5.5 to 5.9)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from vhat.errors import InputError, flag
from vhat.inference.fit import Fit
from vhat.inference.off_policy.fitted_model import FittedModel
from vhat.inference.off_policy.per_decision import Guesses, per_decision
from vhat.inference.off_policy.reweighting import reweighted
from vhat.inference.off_policy.weights import Form, Weighted, at_stops
from vhat.inference.task import Task
from vhat.methods.mc import MC
from vhat.methods.method import Predictor, Use

WITHIN_EACH_STATE = (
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

    def __post_init__(self) -> None:
        for name, setting in vars(self).items():
            flag(name, setting)
        if self.per_decision and self.discounting_aware:
            raise InputError("Per-decision weights already leave out later actions. Drop discounting_aware.")

    @property
    def refusals(self) -> Mapping[Use, str]:
        return {Use.FEATURES: WITHIN_EACH_STATE}

    def estimate(self, task: Task) -> Fit:
        policies = task.policies
        # If the policies are the same, cut returns can be completed as MC does it, without a model.
        if not policies or (task.counts.cut and np.allclose(policies.ratios(task.log), 1, 0, 1e-12)):
            return MC().estimate(replace(task, policies=None))
        return self._reweighted(task.fitted_model)

    def _reweighted(self, model: FittedModel) -> Fit:
        policies = model.policies
        rests = model.by_steps_left if policies.counts.cut else np.zeros((1, len(model.visits)))
        form: Form = "per-decision" if self.per_decision else "discounting-aware" if self.discounting_aware else "whole"
        weights = Weighted(policies, rests, form, self.weighted)
        moments, returns = weights.moments, weights.start_returns
        shares = np.full(1, 1 / max(policies.counts.starts, 1))
        if self.weighted and self.per_decision:
            moments, returns = per_decision(policies, Guesses.at_cuts(at_stops(policies, rests)))
        elif self.weighted:
            shares = np.exp(weights.start_logs - np.nan_to_num(weights.start_logs.max(initial=-np.inf)))
            shares /= max(shares.sum(), 1e-300)
        with np.errstate(invalid="ignore"):
            is_finite = np.abs(moments.means()).max() < 1e150
        if not is_finite:
            raise InputError("The importance weights are too large for floating point. Use weighted=True.")
        return reweighted(model, moments, weights, shares * (returns - moments.means()[-1]), needs_weight=self.weighted)
