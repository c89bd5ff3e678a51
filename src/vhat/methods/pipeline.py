"""The one way from a method and a task to a fit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.question import Question
from vhat.data.shards import Kept, Sharded, changed
from vhat.inference.dependence import allowing_for_dependence
from vhat.inference.endless.anchoring import anchored, require_an_end
from vhat.inference.endless.start import with_start_of_long_runs
from vhat.inference.fit import Fit
from vhat.inference.follow_up.curve import curve_of
from vhat.inference.follow_up.quantiles import with_quantiles
from vhat.inference.follow_up.regression import within_time_horizon
from vhat.inference.linear.as_table import are_a_table, with_weights
from vhat.inference.next_states import with_next_states
from vhat.inference.off_policy.gaps import with_diagnostics
from vhat.inference.off_policy.support import supports
from vhat.inference.task import Task
from vhat.methods.mc import MC
from vhat.methods.method import Predictor
from vhat.methods.stepwise import Stepwise
from vhat.results.curve import LateCurve


def fitted(method: Predictor, task: Task) -> Fit:
    """The method's fit. For another policy, it has the same checks and diagnostics whatever the method."""
    fit = fitted_each(method, [task])[0]
    if not task.question.quantiles:
        return fit
    experience, visit = task.experience, method.visit if isinstance(method, MC) else "every"
    if isinstance(method, MC) and method.burn_in:
        experience = changed(experience, method.counted)
    return with_quantiles(fit, experience, task.question, visit, of_states=not _fits_a_function(method, task))


def fitted_each(method: Predictor, tasks: Sequence[Task]) -> list[Fit]:
    """The fits for several target policies on the same episodes, which share their passes where the method can."""
    if _fits_a_function(method, tasks[0]):
        tasks = with_next_states(tasks)
    if not method.is_batch or method.needs_model:
        return _fitted(method, tasks)
    return allowing_for_dependence(partial(_fitted, method), tasks, method.burn_in if isinstance(method, MC) else 0)


def _fitted(method: Predictor, tasks: Sequence[Task]) -> list[Fit]:
    first = tasks[0]
    if first.features and method.is_batch and are_a_table(first):
        fits = _fitted(method, [_without_features(task) for task in tasks])
        return [with_weights(fit, task) for fit, task in zip(fits, tasks, strict=True)]
    if _fits_a_function(method, first):
        require_an_end(first)
    if not first.policies:
        return [_noting_level(_of_own_policy(method, task)) for task in tasks]

    models = [task.fitted_model for task in tasks]
    must_be_right = method.leans_on_weights(first.policies.logged)
    are_idle = first.policies.is_start_only and not must_be_right  # Weights that are neither used nor shown.
    diagnostics = [None] * len(models) if are_idle else supports(models, must_be_right)
    for model in models:
        model.require_finite_values()
    fits = []
    for fit, model, support in zip(method.estimate_each(tasks), models, diagnostics, strict=True):
        # Another policy may earn what the log never showed, unless the rewards only count time or events.
        fit = fit.within_the_possible() if method.is_batch and fit.counts.rewards.are_counts else fit
        fits.append(with_diagnostics(_noting_level(fit), model.policies, support) if support else fit)
    return fits


def _of_own_policy(method: Predictor, task: Task) -> Fit:
    if task.question.average:
        return method.estimate(task)
    is_batch_table = method.is_batch and method.needs_discrete_states and not task.features
    if task.question.has_time_horizon and not is_batch_table:
        fit = within_time_horizon(method.estimate, task)
    elif _fits_a_function(method, task) and task.chosen_actions is None:
        fit = anchored(method.estimate, task, solves=not isinstance(method, Stepwise) or method.is_batch)
    else:
        fit = method.estimate(task)
    if task.chain or task.chosen_actions is not None:
        return fit
    fit = with_start_of_long_runs(fit, task).within_the_possible() if method.is_batch else fit
    if method.is_batch or isinstance(task.experience, Episodes | Kept):
        here = task.experience
        if isinstance(here, Sharded):  # By the time of the call, an executor may be gone.
            here = Sharded(here.source, here.shards, None, here.sharing)
        fit = replace(fit, curve=LateCurve(partial(curve_of, here, task.question)))
    return fit


def _fits_a_function(method: Predictor, task: Task) -> bool:
    return not task.chain and (task.features is not None or not method.needs_discrete_states)


def _without_features(task: Task) -> Task:
    return replace(task, features=None, policies=task.policies and replace(task.policies, generalises=False))


def _noting_level(fit: Fit) -> Fit:
    if fit.counts.question.level != Question.level and np.isnan(fit.low).all():
        return fit.noting("level was not used: the method gives no intervals.")
    return fit
