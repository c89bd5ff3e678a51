"""Returns of the policy that acted."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vhat.errors import count, fraction
from vhat.runtime.kernels import Flags, inlined, kernel
from vhat.targets.batched.arrays import Reals, prepared
from vhat.targets.batched.discounts import Discounts, discounts, part

_NAMES = "rewards next_values terminated truncated"


def discounted(
    rewards: ArrayLike, next_values: ArrayLike, terminated: ArrayLike, truncated: ArrayLike, *, gamma: ArrayLike
) -> Reals:
    """The return from each step (Sutton & Barto, eq. 3.8), completed with the next value where it is cut."""
    return lambda_return(rewards, next_values, terminated, truncated, gamma=gamma, lam=1.0)


def lambda_return(
    rewards: ArrayLike,
    next_values: ArrayLike,
    terminated: ArrayLike,
    truncated: ArrayLike,
    *,
    gamma: ArrayLike,
    lam: float,
) -> Reals:
    """The λ-return from each step (Sutton & Barto, eq. 12.18)."""
    arrays, returns, shape = prepared(_NAMES, rewards, next_values, terminated, truncated)
    _lambda_return(*arrays, discounts(gamma, returns, shape), fraction("lam", lam), returns)
    return returns.reshape(shape)


def n_step(
    rewards: ArrayLike, next_values: ArrayLike, terminated: ArrayLike, truncated: ArrayLike, *, gamma: ArrayLike, n: int
) -> Reals:
    """The n-step return from each step (Sutton & Barto, eq. 7.1), which is shorter where the episode stops first."""
    arrays, returns, shape = prepared(_NAMES, rewards, next_values, terminated, truncated)
    checked = discounts(gamma, returns, shape)
    if count("n", n) >= len(returns):
        _lambda_return(*arrays, checked, 1.0, returns)
    else:
        _n_step(*arrays, checked if isinstance(checked, float) else checked.ravel(), int(n), returns)
    return returns.reshape(shape)


def gae(
    rewards: ArrayLike,
    values: ArrayLike,
    next_values: ArrayLike,
    terminated: ArrayLike,
    truncated: ArrayLike,
    *,
    gamma: ArrayLike,
    lam: float,
) -> Reals:
    """Generalised advantage estimates (Schulman et al. 2016). Add `values` to get targets for the critic."""
    names = "rewards values next_values terminated truncated"
    arrays, advantages, shape = prepared(names, rewards, values, next_values, terminated, truncated)
    _gae(*arrays, discounts(gamma, advantages, shape), fraction("lam", lam), advantages)
    return advantages.reshape(shape)


# Each inner loop writes one row and loads before it chooses, which lets the compiler use vector instructions.
# Rows come last to first, so each is run through backwards too: memory is fetched ahead only along a straight line.


@kernel
def _lambda_return(
    rewards: Reals,
    next_values: Reals,
    terminated: Flags,
    truncated: Flags,
    gamma: Discounts,
    lam: float,
    returns: Reals,
) -> None:
    real, steps = returns.dtype.type, len(rewards)
    for t in range(steps - 1, -1, -1):
        later = returns[t + 1] if t + 1 < steps else next_values[t].copy()
        _back_up(rewards[t], next_values[t], terminated[t], truncated[t], later, part(gamma, t), real(lam), returns[t])


@kernel
def _n_step(
    rewards: Reals, next_values: Reals, terminated: Flags, truncated: Flags, gamma: Discounts, n: int, returns: Reals
) -> None:
    """Each round lengthens every return of a block of steps by one. A block and the n steps after it stay in cache."""
    real, (steps, width) = returns.dtype.type, rewards.shape
    reward, next_value, ended, cut = rewards.ravel(), next_values.ravel(), terminated.ravel(), truncated.ravel()
    size, result = steps * width, returns.ravel()
    block = width * max(4 * n, 4096 // max(width, 1))
    before, after = np.empty(block + (n + 1) * width, returns.dtype), np.empty(block + (n + 1) * width, returns.dtype)
    for first in range(0, size, max(block, 1)):
        for left in range(n - 1, -1, -1):
            stop = min(first + block + left * width, size)
            some, later = slice(first, stop), before[width:]
            for i in range(first if left == n - 1 else size - width, stop):  # These have no later return to use.
                later[np.uint64(i - first)] = next_value[np.uint64(i)]
            into = after if left else result[first:]
            _back_up(reward[some], next_value[some], ended[some], cut[some], later, part(gamma, some), real(1), into)
            before, after = after, before


@inlined
def _back_up(
    rewards: Reals, next_values: Reals, ended: Flags, cut: Flags, later: Reals, gamma: Any, lam: Any, returns: Reals
) -> None:
    zero, one = returns.dtype.type(0), returns.dtype.type(1)
    for j in range(len(rewards)):
        i = np.uint64(len(rewards) - 1 - j)
        value, following = next_values[i], later[i]
        mixed = (one - lam) * (zero if lam == one else value) + lam * following
        following = value if cut[i] else mixed
        returns[i] = rewards[i] + returns.dtype.type(part(gamma, i)) * (zero if ended[i] else following)


@kernel
def _gae(
    rewards: Reals,
    values: Reals,
    next_values: Reals,
    terminated: Flags,
    truncated: Flags,
    gamma: Discounts,
    lam: float,
    advantages: Reals,
) -> None:
    real, (steps, width) = advantages.dtype.type, rewards.shape
    nothing = np.zeros(width, advantages.dtype)
    for t in range(steps - 1, -1, -1):
        step = rewards[t], values[t], next_values[t], terminated[t], truncated[t]
        _add_errors(step, advantages[t + 1] if t + 1 < steps else nothing, part(gamma, t), real(lam), advantages[t])


@inlined
def _add_errors(step: Any, later: Reals, gamma: Any, lam: Any, sums: Reals) -> None:
    for j in range(len(sums)):
        i = np.uint64(len(sums) - 1 - j)
        discount = sums.dtype.type(part(gamma, i))
        error, following = error_and_rest(step, later, discount, i)
        sums[i] = error + discount * lam * following


@inlined
def error_and_rest(step: Any, later: Reals, gamma: Any, i: Any) -> tuple[Any, Any]:
    """Item i's TD error, and as much of the `later` sum as belongs to its episode."""
    rewards, values, next_values, ended, cut = step
    zero, next_value, following = later.dtype.type(0), next_values[i], later[i]
    error = rewards[i] - values[i] + gamma * (zero if ended[i] else next_value)
    return error, zero if ended[i] | cut[i] else following
