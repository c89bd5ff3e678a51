"""Join a log, some target policies and a behaviour policy into tasks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.data.labels import Labels
from vhat.data.large_log import Stream
from vhat.data.policy import FunctionPolicy, Policy, TablePolicy, missing_entry
from vhat.data.probabilities import numbers
from vhat.data.shards import edited, held, with_log
from vhat.errors import InputError
from vhat.numerics.policy_tables import as_shares
from vhat.runtime.kernels import Codes, Floats
from vhat.simulation.simulator import Simulator
from vhat.verbs.function_policies import answers, require_steady, table_of
from vhat.verbs.policies import as_policy


def require_actions(log: Episodes | Stream, world: Simulator | None) -> Labels:
    """The log's actions. `world` is the simulator that made it, if any."""
    if log.actions is not None:
        return log.actions
    if world:
        raise InputError("This environment's actions have no fixed size. Wrap it to give them one.")
    raise InputError("An off-policy estimate needs the log's actions. Name their column with action.")


def as_table(policy: Any, log: Episodes | Stream, world: Simulator | None = None) -> TablePolicy:
    """Any form of policy as a table over a log's states. None is the simulator's own policy, or the uniform one."""
    actions = require_actions(log, world)
    found: Policy | None = as_policy(policy, world or log)
    if isinstance(found, TablePolicy):
        return found
    if isinstance(found, FunctionPolicy):
        codes, space = _acted_in(log), world and world.observation_space
        table = table_of(found, log.states, codes, actions, space)
        require_steady(found, table, codes, log.steps, space)
        return table
    if found is not None:
        raise InputError("A policy that depends on the steps left cannot be judged from another's episodes.")
    weights = np.ones((len(log.states), len(actions)))
    if world and world.model and len(log.states) == len(world.model.states):
        weights[world.model.observed] = world.model.available
    return TablePolicy(log.states, actions, as_shares(weights))


def as_numbers(policy: Any, log: Episodes, world: Simulator | None = None) -> Floats:
    """A policy's continuous action in each of the log's `deciding_states`. A random policy draws one each time."""
    found, states = as_policy(policy, world or log), log.deciding_states()
    parts = len(require_actions(log, world).names)
    if isinstance(found, FunctionPolicy) and not (found.probabilities or found.reset):
        outputs = answers(found, log.states, states, world and world.observation_space)
        chosen = numbers(outputs, "The policy's actions").reshape(len(states), -1)
    elif isinstance(found, TablePolicy):
        bounds = found.over(log.states, found.actions).cumsum(axis=1)[states]
        if not bounds[:, -1].all():
            raise missing_entry(log.states[states[bounds[:, -1].argmin()]])
        draws = np.random.default_rng(0).random((len(states), 1)) * bounds[:, -1:]
        chosen = found.actions.numbers[(bounds <= draws).sum(axis=1)]
    else:
        raise InputError("These actions are continuous, so the policy must be a function of the state that gives one.")
    if chosen.shape[1] != parts or not np.isfinite(chosen).all():
        raise InputError(f"The policy must give finite numbers, as many as the log's actions have: {parts}.")
    return chosen


def with_all_actions(experience: Experience, tables: Sequence[TablePolicy | None]) -> Experience:
    """The experience, with the actions that only these policies know among its own."""
    assert experience.actions is not None
    actions = _with_untaken(experience.actions, tables)
    if actions is experience.actions:
        return experience
    if (log := held(experience)) is not None:
        return with_log(experience, replace(log, actions=actions))
    return edited(experience, partial(replace, actions=actions), actions)


def _with_untaken(actions: Labels, policies: Sequence[TablePolicy | None]) -> Labels:
    """The log's actions, and after them those that only the policies know."""
    untaken: dict[Any, None] = {}
    for policy in filter(None, policies):
        unknown = [action for action in policy.actions if actions.find(action) is None]
        are_numbers = len(unknown) == len(policy.actions) and None not in map(actions.find_action, unknown)
        untaken |= {} if are_numbers else dict.fromkeys(unknown)  # Numbers stand for the log's actions.
    return Labels.of("action", [*actions, *untaken], actions.names) if untaken else actions


def _acted_in(log: Episodes | Stream) -> Codes:
    """The states in which a policy must act: not those that episodes only end in."""
    acts = np.zeros(len(log.states), bool)
    for part in log.parts():
        acts[part().deciding_states()] = True
    return np.flatnonzero(acts).astype(np.uint32)
