"""The exact model of a Gymnasium toy-text environment, wherever that model is true."""

from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from gymnasium.envs import toy_text
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from vhat.data.labels import Labels
from vhat.data.model import Model
from vhat.problems.blackjack import gymnasium_blackjack
from vhat.simulation.layers import layers, time_limit
from vhat.simulation.spaces import is_vector

_HARMLESS_WRAPPERS = (TimeLimit, OrderEnforcing, PassiveEnvChecker)
_STEPPED_BY_P = (toy_text.FrozenLakeEnv, toy_text.TaxiEnv, toy_text.CliffWalkingEnv)
_OUTCOME = np.dtype([("probability", "f8"), ("next_state", "i8"), ("reward", "f8"), ("ends", "?")])


def bare_core(env: Any) -> Any:
    """The environment within the wrappers, or None if they, or a patched method, may change its rules."""
    if is_vector(env):
        return None
    *wrappers, core = layers(env)
    if any(type(wrapper) not in _HARMLESS_WRAPPERS for wrapper in wrappers):
        return None
    if any({"step", "reset"} & vars(layer).keys() for layer in (*wrappers, core)):
        return None
    return core


def compiled(env: Any) -> Model | None:
    """The model of this very instance, or None where only stepping it tells the truth."""
    if (core := bare_core(env)) is None:
        return None
    if type(core) is toy_text.BlackjackEnv:
        return replace(gymnasium_blackjack(sab=core.sab, natural=core.natural), max_steps=time_limit(env))
    as_shipped = any(type(core).step is own.step and type(core).reset is own.reset for own in _STEPPED_BY_P)
    if not as_shipped or getattr(core, "fickle_passenger", False):
        return None

    states, actions = range(core.observation_space.n), range(core.action_space.n)
    lists = [choices[action] for choices in map(core.P.__getitem__, states) for action in actions]
    outcomes = np.fromiter(map(tuple, chain.from_iterable(lists)), _OUTCOME)
    model = Model(
        states=Labels(["state"], states),
        actions=Labels(["action"], actions),
        offsets=np.append(0, np.fromiter(map(len, lists), np.int64).cumsum()),
        probability=outcomes["probability"].copy(),
        next_state=outcomes["next_state"].copy(),
        reward=outcomes["reward"].copy(),
        ends=outcomes["ends"].copy(),
        start=np.asarray(core.initial_state_distrib, np.float64),
        observed=np.arange(len(states)),
        max_steps=time_limit(env),
    )
    if isinstance(core, toy_text.FrozenLakeEnv):
        model.states.width, model.actions.meanings = core.ncol, ("left", "down", "right", "up")
    elif isinstance(core, toy_text.CliffWalkingEnv):
        model.states.width, model.actions.meanings = core.shape[1], ("up", "right", "down", "left")
    return model
