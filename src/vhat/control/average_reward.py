"""The policy that earns most per step, by multichain policy iteration (Puterman 1994, section 9.2)."""

from dataclasses import replace

import numpy as np

from vhat.data.chain import Chain
from vhat.data.model import Model
from vhat.data.policy import TablePolicy
from vhat.data.question import Question
from vhat.errors import InputError
from vhat.inference.endless.runs import has_ends
from vhat.methods.dp import DP
from vhat.numerics.long_run import LongRun
from vhat.numerics.policy_tables import rounding
from vhat.results.estimate import Estimate
from vhat.runtime.kernels import Floats, Integers


def best_on_average(method: DP, model: Model, question: Question) -> tuple[TablePolicy, Estimate]:
    """A policy with the best reward per step from every state, and its differential action values."""
    if method.solver == "value-iteration":
        raise InputError("Value iteration need not settle without discounting. With average=True, leave out solver.")
    if not model.fully_observed:
        raise InputError("The best reward per step may depend on what this model hides. Let it show its whole state.")
    if len(ending := np.flatnonzero(model.ends & (model.probability > 0))):
        state = model.label(model.pair[ending[0]] // len(model.actions))
        raise has_ends(f"an episode can end after the state {state!r}")
    unpaid = replace(model, reward=np.zeros(len(model.reward)))
    chosen = np.nan_to_num(model.backed_up(np.zeros(model.size), 1.0), nan=-np.inf).argmax(axis=1)
    tried = set[bytes]()
    while chosen.tobytes() not in tried:  # Rounding could otherwise send the policy round in a cycle.
        tried.add(chosen.tobytes())
        chain = Chain(model, _as_policy(model, chosen))
        long_run = LongRun(chain.transitions)
        gains = unpaid.backed_up(long_run.average(chain.rewards), 1.0)
        improved = _improved(chosen, gains)
        if np.array_equal(improved, chosen):
            keeps_gain = gains >= gains[np.arange(model.size), chosen, None] - rounding(gains)
            values = model.backed_up(long_run.excess(chain.rewards), 1.0)
            improved = _improved(chosen, np.where(keeps_gain, values, np.nan))
        chosen = improved
    policy = _as_policy(model, chosen)
    estimate = replace(DP().solve(Chain(model, policy), question), method=str(method))
    if method.has_set("tolerance"):
        estimate = estimate.noting("tolerance was not used: policy iteration is exact.")
    return policy, estimate


def _improved(chosen: Integers, scores: Floats) -> Integers:
    """Only a strict gain changes an action. A score of NaN rules an action out."""
    margin, scores = rounding(scores), np.where(np.isnan(scores), -np.inf, scores)
    is_better = scores.max(axis=1) > scores[np.arange(len(chosen)), chosen] + margin
    return np.where(is_better, scores.argmax(axis=1), chosen)


def _as_policy(model: Model, chosen: Integers) -> TablePolicy:
    table = np.zeros(model.available.shape)
    table[model.observed, chosen] = ~model.terminal
    return TablePolicy(model.states, model.actions, table)
