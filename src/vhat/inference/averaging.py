"""Values that equal the average of their own λ-returns, for any representation, policy and horizon."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from vhat.data.episodes import Episodes
from vhat.inference.batch.averages import Averages
from vhat.inference.batch.horizon import WindowReturns
from vhat.inference.batch.if_markov import if_markov
from vhat.inference.batch.markov import compare
from vhat.inference.batch.solving import Usable
from vhat.inference.fit import Fit
from vhat.inference.follow_up.landmark import Landmark
from vhat.inference.follow_up.regression import with_open_episodes
from vhat.inference.linear import horizon
from vhat.inference.linear.least_squares import LinearProblem, least_squares
from vhat.inference.off_policy.fitted_q import fitted_q
from vhat.inference.off_policy.gaps import allowing_for_gaps
from vhat.inference.possible import CONTRADICTED
from vhat.inference.task import Task
from vhat.inference.visits import Rule
from vhat.runtime.kernels import Floats


def fit(task: Task, rule: Rule) -> Fit:
    """MC at λ = 1, and batch TD below it."""
    if not task.features and not task.policies:
        return _in_a_table(task, rule)
    if task.policies:
        found = _of_another_policy(task, rule)
        return replace(found, if_markov=found.start) if rule.lam < 1 else found
    if rule.lam == 1 and task.counts.are_open:
        return with_open_episodes(partial(_linear, rule=rule), task)
    return _assuming_markov(_linear(task, rule), rule)


def returns_within_horizon(task: Task) -> Callable[[Episodes], Floats]:
    """What gives each step's return. Batch TD completes a return that a cut interrupts."""
    if task.features:
        return horizon.WindowReturns.of(LinearProblem.of(task))
    return WindowReturns.of(task.experience, task.question)


def _of_another_policy(task: Task, rule: Rule) -> Fit:
    has_horizon = task.question.horizon is not None
    counts_suffice = not task.features and (rule.lam == 0 or has_horizon)
    found = fitted_q(task.fitted_model) if counts_suffice else _linear(task, rule)
    if rule.lam and has_horizon:
        found = found.noting("lam was not used: within a horizon, another policy is judged by one-step targets.")
    return allowing_for_gaps(found, task.fitted_model)


def _assuming_markov(found: Fit, rule: Rule) -> Fit:
    """A fit that bootstraps takes the states to be Markov, so its start is also its `if_markov`."""
    return replace(found, if_markov=found.within_the_possible().start) if rule.lam < 1 else found


def _in_a_table(task: Task, rule: Rule) -> Fit:
    data = Usable(task.experience, task.question, [rule])
    if rule.lam == 1 and data.needs_follow_up:
        return _with_open_episodes(*data.followed_up())
    found = data.solved(compared=task.is_paired)[0].fit()
    return _assuming_markov(found, rule)


def _with_open_episodes(landmark: Landmark, completed: Averages) -> Fit:
    """The intervals are Kaplan–Meier's. Returns that are `completed` from their states give less noisy values."""
    followed = replace(landmark.measured, values=landmark.values)
    test = None if completed.counts.question.timing else compare(followed, completed)[0]
    if completed.counts.question.timing or (test and test.p_value < CONTRADICTED):
        fit = landmark.fit(followed.values)
    else:
        fit = replace(landmark.fit(completed.values), completes_cuts=True)
    return replace(fit, if_markov=if_markov(completed, followed))


def _linear(task: Task, rule: Rule) -> Fit:
    data = LinearProblem.of(task)
    if not task.question.horizon:
        return least_squares(data, rule)
    return horizon.of_windows(data, rule) if rule.lam == 1 and not task.policies else horizon.swept(data)
