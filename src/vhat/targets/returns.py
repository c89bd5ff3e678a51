"""Returns for each step of some `Episodes`."""

import numpy as np

from vhat.data.episodes import Episodes
from vhat.runtime.kernels import Codes, Flags, Floats, Integers, kernel, span


def lambda_returns(episodes: Episodes, values: Floats, gamma: float, lam: float) -> Floats:
    """λ-returns (Sutton & Barto, eq. 12.18): TD targets at λ = 0, and plain returns at λ = 1.

    The return of a cut episode is completed with the value of the state in which it stopped.
    """
    returns = np.empty(episodes.steps)
    steps = (
        episodes.state_codes,
        episodes.rewards,
        episodes.numbers,
        episodes.offsets,
        episodes.ended,
        episodes.stops,
    )
    _lambda_returns(*steps, values, gamma, lam, returns)
    return returns


def window_sums(episodes: Episodes, n: int, gamma: float) -> Floats:
    """The discounted sum of the next `n` rewards, or of as many as the episode has left."""
    sums = np.empty(episodes.steps)
    powers = gamma ** np.arange(min(n, episodes.steps) + 1.0)
    _window_sums(episodes.rewards, episodes.offsets, len(powers) - 1, powers, sums)
    return sums


@kernel
def _lambda_returns(
    states: Codes,
    rewards: Floats,
    numbers: Codes,
    offsets: Integers,
    ended: Flags,
    final: Integers,
    values: Floats,
    gamma: float,
    lam: float,
    returns: Floats,
) -> None:
    on_value, on_return = gamma * (1 - lam), gamma * lam
    for t in range(len(rewards) - 1):
        returns[t] = rewards[t] + on_value * values[states[t + 1]] if on_value else rewards[t]
    for episode in range(len(ended)):
        last = offsets[episode + 1] - 1
        returns[last] = rewards[last] + (0.0 if ended[episode] else gamma * values[final[episode]])
    if on_return:
        following = returns[-1]
        for step in range(len(rewards) - 1, 0, -1):
            here, after = np.uint64(step - 1), np.uint64(step)
            returns[here] = following = returns[here] + on_return * (numbers[here] == numbers[after]) * following


@kernel
def _window_sums(rewards: Floats, offsets: Integers, n: int, powers: Floats, sums: Floats) -> None:
    # A window is the tail of one block of n steps and the head of the next. That takes constant work per
    # step and, unlike a sliding sum, no subtraction that could cancel.
    for episode in range(len(offsets) - 1):
        first, stop = span(offsets, episode)
        for block in range(first, stop, n):
            border = min(block + n, stop)
            tail = head = 0.0
            for t in range(border - 1, block - 1, -1):
                sums[t] = tail = rewards[t] + powers[1] * tail
            for k in range(border - block - 1):
                if border + k < stop:
                    head += powers[k] * rewards[border + k]
                sums[block + k + 1] += powers[n - k - 1] * head
