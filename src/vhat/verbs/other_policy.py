"""Join a log, a target policy and a behaviour policy into `Policies`."""

from dataclasses import replace
from typing import Any

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.labels import Labels
from vhat.data.named_parts import NamedParts
from vhat.data.policy import FunctionPolicy, Policy, TablePolicy
from vhat.errors import InputError
from vhat.simulation.simulator import Simulator
from vhat.verbs.policies import as_policy
from vhat.verbs.sample import table_of

_CALLS_FOR_A_STATE = 20


def require_actions(log: Episodes, world: Simulator | None) -> Labels:
    """The log's actions. `world` is the simulator that made it, if any."""
    if log.actions is not None:
        return log.actions
    if world:
        raise InputError("This environment's actions have no fixed size. Wrap it to give them one.")
    raise InputError("An off-policy estimate needs the log's actions. Name their column with action.")


def as_table(policy: Any, log: Episodes, world: Simulator | None = None) -> TablePolicy:
    """Any form of policy as a table over a log's states. None is the simulator's own policy, or the uniform one."""
    actions = require_actions(log, world)
    found: Policy | None = as_policy(policy, world or log)
    if isinstance(found, TablePolicy):
        return found
    if isinstance(found, FunctionPolicy):
        return _tabulated(found, log, actions)
    if found is not None:
        raise InputError("A policy that depends on the steps left cannot be judged from another's episodes.")
    weights = np.ones((len(log.states), len(actions)))
    if world and world.model and len(log.states) == len(world.model.states):
        weights[world.model.observed] = world.model.available
    return TablePolicy(log.states, actions, weights / np.maximum(weights.sum(axis=1, keepdims=True), 1))


def with_all_actions(log: Episodes, tables: list[TablePolicy | None]) -> Episodes:
    """The log, with the actions that only these policies know among its own."""
    assert log.actions is not None
    actions = _with_untaken(log.actions, tables)
    return log if actions is log.actions else replace(log, actions=actions)


def _with_untaken(actions: Labels, policies: list[TablePolicy | None]) -> Labels:
    """The log's actions, and after them those that only the policies know."""
    named = [action for policy in policies if policy for action in policy.actions]
    untaken = dict.fromkeys(action for action in named if actions.find(action) is None)
    if len(untaken) == len(set(named)) and all(actions.find_action(action) is not None for action in untaken):
        return actions  # They are the numbers of the log's actions.
    return Labels.of("action", [*actions, *untaken], actions.names) if untaken else actions


def _tabulated(policy: FunctionPolicy, log: Episodes, actions: Labels) -> TablePolicy:
    """Weights need the chance of each logged action, which only a function that always answers alike can give."""
    visits = np.bincount(log.state_codes, minlength=len(log.states))
    visits[log.final[~log.ended]] += 1
    states = [log.states[code] for code in np.flatnonzero(visits)]
    if len(log.states.names) > 1:
        states = [NamedParts.of(state, log.states.names) for state in states]
    table = table_of(policy, states, actions)
    for calls in range(1, _CALLS_FOR_A_STATE):
        again = table_of(policy, states[: max(len(states) // calls**2, 50)], actions)
        own = np.array([table.actions.find(action) for action in again.actions], float)
        rows = table.probabilities[: len(again.states)]
        if policy.reset or np.isnan(own).any() or not np.allclose(rows[:, own.astype(int)], again.probabilities):
            raise InputError(
                "This policy is random or keeps state, so the chance that it would take a logged action is unknown. "
                "Give its probabilities for each state, as a table or with Policy.from_function(f, probabilities=True)."
            )
    return table
