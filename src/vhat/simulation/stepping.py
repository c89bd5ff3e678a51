"""The loops that step one environment, or a vector of them, from Python."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from operator import attrgetter
from typing import Any

import numpy as np

from vhat.core.episodes import NOWHERE
from vhat.core.errors import InputError
from vhat.simulation.budget import Budget
from vhat.simulation.choosing import Chooser
from vhat.simulation.spaces import Members

BATCH_STEPS = 1 << 14


@dataclass(slots=True)
class Played:
    """Episodes as they were played, with states as `Members` gave them out. `stops` are their offsets."""

    states: list[int] = field(default_factory=list)
    actions: list[Any] = field(default_factory=list)
    rewards: list[Any] = field(default_factory=list)
    stops: list[int] = field(default_factory=list)
    final: list[int] = field(default_factory=list)
    ended: list[Any] = field(default_factory=list)

    def extend(self, episode: "Played") -> None:
        for name in ("states", "actions", "rewards", "final", "ended"):
            getattr(self, name).extend(getattr(episode, name))
        self.stops.append(len(self.states))


def play(env: Any, chooser: Chooser, numbering: Members, budget: Budget, seed: int) -> Iterator[Played]:
    """The episodes of a single environment, a batch at a time."""
    step, reset, draws, call, forget = env.step, env.reset, chooser.draws, chooser.call, chooser.reset
    steps_left, episodes_left = budget.steps or 1 << 62, budget.episodes or 1 << 62
    observation, _ = reset(seed=seed)
    encode, limit = numbering.encoder(observation), budget.limit
    whole = range(limit)
    while steps_left and episodes_left:
        taken, enough = 0, min(BATCH_STEPS, steps_left)
        batch = Played()
        states, actions, rewards, stops, final, ended = attrgetter(*Played.__slots__)(batch)
        while taken < enough and episodes_left:
            if forget:
                forget()
            for _ in whole if limit <= steps_left - taken else range(steps_left - taken):
                state = encode(observation)
                action = call(observation) if draws is None else next(draws[state])
                observation, reward, terminated, truncated, _ = step(action)
                states.append(state)
                actions.append(action)
                rewards.append(reward)
                if terminated or truncated:
                    break
            taken, episodes_left = len(states), episodes_left - 1
            stops.append(taken)
            final.append(NOWHERE if observation is None and terminated else encode(observation))
            ended.append(terminated)
            if episodes_left and taken < steps_left:
                observation, _ = reset()
        steps_left -= taken
        yield batch


def play_many(env: Any, chooser: Chooser, numbering: Members, budget: Budget, seed: int) -> Iterator[Played]:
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
    actions: dict[int, Any] = {}
    playing: list[tuple[int, Played] | None] = [None] * copies
    resetting = np.zeros(copies, bool)  # The step after an end, which only resets that copy.
    finished: dict[int, Played] = {}
    played, given, left = Played(), 0, budget.steps or 1 << 62
    while left and given < (budget.episodes or 1 << 62):
        starting = np.array([slot is None for slot in playing]) & ~resetting
        if chooser.reset and starting.any():
            chooser.reset(starting)
        states = list(map(encode, observations))
        actions |= chooser.choose_many(states, observations, batch, resetting)
        blank: Any = create_empty_array(space, copies)
        stacked = concatenate(space, list(actions.values()), blank)
        batch, rewards, terminated, truncated, info = env.step(stacked)
        observations = list(iterate(env.observation_space, batch))
        done, stopped = np.logical_or(terminated, truncated), np.zeros(copies, bool)
        for copy in np.flatnonzero(~resetting)[:left].tolist():
            number, episode = playing[copy] = playing[copy] or (next(numbers), Played())
            episode.states.append(states[copy])
            episode.actions.append(actions[copy])
            episode.rewards.append(rewards[copy])
            replaced = done[copy] and mode is AutoresetMode.SAME_STEP
            episode.final = [encode(info["final_obs"][copy] if replaced else observations[copy])]
            episode.ended = [terminated[copy]]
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
            played.extend(finished.pop(given))
            given += 1
        if len(played.states) >= BATCH_STEPS or not left or given == budget.episodes:
            yield played
            played = Played()


def _reset_some(env: Any, mask: Any) -> Any:
    from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

    if not isinstance(env.unwrapped, SyncVectorEnv | AsyncVectorEnv):
        raise InputError(
            f"{type(env.unwrapped).__name__} cannot reset one copy at a time, so its episodes cannot be cut. "
            "Give it a time limit of its own, and leave out max_steps."
        )
    return env.reset(options={"reset_mask": mask})[0]
