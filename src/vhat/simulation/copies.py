"""A single environment or a vector of them, stepped alike, with resets kept apart from transitions."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from vhat.errors import InputError
from vhat.simulation.budget import Budget
from vhat.simulation.spaces import detached, is_vector

_ATTEMPTS = 8


class Transition(NamedTuple):
    """What one copy saw after a step. `age` counts the earlier steps of its episode."""

    copy: int
    age: int
    observation: Any
    reward: float
    ended: bool
    last: bool


class Copies:
    """The copies of a vector environment, or a single environment as one copy.

    `observations` has what each copy sees. `starting` lists the copies in which an episode begins. `idle` marks those
    that will spend their next step on a reset, and ignore its action.
    """

    def __init__(self, env: Any, seed: int, budget: Budget) -> None:
        self.env, self.budget, self.steps, self.steps_left = env, budget, 0, budget.most_steps
        self.is_vector = is_vector(env)
        self.count = env.num_envs if self.is_vector else 1
        self.ages, self.idle, self._limit = [0] * self.count, [False] * self.count, budget.limit
        self._mode = _autoreset_mode(env) if self.is_vector else "Disabled"
        if self._mode == "NextStep":
            self.idle = _pending_resets(env)
        self._show(*env.reset(seed=seed))
        self._due: list[int] = []
        self._starting = list(range(self.count))

    @property
    def starting(self) -> list[int]:
        if self._due:
            self._show(*self._reset(self._due))
            self._due = []
        return self._starting

    @property
    def any_action(self) -> Any:
        """An action for a copy that is idle before it has ever acted. The copy ignores it."""
        return deepcopy(self.env.single_action_space).sample() if any(self.idle) else None

    def info(self, copy: int) -> dict[str, Any]:
        """What the environment said with a copy's latest observation, as far as that is not nested."""
        if not self.is_vector:
            return self._info
        if isinstance(self._info, list):  # Gymnasium's DictInfoToList.
            return self._info[copy]
        return {key: values[copy] for key, values in self._info.items() if isinstance(values, np.ndarray)}

    def step(self, actions: list[Any]) -> list[Transition]:
        """Step every copy. Look at `starting` before each call."""
        if self.is_vector:
            from gymnasium.vector.utils import concatenate, create_empty_array

            space = self.env.single_action_space
            blank: Any = create_empty_array(space, self.count)
            with _keeping_final_observations(self.env) if self._mode == "SameStep" else nullcontext():
                batch, rewards, terminated, truncated, info = self.env.step(concatenate(space, actions, blank))
        else:
            batch, reward, ends, is_cut, info = self.env.step(actions[0])
            rewards, terminated, truncated = [reward], [ends], [is_cut]
        self._show(batch, info)
        transitions, self._starting = [], []
        for copy in range(self.count):
            if self.idle[copy]:  # That step only reset this copy.
                self.idle[copy] = False
                self._starting.append(copy)
            elif self.steps_left:
                self.steps, self.steps_left, age = self.steps + 1, self.steps_left - 1, self.ages[copy]
                done = bool(terminated[copy] or truncated[copy])
                last = done or age + 1 == self._limit or not self.steps_left
                seen = self._final_observation(copy) if done and self._mode == "SameStep" else self.observations[copy]
                transitions.append(Transition(copy, age, seen, float(rewards[copy]), bool(terminated[copy]), last))
                self.ages[copy] = 0 if last else age + 1
                if last:
                    self._after_episode(copy, done, age + 1)
        return transitions

    def _final_observation(self, copy: int) -> Any:
        return self._info[copy]["final_obs"] if isinstance(self._info, list) else self._info["final_obs"][copy]

    def _after_episode(self, copy: int, done: bool, length: int) -> None:
        if not done:
            self.budget.check_cut(length)
        if done and self._mode == "NextStep":
            self.idle[copy] = True
            return
        self._starting.append(copy)
        if not done or self._mode == "Disabled":
            self._due.append(copy)

    def _show(self, batch: Any, info: Any) -> None:
        self.batch, self._info, self.observations = batch, info, [batch]
        if self.is_vector:
            from gymnasium.vector.utils import iterate

            self.observations = list(iterate(self.env.observation_space, batch))

    def _reset(self, copies: list[int]) -> Any:
        if not self.is_vector:
            return self.env.reset()
        from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

        if not isinstance(self.env.unwrapped, SyncVectorEnv | AsyncVectorEnv):
            raise InputError(
                f"{type(self.env.unwrapped).__name__} cannot reset one copy at a time, so its episodes cannot be "
                "cut. Give it a time limit of its own, and leave out max_steps."
            )
        return self.env.reset(options={"reset_mask": np.isin(np.arange(self.count), copies)})


class _Detaching:
    """An environment whose `step` shows a copy of each observation."""

    def __init__(self, env: Any) -> None:
        self._env = env

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def step(self, action: Any) -> tuple[Any, ...]:
        observation, *rest = self._env.step(action)
        return detached(observation), *rest


@contextmanager
def _keeping_final_observations(env: Any) -> Iterator[None]:
    """A reset within the same step would overwrite the final observation of a copy that reuses its buffer."""
    from gymnasium.vector import SyncVectorEnv

    core: Any = getattr(env, "unwrapped", env)
    if not isinstance(core, SyncVectorEnv):
        yield
        return
    own, core.envs = core.envs, list[Any](map(_Detaching, core.envs))
    try:
        yield
    finally:
        core.envs = own


def _autoreset_mode(env: Any) -> str:
    """The instance knows best: its metadata may be shared with every other vector of the same environment."""
    mode = getattr(getattr(env, "unwrapped", env), "autoreset_mode", None)
    mode = mode or env.metadata.get("autoreset_mode", "NextStep")
    return getattr(mode, "value", mode)


def _pending_resets(env: Any) -> list[bool]:
    """Which copies will spend their first step on a reset, even after the next call of `reset`.

    Without shared memory, Gymnasium's asynchronous workers remember through a reset that their last episode ended.
    A step makes them forget that, unless it ends another episode.
    """
    from gymnasium.vector import AsyncVectorEnv

    core, pending = getattr(env, "unwrapped", env), np.zeros(env.num_envs, bool)
    if isinstance(core, AsyncVectorEnv) and not core.shared_memory:
        actions = deepcopy(core.action_space)
        actions.seed(0)
        for attempt in range(_ATTEMPTS):
            core.reset(seed=attempt)
            _, _, terminated, truncated, _ = core.step(actions.sample())
            if not (pending := terminated | truncated).any():
                break
    return pending.tolist()
