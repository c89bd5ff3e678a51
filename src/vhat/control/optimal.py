"""`DP` under `optimize`: plans, in the user's terms."""

import numpy as np

from vhat.control.planning import Plan, Planner, backwards
from vhat.control.rounds import after_sweeps
from vhat.data.chain import Chain
from vhat.data.model import Model
from vhat.data.policy import Policy, TablePolicy
from vhat.data.question import Question
from vhat.data.timed_policy import MOST_ENTRIES, TimedPolicy
from vhat.errors import InputError
from vhat.methods.dp import DP
from vhat.results.estimate import Estimate
from vhat.results.intervals import Interval
from vhat.runtime.kernels import Floats, Integers


def optimal(method: DP, model: Model, question: Question) -> tuple[Policy, Estimate]:
    """The best policy and its action values, or with `sweeps` those that planning has come to by then."""
    states, actions = model.states, model.actions
    policy: Policy
    if method.sweeps is not None:
        plan = after_sweeps(method, model, question)
    elif question.horizon:
        if question.horizon * model.size > MOST_ENTRIES:
            raise InputError(
                f"A policy for this horizon has over {MOST_ENTRIES:,} entries. Use a shorter one, or gamma."
            )
        plan, by_time = backwards(model, question.gamma, question.horizon)
        policy = TimedPolicy(states, actions, np.array([_as_observed(model, each, None) for each in by_time]))
    else:
        plan = Planner(model, question.gamma).solve(method.solver, method.tolerance)
        if len(hopeless := np.flatnonzero(np.isnan(plan.values) & (model.start > 0))):
            raise InputError(
                f"From the state {model.label(hopeless[0])!r} no policy is sure to reach an end or to stop earning, "
                "so with gamma = 1 there is no finite value. Use a gamma below 1, or a horizon."
            )
    chosen = _as_observed(model, plan.policy, plan)
    table = np.zeros((len(states), len(actions)))
    table[np.arange(len(states)), chosen] = chosen >= 0
    first = TablePolicy(states, actions, table)
    if not question.horizon:
        policy = first

    q: Floats = np.where(np.isfinite(plan.q), plan.q, np.nan)
    q[model.only_ends] = 0
    start = float((model.start * np.nan_to_num(plan.values)).sum())
    if not model.fully_observed:
        chain = Chain(model, first)
        q = chain.as_observed(q)
        # Actions that tie in each hidden state can, taken together, go round in a loop that earns nothing.
        looping = chain.reachable & np.logical_or(*chain.endless) & (np.abs(plan.values) > plan.error + 1e-12)
        if question.needs_an_end and looping.any():
            raise _depends_on_the_hidden(model.label(looping.argmax()))
    estimate = Estimate(
        state_labels=states,
        action_labels=actions,
        values=q,
        low=q - plan.error,
        high=q + plan.error,
        visits=np.zeros(q.shape, np.int64),
        start=Interval(start, start - plan.error, start + plan.error),
        question=question,
        method=str(method),
    )
    return policy, estimate


def _as_observed(model: Model, policy: Integers, plan: Plan | None) -> Integers:
    """One action for all the states that look alike, if one is best for all of them."""
    chosen = np.full(len(model.states), -1)
    acting = policy >= 0
    chosen[model.observed[acting]] = policy[acting]
    if model.fully_observed or not (torn := acting & (chosen[model.observed] != policy)).any():
        return chosen
    for label in np.unique(model.observed[torn]):
        alike = acting & (model.observed == label)
        losses = np.full(1, np.inf) if plan is None else (plan.values[alike, None] - plan.q[alike]).max(axis=0)
        if plan is None or losses.min() > 2 * plan.error + 1e-12:
            raise _depends_on_the_hidden(model.states[label])
        chosen[label] = losses.argmin()
    return chosen


def _depends_on_the_hidden(state: object) -> InputError:
    return InputError(
        f"The best action in the state {state!r} depends on what is hidden, so DP cannot plan for it. "
        "Learn a policy instead, or let the model show more."
    )
