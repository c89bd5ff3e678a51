"""What a log cannot say about another policy: room in the intervals for that, and the diagnostics."""

from dataclasses import replace

import numpy as np

from vhat.inference.fit import Fit
from vhat.inference.intervals import possible
from vhat.inference.off_policy.fitted_model import FittedModel
from vhat.inference.off_policy.weights import support
from vhat.runtime.kernels import Floats


def allowing_for_gaps(fit: Fit, model: FittedModel, unseen: Floats | None = None) -> Fit:
    """Widen the intervals for an `unseen` share of each value: by default, the chance of meeting a guess."""
    policies = model.policies
    unseen = model.exposure_by_cell(model.missing) if unseen is None else unseen
    avoided = model.exposure_by_cell((policies.target * policies.avoided).sum(axis=1))
    values = fit.values if policies.generalises else model.action_values
    rewards = policies.log.rewards
    shown = np.nanmin(values, initial=rewards.min()), np.nanmax(values, initial=rewards.max())
    return fit.allowing_for(unseen, avoided, shown, _sure_range(model))


def with_diagnostics(fit: Fit, model: FittedModel) -> Fit:
    """The fit with its `support`, and with no value where the target policy is not defined."""
    policies = model.policies
    found = replace(support(model), model_free=fit.model_free)
    if policies.undefined.any():
        fit = fit.without(np.append(policies.undefined.repeat(len(fit.values[:-1]) // len(policies.undefined)), False))
    if policies.estimates_propensities:
        fit = fit.noting(
            "No propensities were given, so they were estimated from how often each action was taken in each "
            "state. That is right only if the state is all that the behaviour went by."
        )
    if found.unsupported and np.isnan(fit.low[-1]):
        fit = fit.noting("The policy takes actions that the log never took, and the values cannot allow for those.")
    return replace(fit, support=found)


def _sure_range(fitted: FittedModel) -> tuple[float, float]:
    """What a model's rewards say about any value. A log says nothing about what it has not shown."""
    model, reach = fitted.policies.experience.model, fitted.question.reach
    if model is None or model.noise is not None or reach == np.inf:
        return possible(model)
    return min(model.reward.min(), 0) * reach, max(model.reward.max(), 0) * reach
