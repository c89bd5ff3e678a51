"""Each method, with features."""

from dataclasses import replace
from typing import Any

from vhat.approximation.method import Approximator
from vhat.approximation.semi_gradient import semi_gradient
from vhat.approximation.task import Task
from vhat.errors import InputError
from vhat.features.basis import Basis
from vhat.inference.batch.visits import Rule
from vhat.inference.linear.least_squares import least_squares
from vhat.inference.stepwise.online import Online
from vhat.methods.auto import Auto
from vhat.methods.batch_td import BatchTD
from vhat.methods.fitted import Fitted
from vhat.methods.mc import MC
from vhat.methods.method import Method
from vhat.results.estimate import Estimate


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
