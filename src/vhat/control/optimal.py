"""`DP` and `BatchTD` under `optimize`: plans, in the user's terms."""

import numpy as np

from vhat.control.planning import Plan, Planner, backwards
from vhat.data.chain import Chain
from vhat.data.model import Model
from vhat.data.policy import Policy, TablePolicy
from vhat.data.question import Question
from vhat.data.timed_policy import MOST_ENTRIES, TimedPolicy
from vhat.errors import InputError
from vhat.inference.fit import Fit
from vhat.inference.off_policy.fitted_model import FittedModel
from vhat.inference.off_policy.policies import Policies
from vhat.methods.dp import DP
from vhat.results.estimate import Estimate
from vhat.results.intervals import Interval
from vhat.runtime.kernels import Flags, Floats, Integers


def optimal(method: DP, model: Model, question: Question) -> tuple[Policy, Estimate]:
    """The best policy and its action values."""
    if method.sweeps is not None:
        raise InputError("Under optimize, DP stops on its own error bound. Leave out sweeps, or give a horizon.")
    states, actions = model.states, model.actions
    policy: Policy
    if question.horizon:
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


def on_fitted_model(policies: Policies, mask: Flags | None) -> tuple[Policy, Estimate]:
    """The best policy in the model that a log's counts fit, among the actions that the log took."""
    from scipy import sparse

    counts, size, width = policies.pair_counts, len(policies.log.states), len(policies.actions)
    taken, rewards = counts.taken * (1 if mask is None else mask), counts.backed_up(np.zeros(size), 0)
    # A state with no step of its own is worth the guess that evaluation makes, whatever is done there.
    blank = taken.sum(axis=1) == 0
    rewards[blank, 0] = FittedModel(policies, counts).values[blank]
    onward = counts.onward * ((taken > 0) / np.maximum(taken, 1)).reshape(-1, 1)
    ending = ((taken > 0) | (blank[:, None] & (np.arange(width) == 0))).reshape(-1, 1) - onward.sum(axis=1)[:, None]
    outcomes = sparse.hstack([onward, sparse.csr_array(ending * (ending > 1e-12))], format="csr")
    outcomes.eliminate_zeros()
    model = Model(
        states=policies.log.states,
        actions=policies.actions,
        offsets=outcomes.indptr.astype(np.int64),
        probability=outcomes.data,
        next_state=np.where(outcomes.indices == size, -1, outcomes.indices),
        reward=rewards.ravel().repeat(np.diff(outcomes.indptr)),
        ends=outcomes.indices == size,
        start=policies.start_shares,
        observed=np.arange(size),
    )
    policy, planned = optimal(DP(), model, policies.question)
    estimate = Fit.without_intervals(policies.counts, planned.values, planned.start.value, taken).estimate("BatchTD()")
    return policy, estimate.noting(
        "Planning favours the actions that were lucky in the log, so these values are too high. "
        "Evaluate the policy on other episodes.",
        *policies.log.notes,
    )
