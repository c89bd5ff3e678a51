"""What an environment's wrappers and settings say about it."""

from typing import Any

import gymnasium as gym
from gymnasium.wrappers import TimeLimit

from vhat.simulation.spaces import is_vector


def layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, and then the environment itself."""
    return [env, *layers(env.env)] if isinstance(env, gym.Wrapper) else [env]


def time_limit(env: Any) -> int | None:
    """The smallest of an environment's time limits. For a vector environment, the limit that no copy exceeds."""
    if not is_vector(env):
        return min((layer._max_episode_steps for layer in layers(env) if isinstance(layer, TimeLimit)), default=None)
    core = getattr(env, "unwrapped", env)
    if isinstance(core, gym.vector.SyncVectorEnv):
        limits = [time_limit(copy) or 0 for copy in core.envs]
        return max(limits) if all(limits) else None
    spec = getattr(core, "spec", None)
    if spec is None:
        return None
    limit = spec.kwargs.get("max_episode_steps") or spec.max_episode_steps  # make_vec leaves the spec's own as it was.
    return limit if limit and limit > 0 else None
