"""Sweeps of the Bellman optimality equation (Sutton & Barto, eq. 4.10) over a model's outcome lists."""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vhat.data.model import Model
from vhat.runtime.kernels import AHEAD, Codes, Flags, Floats, Index, Integers, inlined, kernel, prefetch, span
from vhat.runtime.threads import cores, together


class Backups(NamedTuple):
    """For each pair, its expected reward, or −∞, and the discounted weight of each state that it goes on to."""

    offsets: Codes
    states: Codes
    weights: Floats
    rewards: Floats

    @classmethod
    def of(cls, model: Model, gamma: float, without_loops: bool = False) -> "Backups":
        """`without_loops` solves for an action's returning to its own state, which leaves v* as it is."""
        size, pairs = len(model.reward), model.available.size
        offsets = np.zeros(pairs + 1, np.uint32)
        states = np.empty(size, np.uint32)
        weights = np.empty(size)
        rewards = np.empty(pairs)
        _compile(
            model.offsets,
            model.probability,
            model.next_state,
            model.reward,
            model.ends,
            gamma,
            pairs // model.size * without_loops,
            offsets,
            states,
            weights,
            rewards,
        )
        return cls(offsets, states[: offsets[-1]], weights[: offsets[-1]], rewards.reshape(model.available.shape))


@kernel
def _compile(
    bounds: Integers,
    probability: Floats,
    following: NDArray[Any],
    reward: Floats,
    ends: Flags,
    gamma: float,
    width: int,
    offsets: Codes,
    states: Codes,
    weights: Floats,
    rewards: Floats,
) -> None:
    used = np.uint32(0)
    for pair in range(len(rewards)):
        first, stop = span(bounds, pair)
        expected, leaving = 0.0 if first < stop else -np.inf, 1.0
        for k in range(first, stop):
            expected += probability[k] * reward[k]
            states[used], weights[used] = following[k], gamma * probability[k]
            goes_on = not ends[k] and probability[k] > 0
            if width and goes_on and following[k] == pair // width:
                leaving -= weights[used]
            else:
                used = np.uint32(used + goes_on)
        if leaving < 1:
            expected /= leaving
            for k in range(offsets[pair], used):
                weights[k] /= leaving
        rewards[pair], offsets[pair + 1] = expected, used


@inlined
def _backed_up(backups: Backups, values: Floats, state: Index, action: int) -> float:
    pair, total = np.uint64(state * backups.rewards.shape[1] + action), backups.rewards[state, action]
    for k in range(backups.offsets[pair], backups.offsets[pair + np.uint64(1)]):
        total += backups.weights[k] * values[backups.states[k]]
    return total


def action_values(backups: Backups, values: Floats, q: Floats) -> None:
    together([partial(_action_values, backups, values, q, *share) for share in _shares(backups)])


def improve(backups: Backups, values: Floats, into: Floats, policy: Integers, margin: float, backwards: bool) -> float:
    """One sweep, in place if `into` is `values`. Returns the largest gain that a change of action made.

    An action is replaced only by one that is better by the `margin`. At −1, a state is worth 0.
    """
    shares = [(0, len(values))] if into is values else _shares(backups)
    return max(
        together([partial(_improve, backups, values, into, policy, margin, backwards, *each) for each in shares])
    )


def _shares(backups: Backups) -> list[tuple[int, int]]:
    """Ranges of states for threads to sweep, each worth starting one for."""
    states, threads = len(backups.rewards), min(cores(), 1 + int(backups.offsets[-1]) // 1_000_000)
    return list(pairwise(states * i // threads for i in range(threads + 1)))


@kernel
def _action_values(backups: Backups, values: Floats, q: Floats, first: int, stop: int) -> None:
    if q.shape[1] == 1:  # A policy's own backups are swept most often, and go faster without the inner loop.
        for state in range(max(first, 0), stop):
            q[state, 0] = _backed_up(backups, values, state, 0)
        return
    for state in range(max(first, 0), stop):
        for action in range(q.shape[1]):
            q[state, action] = _backed_up(backups, values, state, action)


@kernel
def _improve(
    backups: Backups,
    values: Floats,
    into: Floats,
    policy: Integers,
    margin: float,
    backwards: bool,
    first: int,
    stop: int,
) -> float:
    gain = 0.0
    for i in range(first, stop):
        state = np.uint64(len(values) - 1 - i if backwards else i)
        kept, best, choice = 0.0, -np.inf, 0
        for action in range(backups.rewards.shape[1]):
            value = _backed_up(backups, values, state, action)
            kept = value if action == policy[state] else kept
            choice, best = (action, value) if value > best else (choice, best)
        if best > kept + margin:
            gain, kept, policy[state] = max(gain, best - kept), best, choice
        into[state] = kept
    return gain


@kernel
def sweep_both_ways(chain: Backups, values: Floats) -> None:
    """Update the values of a model with one action in place, from the first state to the last and back."""
    for state in range(len(values)):
        values[state] = _backed_up(chain, values, np.uint64(state), 0)
    for i in range(len(values)):
        mirrored = np.uint64(len(values) - 1 - i)
        values[mirrored] = _backed_up(chain, values, mirrored, 0)


@kernel
def following(backups: Backups, policy: Integers, chain: Backups) -> None:
    """Copy out the backups of a policy's own actions, as those of a model with one action."""
    used = np.uint32(0)
    for state in range(len(policy)):
        ahead = min(state + AHEAD, len(policy) - 1)
        first_ahead = backups.offsets[ahead * backups.rewards.shape[1] + max(policy[ahead], 0)]
        prefetch(backups.states, first_ahead)
        prefetch(backups.weights, first_ahead)
        chain.rewards[state, 0] = 0.0
        if policy[state] >= 0:
            pair = np.uint64(state * backups.rewards.shape[1] + policy[state])
            chain.rewards[state, 0] = backups.rewards[state, policy[state]]
            for k in range(backups.offsets[pair], backups.offsets[pair + np.uint64(1)]):
                chain.states[used], chain.weights[used] = backups.states[k], backups.weights[k]
                used += np.uint32(1)
        chain.offsets[state + 1] = used
