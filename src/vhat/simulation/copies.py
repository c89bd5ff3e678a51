"""A single environment or a vector of them, stepped alike, with resets kept apart from transitions."""

from typing import Any, NamedTuple

import numpy as np

from vhat.errors import InputError
from vhat.simulation.budget import Budget
from vhat.simulation.spaces import is_vector


class Transition(NamedTuple):
    """What one copy saw after a step. `age` counts the earlier steps of its episode."""

    copy: int
    age: int
    observation: Any
    reward: float
    ended: bool
    last: bool


class Copies:
    """`starting` lists the copies whose `observations` begin an episode, and `idle` those that ignore their action."""

    def __init__(self, env: Any, seed: int, budget: Budget) -> None:
        self.env, self.budget, self.steps, self.steps_left = env, budget, 0, budget.steps or 1 << 62
        self.is_vector = is_vector(env)
        self.count = env.num_envs if self.is_vector else 1
        self.ages, self.idle, self._limit = [0] * self.count, [False] * self.count, budget.limit
        self._mode = "Disabled"
        if self.is_vector:
            mode = env.metadata.get("autoreset_mode", "NextStep")
            self._mode = getattr(mode, "value", mode)
        self._show(*env.reset(seed=seed))
        self._due: list[int] = []
        self._starting = list(range(self.count))

    @property
    def starting(self) -> list[int]:
        if self._due:
            self._show(*self._reset(self._due))
            self._due = []
        return self._starting

    def info(self, copy: int) -> dict[str, Any]:
        """What the environment said with a copy's latest observation, as far as that is not nested."""
        if not self.is_vector:
            return self._info
        return {key: values[copy] for key, values in self._info.items() if isinstance(values, np.ndarray)}

    def step(self, actions: list[Any]) -> list[Transition]:
        """Step every copy. Look at `starting` before each call."""
        if self.is_vector:
            from gymnasium.vector.utils import concatenate, create_empty_array

            space = self.env.single_action_space
            blank: Any = create_empty_array(space, self.count)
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
                seen = info["final_obs"][copy] if done and self._mode == "SameStep" else self.observations[copy]
                transitions.append(Transition(copy, age, seen, float(rewards[copy]), bool(terminated[copy]), last))
                self.ages[copy] = 0 if last else age + 1
                if last:
                    self._after_episode(copy, done, age + 1)
        return transitions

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
