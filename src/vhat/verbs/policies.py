"""Turn each form of policy into the one form that the layers below take."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.fingerprint import has_fingerprint
from vhat.data.labels import Labels
from vhat.data.large_log import Stream
from vhat.data.named_parts import arranged
from vhat.data.policy import FunctionPolicy, Policy, TablePolicy
from vhat.data.probabilities import numbers
from vhat.data.timed_policy import TimedPolicy
from vhat.errors import InputError, listing, plural
from vhat.methods.method import Method
from vhat.results.result import Result
from vhat.runtime.user_functions import compiles_for
from vhat.simulation.simulator import Simulator
from vhat.verbs.function_policies import table_of
from vhat.verbs.sources import imported, names_an_object

Source: TypeAlias = Episodes | Stream | Simulator


def as_policy(policy: Any, source: Source) -> Policy | None:
    """Any form of policy as a `Policy`. None stays None unless the problem has a policy of its own.

    A policy that was learned from a log is refused for that very log.
    """
    found = _from_any_form(imported(policy) if isinstance(policy, str) and names_an_object(policy) else policy, source)
    if isinstance(found, FunctionPolicy) and found.compiled and isinstance(source, Simulator) and source.model:
        # A function that compiles has no memory and no chance, so a table can stand for it.
        found = tabulated(found, source) if compiles_for(found.function, source.model.states[0]) else found
    if found is not None and not isinstance(source, Simulator):
        _refuse_its_own_log(found, source)
    return _by_part_names(found, source) if isinstance(found, TablePolicy | TimedPolicy) else found


def tabulated(policy: FunctionPolicy, world: Simulator | Episodes, states: Labels | None = None) -> TablePolicy:
    """What a function answers in each of these states, or of the simulator's, where there is a choice to make."""
    states, actions, model = states or world.states, world.actions, world.model
    assert states is not None
    codes = np.arange(len(states))
    if model and len(acting := model.observed[(model.available.sum(axis=1) > 1) & ~model.only_ends]):
        codes = np.unique(acting)
    table = table_of(policy, states, codes.astype(np.uint32), actions)
    return table if actions is None else TablePolicy(states, actions, table.over(states, actions))


def _refuse_its_own_log(policy: Policy, log: Episodes | Stream) -> None:
    if policy.learned_from and has_fingerprint(log, policy.learned_from):
        raise InputError(
            "This policy was learned from this very log, so the actions that were lucky in it would make the policy "
            "look too good. Use solution.value, which optimize prints and which comes from held-out episodes, "
            "or judge the policy on a log that it was not learned from."
        )


def _by_part_names(policy: TablePolicy | TimedPolicy, source: Source) -> TablePolicy | TimedPolicy:
    """The policy with the parts of its states and its actions in the source's order, where their names tell it."""
    states, actions = policy.states, policy.actions
    if len(states.names) > 1:
        states = arranged(states, source.members().names if isinstance(source, Simulator) else source.states.names)
    if len(actions.names) > 1 and source.actions:
        actions = arranged(actions, source.actions.names)
    if states is policy.states and actions is policy.actions:
        return policy
    return replace(policy, states=states, actions=actions)


def _from_any_form(policy: Any, source: Source) -> Policy | None:
    states: Labels | None = source.states
    if policy is None:
        return source.model.policy if source.model else None
    if isinstance(policy, str) and policy == "uniform" and not os.path.exists(policy):
        return None
    if isinstance(policy, Method):
        raise InputError(f"{policy} is a method, and stands where the policy goes. Pass it as method={policy.call}.")
    if isinstance(policy, Result):
        policy = getattr(policy, "policy", policy)
    if isinstance(policy, Policy):
        return policy
    if isinstance(policy, Mapping):
        return TablePolicy.from_dict(policy)
    if callable(policy):
        return Policy.from_function(policy)
    if isinstance(policy, str | os.PathLike) or hasattr(policy, "columns"):
        from vhat.logs.policy_file import read_policy

        return read_policy(policy, states, source.actions)
    if by_parts := _by_parts(policy, source):
        return by_parts
    if not isinstance(source, Simulator) and (numbered := _by_number(policy, source)):
        return numbered
    if isinstance(source, Simulator) and source.simulation and source.actions and not source.is_continuous:
        return _by_whole_numbers(policy, source.members().names, source.actions)
    if states is None or source.actions is None:
        raise InputError(
            "An array can be a policy only where states and actions are listed in order, as in a Discrete space. "
            "Give a dict by state, or a function."
        )
    return TablePolicy.from_array(policy, states, source.actions)


def with_policy(world: Simulator, policy: Any, horizon: int | None) -> tuple[Simulator, Policy | None, bool]:
    """The simulator and the policy, and whether the steps left became a part of the state, as such a policy needs."""
    found = as_policy(policy, world)
    if not isinstance(found, TimedPolicy):
        return world, found, False
    model, table = found.unrolled(world.known_model("A policy that depends on the steps left"), horizon)
    return Simulator.of_model(model), table, True


def _has_an_axis_for_each(array: Any, parts: int, actions: Labels) -> bool:
    """Whether it has an axis for each part of the state, and perhaps a last one for the actions' probabilities."""
    return array.ndim >= parts and array.shape[parts:] in ((), (len(actions),))


def _by_parts(array: Any, source: Source) -> TablePolicy | None:
    """An array with an axis for each part of the state, as in ``policy[player_sum, dealer_card, usable_ace]``."""
    states, actions = source.states, source.actions
    if not isinstance(array, np.ndarray) or not states or not actions or (parts := len(states.names)) < 2:
        return None
    if not _has_an_axis_for_each(array, parts, actions) or array.shape == (len(states), len(actions)):
        return None
    indices = (pair for state in states for pair in zip(state, array.shape, strict=False))
    if not all(type(index) is int and 0 <= index < size for index, size in indices):
        return None
    return TablePolicy.from_array(array[tuple(np.transpose(list(states)))], states, actions)


def _by_whole_numbers(policy: Any, names: tuple[str, ...], actions: Labels) -> TablePolicy:
    """An array with an axis for each part of a simulation's state, which counts from 0."""
    array, parts = numbers(policy, "A policy's entries"), len(names)
    if not _has_an_axis_for_each(array, parts, actions):
        raise InputError(
            f"The policy has shape {array.shape}. Give it an axis for each of {listing(names)} and, if it holds "
            f"probabilities, a last one for the {plural(len(actions), 'action')}."
        )
    states = Labels(names, list(np.ndindex(array.shape[:parts])) if parts > 1 else range(len(array)))
    return TablePolicy.from_array(np.reshape(policy, (len(states), *array.shape[parts:])), states, actions)


def _by_number(array: Any, log: Episodes | Stream) -> TablePolicy | None:
    """An array whose rows and columns stand for a log's numbered states and actions, of which some may be unseen."""

    def numbered(labels: Labels | None, size: int) -> Labels | None:
        fits = labels and all(type(label) is int and 0 <= label < size for label in labels)
        return Labels(labels.names, range(size)) if labels and fits else labels

    shape = np.shape(np.asarray(array, object))
    if len(shape) not in (1, 2) or not (states := numbered(log.states, shape[0])) or len(states) != shape[0]:
        return None
    if len(shape) == 1:
        return TablePolicy.from_dict(dict(zip(states, array, strict=True)))
    actions = numbered(log.actions, shape[1])
    return TablePolicy.from_array(array, states, actions) if actions else None
