"""The one way from a method and a task to a fit."""

from dataclasses import replace
from functools import partial

import numpy as np

from vhat.data.question import Question
from vhat.inference.dependence import allowing_for_dependence
from vhat.inference.fit import Fit
from vhat.inference.linear.as_table import are_a_table, with_weights
from vhat.inference.off_policy.gaps import with_diagnostics
from vhat.inference.task import Task
from vhat.methods.mc import MC
from vhat.methods.method import Predictor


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
    fit = method.estimate(task)
    if task.question.level != Question.level and np.isnan(fit.low).all():
        fit = fit.noting("level was not used: the method gives no intervals.")
    return with_diagnostics(fit, task.fitted_model) if task.policies else fit
