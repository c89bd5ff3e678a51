"""The loops that step one environment, or a vector of them, from Python."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from vhat.data.episodes import NOWHERE
from vhat.simulation.action_sampling import Chooser
from vhat.simulation.budget import Budget
from vhat.simulation.copies import Copies
from vhat.simulation.spaces import Members, detached

BATCH_STEPS = 1 << 14


@dataclass(slots=True)
class Played:
    """Episodes as they were played, with states as `Members` gave them out. `stops` are their offsets.

    `propensities` is empty unless the `Chooser` keeps them. `seconds` is the time that one process spent on
    these episodes, if workers could have shared it.
    """

    states: list[int] = field(default_factory=list)
    actions: list[Any] = field(default_factory=list)
    rewards: list[Any] = field(default_factory=list)
    stops: list[int] = field(default_factory=list)
    final: list[int] = field(default_factory=list)
    ended: list[Any] = field(default_factory=list)
    propensities: list[float] = field(default_factory=list)
    seconds: float = 0.0

    def extend(self, episode: "Played") -> None:
        for name in ("states", "actions", "rewards", "final", "ended", "propensities"):
            getattr(self, name).extend(getattr(episode, name))
        self.stops.append(len(self.states))


def play(env: Any, chooser: Chooser, numbering: Members, budget: Budget, seed: int) -> Iterator[Played]:
    """The episodes of a single environment, a batch at a time. In a paired run, episode i has the seed `seed` + i."""
    step, reset, draws, call, reset_policy = env.step, env.reset, chooser.draws, chooser.call, chooser.reset
    steps_left, episodes_left = budget.most_steps, budget.most_episodes
    observation, _ = reset(seed=seed)
    encode, limit = numbering.encoder(observation), budget.limit
    whole, lists_actions, later_seeds = range(limit), chooser.lists_actions, count(seed + 1)
    while steps_left and episodes_left:
        taken, enough = 0, min(BATCH_STEPS, steps_left)
        batch = Played()
        states, actions, rewards = batch.states, batch.actions, batch.rewards
        stops, final, ended = batch.stops, batch.final, batch.ended
        while taken < enough and episodes_left:
            if reset_policy:
                reset_policy()
            for _ in whole if limit <= steps_left - taken else range(steps_left - taken):
                state = encode(observation)
                action = call(observation) if draws is None else next(draws[state])
                states.append(state)
                actions.append(action if lists_actions else detached(action))
                observation, reward, terminated, truncated, _ = step(action)
                rewards.append(reward if type(reward) in (float, int) else detached(reward))
                if terminated or truncated:
                    break
            taken, episodes_left = len(states), episodes_left - 1
            stops.append(taken)
            final.append(NOWHERE if observation is None and terminated else encode(observation))
            ended.append(bool(terminated))
            if episodes_left and taken < steps_left:
                observation, _ = reset(seed=next(later_seeds)) if budget.is_paired else reset()
        steps_left -= taken
        batch.propensities = chooser.take_propensities()
        yield batch


def play_many(env: Any, chooser: Chooser, numbering: Members, budget: Budget, seed: int) -> Iterator[Played]:
    """The episodes of a vector environment, in the order in which they began.

    Taking the first ones to finish would favour short episodes.
    """
    copies = Copies(env, seed, budget)
    encode, numbers = numbering.encoder(copies.observations[0]), count()
    playing: dict[int, tuple[int, Played]] = {}
    finished: dict[int, Played] = {}
    actions = dict.fromkeys(range(copies.count), copies.any_action)
    played, given = Played(), 0
    while copies.steps_left and given != budget.episodes:
        starting = copies.starting
        if chooser.reset and starting:
            chooser.reset(np.isin(np.arange(copies.count), starting))
        states = list(map(encode, copies.observations))
        chosen = chooser.choose_many(states, copies.observations, copies.batch, np.array(copies.idle))
        actions |= chosen if chooser.lists_actions else detached(chosen)
        propensities = dict(zip(chosen, chooser.take_propensities(), strict=True)) if chooser.keeps_propensities else {}
        for copy, age, observation, reward, ended, last in copies.step(list(actions.values())):
            number, episode = playing[copy] = playing[copy] if age else (next(numbers), Played())
            episode.states.append(states[copy])
            episode.actions.append(actions[copy])
            episode.rewards.append(reward)
            if propensities:
                episode.propensities.append(propensities[copy])
            episode.final, episode.ended = [encode(observation)], [ended]
            if last:
                finished[number] = playing.pop(copy)[1]
        if not copies.steps_left:
            finished.update(playing.values())
        while given in finished and given != budget.episodes:
            played.extend(finished.pop(given))
            given += 1
        if len(played.states) >= BATCH_STEPS or not copies.steps_left or given == budget.episodes:
            yield played
            played = Played()
