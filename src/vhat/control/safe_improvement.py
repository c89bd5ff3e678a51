"""Safe policy improvement with baseline bootstrapping (SPIBB; Laroche, Trichelair and Tachet des Combes 2019).

This is policy iteration in the model that a log fits, which copies the log's behaviour wherever the log cannot
vouch for a change. SPIBB decides that by a least count of steps. Here a test of the advantage decides.
"""

from typing import NamedTuple

import numpy as np

from vhat.control.advantages import probes, proven_actions
from vhat.control.log_model import LogModel
from vhat.numerics.graph import on_cycles
from vhat.numerics.policy_tables import rounding
from vhat.numerics.solver import Solver
from vhat.runtime.kernels import Flags, Floats, Integers


class Improvement(NamedTuple):
    """A policy, and its action values in the fitted model.

    Attributes:
        chosen: each state's new action, or −1 where the behaviour stays.
            With a horizon, this and `policy` have a first axis for the steps left, from 1 up.
        avoids_loops: whether a change was left out because the policy would never have ended.
    """

    policy: Floats
    chosen: Integers
    q: Floats
    avoids_loops: bool = False


def improved(model: LogModel, candidates: Flags) -> Improvement:
    """The behaviour, changed to one of the `candidates` in each state where the log shows that one is better."""
    if model.question.horizon:
        return _backwards(model, candidates, model.question.horizon)
    states, directions = np.arange(len(model.behavior)), probes(len(model.behavior))
    chosen, looping = np.full(len(model.behavior), -1), np.zeros_like(candidates)
    while True:
        policy = _with_choices(model, chosen)
        values = model.values(policy)
        q, noise = model.action_values(values), model.noise(values)
        own_errors = model.state_noise(policy, values, noise)[:, None] * directions
        value_errors = Solver(model.chain(policy)).solve(own_errors, 1e-4)
        proven = proven_actions(model, candidates & ~looping, q, noise, value_errors)

        # Only a strict gain changes an action, so the iteration ends.
        proposed = _with_choices(model, proven)
        gains = ((model.mix(proposed) - model.mix(policy)) * q).sum(axis=1)
        changes = (proven >= 0) & (gains > rounding(q))
        if not changes.any():
            return Improvement(policy, chosen, q, bool(looping.any()))
        while (closing := changes & _in_endless_loops(model, np.where(changes, proven, chosen))).any():
            looping[states[closing], proven[closing]] = True
            changes &= ~closing
        chosen = np.where(changes, proven, chosen)


def _in_endless_loops(model: LogModel, chosen: Integers) -> Flags:
    """Without discounting, a loop has no value. That no step was seen to leave it does not show that none can."""
    if not model.question.needs_an_end:
        return np.zeros(len(chosen), bool)
    policy = _with_choices(model, chosen)
    return model.never_ending(policy) & on_cycles(model.chain(policy))


def _backwards(model: LogModel, candidates: Flags, horizon: int) -> Improvement:
    """Backward induction, with the same test for each number of steps left."""
    directions = probes(len(model.behavior))
    values, value_errors = np.zeros(len(model.behavior)), np.zeros_like(directions)
    policies, choices = [], []
    for _ in range(horizon):
        q, noise = model.action_values(values), model.noise(values)
        choices.append(proven_actions(model, candidates, q, noise, value_errors))
        policies.append(policy := _with_choices(model, choices[-1]))
        own_errors = model.state_noise(policy, values, noise)[:, None] * directions
        value_errors = own_errors + model.chain(policy) @ value_errors
        values = model.earlier_values(policy, values)
    return Improvement(np.array(policies), np.array(choices), q)


def _with_choices(model: LogModel, chosen: Integers) -> Floats:
    """A chosen action gets the probability of all those that the log tried. An untried one keeps its own."""
    policy, changed = model.behavior.copy(), np.flatnonzero(chosen >= 0)
    policy[changed] *= model.taken[changed] == 0
    policy[changed, chosen[changed]] = 1 - policy[changed].sum(axis=1)
    return policy
