"""Planning one sweep at a time, as the book sets it out."""

from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from vhat.control.planning import Plan
from vhat.control.ways_out import Links, out_of_loops
from vhat.data.chain import Chain
from vhat.data.model import Model
from vhat.data.policy import TablePolicy
from vhat.data.question import Question
from vhat.errors import InputError
from vhat.inference.stepwise.initial import initial_values
from vhat.methods.dp import DP
from vhat.numerics.policy_tables import as_shares, one_hot, rounding
from vhat.runtime.kernels import Floats, Integers
from vhat.runtime.progress import progress


def after_sweeps(method: DP, model: Model, question: Question) -> Plan:
    """The plan as it stands after `method.sweeps`. Its error is not known."""
    assert method.sweeps is not None
    if question.horizon:
        raise InputError("A horizon already fixes the number of sweeps. Leave out sweeps or horizon.")
    if not model.fully_observed:
        raise InputError("This model has hidden state, so its sweeps have no table to show. Leave out sweeps.")
    if method.has_set("tolerance"):
        raise InputError("DP stops either after some sweeps or at a tolerance. Give one of the two.")
    if method.solver == "policy-iteration":
        return _iterated_policy(method, model, question)
    q = first_values(method, model)
    with progress("Sweeping", method.sweeps) as advance:
        for _, swept in islice(value_iteration(method, model, question.gamma), method.sweeps):
            q = swept
            advance(1)
    return Plan(_best(q), _greedy(q, model, question.gamma), q, np.nan)


def first_values(method: DP, model: Model) -> Floats:
    """The action values before any sweep, with NaN for what is not available."""
    return np.where(model.available, initial_values(method.init, model.states, model.actions), np.nan)


def value_iteration(method: DP, model: Model, gamma: float) -> Iterator[tuple[Floats, Floats]]:
    """Each synchronous sweep's targets and new action values (Sutton & Barto, eq. 4.10)."""
    q = first_values(method, model)
    while True:
        targets = model.backed_up(_best(q), gamma)
        q = targets if method.alpha == 1 else q + method.alpha * (targets - q)
        yield targets, q


def _iterated_policy(method: DP, model: Model, question: Question) -> Plan:
    """Policy iteration from the equiprobable policy (section 4.3). Each sweep is one improvement."""
    if method.has_set("alpha") or method.has_set("init") or not method.sweeps:
        raise InputError(
            "Policy iteration starts from the equiprobable policy, and evaluates each policy exactly. "
            "Give it at least one sweep, and no alpha or init."
        )
    rows = np.arange(model.size)
    table = as_shares(model.available)
    policy = np.full(model.size, -1)
    for done in count():
        chain = Chain(model, TablePolicy(model.states, model.actions, table))
        values = DP().solve(chain, Question(question.gamma)).values
        q = model.backed_up(values, question.gamma)
        # Only a strict gain changes an action, so that ties cannot close a loop (exercise 4.4).
        gains = _best(q) > q[rows, policy] + rounding(q) if done else np.ones(model.size, bool)
        if done == method.sweeps or not gains.any():
            break
        policy = np.where(gains, _greedy(q, model, question.gamma), policy)
        table = one_hot(policy, len(model.actions))
    return Plan(values, policy, q, np.nan)


def _best(q: Floats) -> Floats:
    return np.nan_to_num(np.fmax.reduce(q, axis=1))


def _greedy(q: Floats, model: Model, gamma: float) -> Integers:
    """The best actions. Without discounting, ties go to those that lead to an end."""
    ties = np.where(q >= _best(q)[:, None] - rounding(q), q, -np.inf)
    chosen = np.where(np.isnan(q).all(axis=1), model.available.argmax(axis=1), ties.argmax(axis=1))
    if gamma == 1:
        chosen = out_of_loops(chosen, ties, Links.of(model))
    return np.where(model.terminal, -1, chosen)
