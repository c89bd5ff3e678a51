"""A live environment saved as it is, and episodes that go on from there."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache
from pickle import PicklingError
from typing import Any

from vhat.errors import InputError
from vhat.simulation.randomness import reseed
from vhat.simulation.spaces import detached, is_vector


@dataclass(frozen=True, eq=False)
class Snapshot:
    """An environment in the middle of an episode, and what it last showed. `vhat.snapshot` makes one."""

    env: Any = field(repr=False)
    observation: Any

    def restored(self, seed: int) -> Any:
        """A copy of the environment, with fresh random numbers."""
        from gymnasium.envs.registration import EnvSpec

        from vhat.simulation.layers import layers

        parts = layers(self.env)
        unchanging: list[Any] = [each for layer in parts for each in vars(layer).values() if isinstance(each, EnvSpec)]
        if type(parts[-1]).__module__.startswith("gymnasium.envs.toy_text"):
            unchanging.append(getattr(parts[-1], "P", None))
        copies = {id(part): part for part in unchanging}
        env = deepcopy(self.env, copies)
        reseed(copies.values(), seed)
        return env


def snapshot(env: Any, observation: Any) -> Snapshot:
    """Save a live environment as it is now, for ``evaluate(..., start=[snapshot, ...])``.

    The environment is copied with its wrappers, and is left untouched. The copy's time limit starts anew, unless
    `TimeAwareObservation` makes the time a part of the state.

    Args:
        env: a single environment, after `reset` or `step`.
        observation: what that call returned, which the policy acts on first.
    """
    from gymnasium.wrappers import OrderEnforcing, TimeAwareObservation, TimeLimit

    from vhat.simulation.layers import layers

    if is_vector(env) or not all(hasattr(env, name) for name in ("step", "observation_space", "action_space")):
        raise InputError(f"snapshot needs a single live environment, not {env!r}. Pass what gymnasium.make returned.")
    if any(isinstance(layer, OrderEnforcing) and not layer.has_reset for layer in layers(env)):
        raise InputError("This environment has not begun an episode. Call its reset before taking a snapshot.")
    ends_with_info = isinstance(observation, tuple) and len(observation) in (2, 5) and isinstance(observation[-1], dict)
    if ends_with_info and not env.observation_space.contains(observation):
        raise InputError("snapshot was given all that reset or step returned. Pass only the observation.")
    saved = _whole_copy(env, layers(env)[-1])
    if not any(isinstance(layer, TimeAwareObservation) for layer in layers(saved)):
        for layer in layers(saved):
            if isinstance(layer, TimeLimit):
                vars(layer).update(_elapsed_steps=0)
    return Snapshot(saved, detached(observation))


def _whole_copy(env: Any, core: Any) -> Any:
    """Gymnasium's `EzPickle` would make a new environment in place of a copy, and so lose the state."""
    from gymnasium.utils import EzPickle

    kind: Any = type(core)
    try:
        if kind.__getstate__ is not EzPickle.__getstate__ or hasattr(core, "__deepcopy__"):
            return deepcopy(env)
        twin: Any = object.__new__(_copied_in_full(kind))
        copies = {id(core): twin}
        vars(twin).update(deepcopy(vars(core), copies))
        return deepcopy(env, copies)
    except (TypeError, ValueError, RuntimeError, PicklingError) as error:
        raise InputError(
            f"{type(core).__name__} cannot be copied in the middle of an episode: {error}. "
            "Make it without rendering, or give it a __deepcopy__ that copies its state."
        ) from None


@cache
def _copied_in_full(kind: type) -> Any:
    def restore(env: Any, state: dict[str, Any]) -> None:
        vars(env).update(state)

    methods = {"__getstate__": lambda env: vars(env), "__setstate__": restore}
    return type(kind.__name__, (kind,), methods)


class Restarts:
    """An environment whose episode with the seed `first_seed` + i goes on from snapshot i, and so on in turn."""

    def __init__(self, snapshots: Sequence[Snapshot], first_seed: int) -> None:
        self._snapshots, self._first_seed = snapshots, first_seed
        self.action_space = snapshots[0].env.action_space

    def reset(self, *, seed: int) -> tuple[Any, None]:
        saved = self._snapshots[(seed - self._first_seed) % len(self._snapshots)]
        self._env = saved.restored(seed)
        return detached(saved.observation), None

    def step(self, action: Any) -> Any:
        return self._env.step(action)
