"""The one way from a method and a task to a fit."""

from dataclasses import replace
from functools import partial

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.question import Question
from vhat.data.shards import Kept, View
from vhat.inference.dependence import allowing_for_dependence
from vhat.inference.fit import Fit
from vhat.inference.follow_up.curve import curve_of
from vhat.inference.follow_up.regression import within_time_horizon
from vhat.inference.linear.as_table import are_a_table, with_weights
from vhat.inference.off_policy.gaps import with_diagnostics
from vhat.inference.task import Task
from vhat.methods.mc import MC
from vhat.methods.method import Predictor
from vhat.results.curve import LateCurve


def fitted(method: Predictor, task: Task) -> Fit:
    """The method's fit. For another policy, it has the same checks and diagnostics whatever the method."""
    if not method.is_batch or method.needs_model:
        return _fitted(method, task)
    return allowing_for_dependence(partial(_fitted, method), task, method.burn_in if isinstance(method, MC) else 0)


def _fitted(method: Predictor, task: Task) -> Fit:
    if task.features and method.is_batch and are_a_table(task):
        policies = task.policies and replace(task.policies, generalises=False)
        return with_weights(_fitted(method, replace(task, features=None, policies=policies)), task)
    if task.policies:
        task.fitted_model.require_finite_values()
    is_batch_table = method.is_batch and method.needs_discrete_states and not task.features
    if task.question.has_time_horizon and not is_batch_table:
        fit = within_time_horizon(method.estimate, task)
    else:
        fit = method.estimate(task)
    # Another policy may earn what the log never showed, unless the rewards only count time or events.
    if method.is_batch and not task.chain and (not task.policies or fit.counts.rewards.are_counts):
        fit = fit.within_the_possible()
    if not (task.policies or task.chain) and (method.is_batch or isinstance(task.experience, Episodes | Kept)):
        here = View(task.experience, task.experience.parts)  # By the time of the call, an executor may be gone.
        fit = replace(fit, curve=LateCurve(partial(curve_of, here, task.question)))
    if task.question.level != Question.level and np.isnan(fit.low).all():
        fit = fit.noting("level was not used: the method gives no intervals.")
    return with_diagnostics(fit, task.fitted_model) if task.policies else fit
