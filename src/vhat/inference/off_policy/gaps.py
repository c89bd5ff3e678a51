"""What a log cannot say about another policy: room in the intervals for that, and the diagnostics."""

from dataclasses import replace

import numpy as np

from vhat.inference.fit import Fit
from vhat.inference.intervals import possible
from vhat.inference.off_policy.fitted_model import FittedModel
from vhat.inference.off_policy.policies import Policies
from vhat.results.diagnostics import Support
from vhat.runtime.kernels import Floats


def allowing_for_gaps(fit: Fit, model: FittedModel, unseen: Floats | None = None) -> Fit:
    """Widen the intervals for an `unseen` share of each value: by default, the chance of meeting a guess."""
    unseen = model.exposure_by_cell(model.missing) if unseen is None else unseen
    avoided = model.exposure_by_cell((model.policies.target * model.logged.avoided).sum(axis=1))
    return fit.allowing_for(unseen, avoided, shown_range(fit, model), sure_range(model.policies))


def shown_range(fit: Fit, model: FittedModel) -> tuple[float, float]:
    """The least and the most of all the values and rewards that the log shows."""
    values, rewards = fit.values if model.policies.generalises else model.action_values, model.logged.rewards
    return np.nanmin(values, initial=rewards.least), np.nanmax(values, initial=rewards.most)


def sure_range(policies: Policies) -> tuple[float, float]:
    """The range of any value, as far as a model's rewards or a log's outcomes set one."""
    model, reach = policies.experience.model, policies.question.reach
    if model is None:
        return policies.logged.rewards.of_returns(policies.question)
    if model.noise is not None or reach == np.inf:
        return possible(model)
    return min(model.reward.min(), 0) * reach, max(model.reward.max(), 0) * reach


def with_diagnostics(fit: Fit, policies: Policies, support: Support) -> Fit:
    """The fit with its `support`, and with no value where the target policy is not defined."""
    logged = policies.logged
    if policies.undefined.any():
        fit = fit.without(np.append(policies.undefined.repeat(policies.cells // len(policies.undefined)), False))
    if logged.counts_propensities or logged.stretches:
        when = f", in each of {logged.stretches} stretches of time, since that changes" if logged.stretches else ""
        fit = fit.noting(
            f"No propensities were given, so they were estimated from how often each action was taken in each "
            f"state{when}. That is right only if the behaviour went by nothing else."
        )
    if support.unsupported and np.isnan(fit.low[-1]):
        fit = fit.noting("The policy takes actions that the log never took, and the values cannot allow for those.")
    if fit.if_markov and fit.counts.rewards.are_counts:
        bounds = fit.counts.rewards.bounds(policies.question, fit.counts.episodes)
        fit = replace(fit, if_markov=fit.if_markov.within(*bounds))
    return replace(fit, support=replace(support, model_free=fit.start if fit.is_model_free else None))
