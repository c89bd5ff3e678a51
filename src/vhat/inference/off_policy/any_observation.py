"""`Auto` for another policy, where a table cannot hold the states, or features stand in for one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vhat.inference.fit import Fit
from vhat.inference.off_policy.choice import chosen, fitted_q_with_gaps, on_weights
from vhat.inference.off_policy.fitted_model import FittedModel
from vhat.inference.off_policy.regressed import regressed
from vhat.inference.task import Task


def by_regression(tasks: Sequence[Task]) -> list[Fit]:
    """The start is doubly robust. Where no episode keeps any weight, its value is the regression's own."""
    fits = []
    for robust, direct in regressed(tasks):
        fit, verdict = robust.fit, "Auto used the doubly robust estimate for the start, with kernel ridge regression."
        if direct is not None:
            fit = fit.with_start_at(direct)
            verdict = "Auto used kernel ridge regression, with the doubly robust interval for the start."
        fits.append(replace(fit, verdict=verdict + on_weights(robust), is_model_free=True))
    return fits


def beyond_the_features(fit: Fit, task: Task, assumes_markov: bool) -> Fit:
    """A fit with features, whose start's interval also holds where the features cannot express the values.

    Unless the caller `assumes_markov`, the start's value is one that does not rest on the features either.
    """
    assert task.policies is not None
    policies, logged = replace(task.policies, is_start_only=True), task.policies.logged
    if logged.is_continuous or not (assumes_markov or logged.is_markov):
        ((robust, _),) = regressed([replace(task, policies=policies)])
        safe, is_usable = robust.fit, robust.usable[-1]
    else:
        table = FittedModel(replace(policies, generalises=False), logged.pair_counts)
        (safe,) = fitted_q_with_gaps([table]) if assumes_markov else chosen([table])
        is_usable = np.isfinite(safe.high[-1] - safe.low[-1])
    value = safe.values[-1] if is_usable and not assumes_markov else fit.values[-1]
    found = fit.with_start_of(safe).with_start_at(value)
    return replace(found, if_markov=fit.start, is_model_free=not (assumes_markov or logged.is_markov))
