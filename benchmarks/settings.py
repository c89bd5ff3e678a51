"""The settings of the calibration study: each draws a log, and knows the true values."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import gymnasium as gym
import numpy as np

import vhat
from vhat import Model, Outcome


def corridor(hidden, length=6, width=3):
    """Paths cross between `width` rooms at each stage. A type that is never seen shifts the last reward.

    The type tilts the choice of rooms, so the rooms behind say something about it that the present one
    does not. With `hidden` at 0 it has no effect on rewards, and the rooms are Markov for values.
    """
    outcomes = {}
    for kind in (-1, 1):
        chances = np.exp(kind * np.linspace(-1, 1, width))
        for stage, room in np.ndindex(length, width):
            onward = [Outcome(p / chances.sum(), (stage + 1, to, kind), noise=0.2) for to, p in enumerate(chances)]
            if stage % 2 == 0:
                onward = [outcome._replace(probability=1 / width) for outcome in onward]
            last = [Outcome(1, reward=room + hidden * kind, noise=1)]
            outcomes[stage, room, kind] = {"go": onward if stage + 1 < length else last}
    start = {(0, room, kind): (1 + 0.8 * kind * (room - 1)) / (2 * width) for room in range(width) for kind in (-1, 1)}
    return Model.from_outcomes(outcomes, start=start, observe=lambda state: state[:2])


def scattered(states, seed=0, ending=0.1):
    """A random chain in which some states are far more common than others."""
    rng = np.random.default_rng(seed)
    popular = 1 / np.arange(1, states + 1)
    transitions = np.zeros((states + 1, states + 1))
    for state in range(states):
        to = rng.choice(states, 5, replace=False, p=popular / popular.sum())
        transitions[state, to] = (1 - ending) * rng.dirichlet(np.full(5, 3))
    transitions[:, -1] = ending
    start = np.append(popular / popular.sum(), 0)
    return Model.from_arrays([transitions], rng.uniform(0, 2, (states + 1, 1)), start=start, terminal=[states])


def log_normal(log, rng):
    """Each reward times a log-normal factor with mean 1."""
    return replace(log, rewards=log.rewards * rng.lognormal(-0.5, 1, log.steps))


@dataclass
class Setting:
    name: str
    source: object
    gamma: float = 1.0
    markov: bool = True
    limits: Callable = field(default=lambda size: {"episodes": size})
    disturb: Callable = field(default=lambda log, rng: log)

    @cached_property
    def exact(self):
        return vhat.evaluate(self.source, method=vhat.DP(), gamma=self.gamma)

    def log(self, size, seed):
        return self.disturb(vhat.sample(self.source, seed=seed, **self.limits(size)), np.random.default_rng([1, seed]))


SETTINGS = [
    Setting("random walk", vhat.problems.random_walk()),
    Setting("blackjack", vhat.problems.blackjack()),
    Setting("FrozenLake", gym.make("FrozenLake-v1"), gamma=0.99),
    Setting("log-normal rewards", scattered(30, ending=0.3), disturb=log_normal),
    Setting("cut episodes", scattered(30, seed=1), limits=lambda size: {"episodes": size, "max_steps": 5}),
    Setting("one long run", vhat.problems.gridworld(), gamma=0.9, limits=lambda size: {"steps": 10_000 + 10 * size}),
    Setting("no hidden state", corridor(0)),
    Setting("mild hidden state", corridor(0.3), markov=False),
    Setting("strong hidden state", corridor(3), markov=False),
]
