"""Values that equal the average of their own λ-returns, for any representation, policy and horizon."""

from collections.abc import Callable

from vhat.data.episodes import Episodes
from vhat.inference.batch.horizon import WindowReturns
from vhat.inference.batch.solving import solved
from vhat.inference.fit import Fit
from vhat.inference.linear import horizon
from vhat.inference.linear.least_squares import Regression, least_squares
from vhat.inference.off_policy.fitted_q import fitted_q
from vhat.inference.off_policy.gaps import allowing_for_gaps
from vhat.inference.task import Task
from vhat.inference.visits import Rule
from vhat.runtime.kernels import Floats


def fit(task: Task, rule: Rule) -> Fit:
    """MC at λ = 1, and batch TD below it."""
    if not task.features and not task.policies:
        return solved(task.experience, task.question, [rule], compared=task.is_paired)[0].fit()
    in_a_table = not task.features and (rule.lam == 0 or task.question.horizon)
    found = fitted_q(task.fitted_model) if in_a_table else _linear(task, rule)
    return allowing_for_gaps(found, task.fitted_model) if task.policies else found


def returns_within_horizon(task: Task) -> Callable[[Episodes], Floats]:
    """What gives each step's return. Batch TD completes a return that a cut interrupts."""
    if task.features:
        return horizon.WindowReturns.of(Regression.of(task))
    return WindowReturns.of(task.experience, task.question)


def _linear(task: Task, rule: Rule) -> Fit:
    data = Regression.of(task)
    if not task.question.horizon:
        return least_squares(data, rule)
    return horizon.of_windows(data, rule) if rule.lam == 1 and not task.policies else horizon.swept(data)
