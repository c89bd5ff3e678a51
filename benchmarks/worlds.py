"""Environments for the benchmarks, and their dynamics in the forms that peers take."""

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from numba import njit

U = np.uint64


def large_lake(size=128):
    """Episodes start on any frozen cell, so that the whole table is in use."""
    cells = ["".join(line).replace("F", "S") for line in generate_random_map(size, p=0.97, seed=0)]
    return gym.make("FrozenLake-v1", desc=cells, max_episode_steps=200)


def short_lake(limit):
    """Episodes last about 13 steps."""
    return gym.make("FrozenLake-v1", desc=generate_random_map(16, p=0.9, seed=2), max_episode_steps=limit)


def outcome_arrays(env):
    """Probability, next state, reward and end, each of shape (states, actions, outcomes), and the starts."""
    core = env.unwrapped
    width = max(len(listed) for choices in core.P.values() for listed in choices.values())
    table = np.zeros((len(core.P), core.action_space.n, width, 4))
    for state, choices in core.P.items():
        for action, listed in choices.items():
            table[state, action, : len(listed)] = listed
    probability, following, reward, ends = np.moveaxis(table, -1, 0)
    starts = np.flatnonzero(core.initial_state_distrib).astype(np.uint32)
    return probability.copy(), following.astype(np.uint32), reward.copy(), ends.astype(bool), starts


def alias_rows(probability):
    """Walker's tables for each row: the 32-bit threshold of each column, and its other outcome."""
    width = probability.shape[1]
    threshold, alias = (
        np.full(probability.shape, 2**32, U),
        np.indices(probability.shape)[1].astype(np.uint32),
    )
    for row, mass in enumerate((probability * width).tolist()):
        light, heavy = [k for k in range(width) if mass[k] < 1], [k for k in range(width) if mass[k] >= 1]
        while light and heavy:
            k, donor = light.pop(), heavy.pop()
            threshold[row, k], alias[row, k] = max(mass[k], 0) * 2**32, donor
            mass[donor] -= 1 - mass[k]
            (light if mass[donor] < 1 else heavy).append(donor)
    return threshold, alias


@njit(inline="always")
def splitmix(counter):
    """The next counter, and two random 32-bit numbers."""
    counter += U(0x9E3779B97F4A7C15)
    z = (counter ^ (counter >> U(30))) * U(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> U(27))) * U(0x94D049BB133111EB)
    z ^= z >> U(31)
    return counter, z >> U(32), z & U(0xFFFFFFFF)


@njit(inline="always")
def below(bits, n):
    """A number below n, from 32 random bits."""
    return (bits * U(n)) >> U(32)
