"""The loops that step one environment, or a vector of them, from Python."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count, repeat
from typing import Any

import numpy as np

from vhat.core.episodes import NOWHERE
from vhat.core.errors import InputError
from vhat.simulation.budget import Budget
from vhat.simulation.choosing import Chooser
from vhat.simulation.spaces import Numbering


@dataclass(slots=True)
class Trajectory:
    """One episode as it was played, with states as `Numbering` gave them out."""

    states: list[int] = field(default_factory=list)
    actions: list[Any] = field(default_factory=list)
    rewards: list[Any] = field(default_factory=list)
    final: int = NOWHERE
    ended: bool = False


def play(env: Any, chooser: Chooser, numbering: Numbering, budget: Budget, seed: int) -> Iterator[Trajectory]:
    """The episodes of a single environment."""
    step, choose, limit = env.step, chooser.choose, budget.limit
    left = budget.steps or 1 << 62
    for episode in range(budget.episodes or left):
        if chooser.reset:
            chooser.reset()
        observation, _ = env.reset() if episode else env.reset(seed=seed)
        if not episode:
            encode = numbering.encoder(observation)
        states, actions, rewards = [], [], []
        for _ in repeat(None, min(limit, left)):
            state = encode(observation)
            action = choose(state, observation)
            observation, reward, terminated, truncated, _ = step(action)
            states.append(state)
            actions.append(action)
            rewards.append(reward)
            if terminated or truncated:
                break
        final = NOWHERE if observation is None and terminated else encode(observation)
        yield Trajectory(states, actions, rewards, final, terminated)
        left -= len(states)
        if not left:
            return


def play_many(env: Any, chooser: Chooser, numbering: Numbering, budget: Budget, seed: int) -> Iterator[Trajectory]:
    """The episodes of a vector environment, in the order in which they began.

    Taking the first ones to finish would favour short episodes.
    """
    from gymnasium.vector import AutoresetMode
    from gymnasium.vector.utils import concatenate, create_empty_array, iterate

    mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
    copies, space = env.num_envs, env.single_action_space
    batch, _ = env.reset(seed=seed)
    observations = list(iterate(env.observation_space, batch))
    encode = numbering.encoder(observations[0])
    numbers = count()
    playing: list[tuple[int, Trajectory] | None] = [None] * copies
    resetting = np.zeros(copies, bool)  # The step after an end, which only resets that copy.
    finished: dict[int, Trajectory] = {}
    given, left = 0, budget.steps or 1 << 62
    while left and given < (budget.episodes or 1 << 62):
        starting = np.array([slot is None for slot in playing]) & ~resetting
        if chooser.reset and starting.any():
            chooser.reset(starting)
        states = list(map(encode, observations))
        actions = chooser.choose_many(states, observations, batch)
        stacked = concatenate(space, actions, create_empty_array(space, copies))
        batch, rewards, terminated, truncated, info = env.step(stacked)
        observations = list(iterate(env.observation_space, batch))
        done, stopped = np.logical_or(terminated, truncated), np.zeros(copies, bool)
        for copy in np.flatnonzero(~resetting)[:left].tolist():
            number, episode = playing[copy] = playing[copy] or (next(numbers), Trajectory())
            episode.states.append(states[copy])
            episode.actions.append(actions[copy])
            episode.rewards.append(rewards[copy])
            replaced = done[copy] and mode is AutoresetMode.SAME_STEP
            episode.final = encode(info["final_obs"][copy] if replaced else observations[copy])
            episode.ended = terminated[copy]
            left -= 1
            if done[copy] or len(episode.states) == budget.limit:
                budget.check_cut(0 if done[copy] else len(episode.states))
                finished[number], playing[copy], stopped[copy] = episode, None, True
        resetting = done if mode is AutoresetMode.NEXT_STEP else resetting
        by_hand = stopped if mode is AutoresetMode.DISABLED else stopped & ~done
        if by_hand.any() and left:
            batch = _reset_some(env, by_hand)
            observations = list(iterate(env.observation_space, batch))
        if not left:
            finished.update(filter(None, playing))
        while given in finished and given != budget.episodes:
            yield finished.pop(given)
            given += 1


def _reset_some(env: Any, mask: Any) -> Any:
    from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

    if not isinstance(env.unwrapped, SyncVectorEnv | AsyncVectorEnv):
        raise InputError(
            f"{type(env.unwrapped).__name__} cannot reset one copy at a time, so its episodes cannot be cut. "
            "Give it a time limit of its own, and leave out max_steps."
        )
    return env.reset(options={"reset_mask": mask})[0]
