"""Each method, with features."""

from dataclasses import replace
from typing import Any

from vhat.approximation.basis import Basis
from vhat.approximation.fitted import Fitted
from vhat.approximation.least_squares import least_squares
from vhat.approximation.method import Approximator
from vhat.approximation.semi_gradient import semi_gradient
from vhat.approximation.task import Task
from vhat.core.errors import InputError
from vhat.core.estimate import Estimate
from vhat.prediction.auto import Auto
from vhat.prediction.batch.visits import Rule
from vhat.prediction.batch_td import BatchTD
from vhat.prediction.mc import MC
from vhat.prediction.method import Method
from vhat.prediction.online import Online


def approximated(method: Method, task: Task, features: Any) -> Estimate:
    if task.question.of == "actions" and not isinstance(method, Fitted):
        raise InputError("Linear features give state values. For action values, use Fitted.")
    if isinstance(method, Approximator):
        return method.fit(task, features)
    if isinstance(method, Online) and method.stepwise:
        return semi_gradient(method, task, Basis(features, task.log.states))
    if isinstance(method, MC):
        rule = Rule(1.0, method.visit)
        task = Task(method.counted(replace(task.log, first=0)), task.question, task.study) if method.burn_in else task
    elif isinstance(method, BatchTD):
        rule = Rule(float(method.lam))
    elif isinstance(method, Auto):
        rule = Rule(0.0 if task.study else 1.0)
    else:
        raise InputError(f"{method} takes no features. Use BatchTD, TDC or Fitted, or leave them out.")
    estimate = least_squares(method, rule, task, Basis(features, task.log.states))
    estimate = estimate.noting("The intervals are for the best fit that these features allow, which need not be v.")
    if not isinstance(method, Auto):
        return estimate
    used = "LSTD, which suits another policy's steps" if task.study else "least-squares MC, which fits returns best"
    return estimate.explained(f"Features blur the states, so there is no Markov test, and Auto used {used}.")
