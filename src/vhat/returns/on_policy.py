"""Returns of the policy that acted."""

import numpy as np
from numpy.typing import ArrayLike

from vhat.core.errors import count, fraction
from vhat.core.kernels import Flags, kernel
from vhat.returns.arrays import Reals, prepared

_NAMES = "rewards next_values terminated truncated"


def discounted(
    rewards: ArrayLike, next_values: ArrayLike, terminated: ArrayLike, truncated: ArrayLike, *, gamma: float
) -> Reals:
    """The return from each step (Sutton & Barto, eq. 3.8), completed with the next value where it is cut."""
    return lambda_return(rewards, next_values, terminated, truncated, gamma=gamma, lam=1.0)


def lambda_return(
    rewards: ArrayLike, next_values: ArrayLike, terminated: ArrayLike, truncated: ArrayLike, *, gamma: float, lam: float
) -> Reals:
    """The λ-return from each step (Sutton & Barto, eq. 12.18)."""
    arrays, returns, shape = prepared(_NAMES, rewards, next_values, terminated, truncated)
    _lambda_return(*arrays, fraction("gamma", gamma), fraction("lam", lam), returns)
    return returns.reshape(shape)


def n_step(
    rewards: ArrayLike, next_values: ArrayLike, terminated: ArrayLike, truncated: ArrayLike, *, gamma: float, n: int
) -> Reals:
    """The n-step return from each step (Sutton & Barto, eq. 7.1), which is shorter where the episode stops first."""
    arrays, returns, shape = prepared(_NAMES, rewards, next_values, terminated, truncated)
    if count("n", n) >= len(returns):
        _lambda_return(*arrays, fraction("gamma", gamma), 1.0, returns)
    else:
        _n_step(*arrays, fraction("gamma", gamma), int(n), returns)
    return returns.reshape(shape)


def gae(
    rewards: ArrayLike,
    values: ArrayLike,
    next_values: ArrayLike,
    terminated: ArrayLike,
    truncated: ArrayLike,
    *,
    gamma: float,
    lam: float,
) -> Reals:
    """Generalised advantage estimates (Schulman et al. 2016). Add `values` to get targets for the critic."""
    names = "rewards values next_values terminated truncated"
    arrays, advantages, shape = prepared(names, rewards, values, next_values, terminated, truncated)
    _gae(*arrays, fraction("gamma", gamma), fraction("lam", lam), advantages)
    return advantages.reshape(shape)


@kernel
def _lambda_return(
    rewards: Reals, next_values: Reals, terminated: Flags, truncated: Flags, gamma: float, lam: float, returns: Reals
) -> None:
    real, steps = returns.dtype.type, len(rewards)
    discount, mixed, ahead = real(gamma), real(lam), np.zeros(rewards.shape[1], returns.dtype)
    for t in range(steps - 1, -1, -1):
        reward, next_value, ended, cut, result = rewards[t], next_values[t], terminated[t], truncated[t], returns[t]
        for i in range(len(ahead)):
            value, following = next_value[i], ahead[i]
            following = following if lam == 1 else value + mixed * (following - value)
            following = value if cut[i] | (t + 1 == steps) else following
            result[i] = ahead[i] = reward[i] + discount * (real(0) if ended[i] else following)


@kernel
def _n_step(
    rewards: Reals, next_values: Reals, terminated: Flags, truncated: Flags, gamma: float, n: int, returns: Reals
) -> None:
    real, width = returns.dtype.type, rewards.shape[1]
    discount, reward, next_value, result = real(gamma), rewards.ravel(), next_values.ravel(), returns.ravel()
    ended, cut = terminated.ravel(), truncated.ravel()
    # Each round lengthens every return of a block by one step. A block and the n steps after it stay in cache.
    block = max(4096, n * width)
    before, after = np.zeros(block + (n + 1) * width, returns.dtype), np.zeros(block + (n + 1) * width, returns.dtype)
    for first in range(0, len(result), block):
        for left in range(n - 1, -1, -1):
            stop = min(first + block + left * width, len(result))
            last = stop if left == n - 1 else max(min(stop, len(result) - width), first)
            r, v, e, c, later = (
                reward[first:stop],
                next_value[first:stop],
                ended[first:stop],
                cut[first:stop],
                before[width:],
            )
            bootstraps_from = 0 if left == n - 1 else last - first
            for i in range(stop - first):
                value, following = v[i], later[i]
                following = value if c[i] | (i >= bootstraps_from) else following
                after[i] = r[i] + discount * (real(0) if e[i] else following)
            before, after = after, before
        for i in range(min(block, len(result) - first)):
            result[first + i] = before[i]


@kernel
def _gae(
    rewards: Reals,
    values: Reals,
    next_values: Reals,
    terminated: Flags,
    truncated: Flags,
    gamma: float,
    lam: float,
    advantages: Reals,
) -> None:
    real = advantages.dtype.type
    discount, decay, ahead = real(gamma), real(gamma * lam), np.zeros(rewards.shape[1], advantages.dtype)
    for t in range(len(rewards) - 1, -1, -1):
        reward, value, next_value, ended, cut, result = (
            rewards[t],
            values[t],
            next_values[t],
            terminated[t],
            truncated[t],
            advantages[t],
        )
        for i in range(len(ahead)):
            bootstrap, following = next_value[i], ahead[i]
            error = reward[i] + discount * (real(0) if ended[i] else bootstrap) - value[i]
            result[i] = ahead[i] = error + decay * (real(0) if ended[i] | cut[i] else following)
