"""Returns of another policy than the one that acted, with clipped importance ratios."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vhat.errors import fraction, positive
from vhat.runtime.kernels import Flags, inlined, kernel
from vhat.targets.batched.arrays import Reals, prepared
from vhat.targets.batched.discounts import Discounts, discounts, part
from vhat.targets.batched.on_policy import error_and_rest

_NAMES = "rewards values next_values ratios terminated truncated"


def vtrace(
    rewards: ArrayLike,
    values: ArrayLike,
    next_values: ArrayLike,
    terminated: ArrayLike,
    truncated: ArrayLike,
    *,
    ratios: ArrayLike,
    gamma: ArrayLike,
    lam: float = 1.0,
    rho_max: float = 1.0,
    c_max: float = 1.0,
) -> Reals:
    """V-trace targets for state values (Espeholt et al. 2018), where `ratios` are π(a | s) / b(a | s)."""
    arrays, targets, shape = prepared(_NAMES, rewards, values, next_values, ratios, terminated, truncated)
    clips = positive("rho_max", rho_max), positive("c_max", c_max)
    _corrected(*arrays, discounts(gamma, targets, shape), fraction("lam", lam), *clips, False, targets)
    return targets.reshape(shape)


def retrace(
    rewards: ArrayLike,
    values: ArrayLike,
    next_values: ArrayLike,
    terminated: ArrayLike,
    truncated: ArrayLike,
    *,
    ratios: ArrayLike,
    gamma: ArrayLike,
    lam: float = 1.0,
) -> Reals:
    """Retrace targets for action values (Munos et al. 2016).

    `values` are those of the actions taken, and `next_values` the target policy's averages in the next states.
    """
    arrays, targets, shape = prepared(_NAMES, rewards, values, next_values, ratios, terminated, truncated)
    _corrected(*arrays, discounts(gamma, targets, shape), fraction("lam", lam), 1.0, 1.0, True, targets)
    return targets.reshape(shape)


@kernel
def _corrected(
    rewards: Reals,
    values: Reals,
    next_values: Reals,
    ratios: Reals,
    terminated: Flags,
    truncated: Flags,
    gamma: Discounts,
    lam: float,
    rho_max: float,
    c_max: float,
    of_actions: bool,
    targets: Reals,
) -> None:
    """A step's ratio weighs its own error for a state value, but only those of earlier steps for an action value."""
    real, (steps, width) = targets.dtype.type, rewards.shape
    later, ones = np.zeros(width, targets.dtype), np.ones(width, targets.dtype)
    for t in range(steps - 1, -1, -1):
        settings = part(gamma, t), real(lam), real(rho_max), real(c_max)
        step = rewards[t], values[t], next_values[t], terminated[t], truncated[t]
        if of_actions:
            _correct(step, ones, ratios[min(t + 1, steps - 1)], settings, later, targets[t])
        else:
            _correct(step, ratios[t], ratios[t], settings, later, targets[t])


@inlined
def _correct(step: Any, own_ratios: Reals, later_ratios: Reals, settings: Any, later: Reals, targets: Reals) -> None:
    """`later` has the next step's corrections, and gets this one's."""
    (gamma, lam, rho_max, c_max), values = settings, step[1]
    for j in range(len(targets)):
        i = np.uint64(len(targets) - 1 - j)
        discount = targets.dtype.type(part(gamma, i))
        (error, following), rho, c = error_and_rest(step, later, discount, i), own_ratios[i], later_ratios[i]
        rho, c = rho_max if rho > rho_max else rho, c_max if c > c_max else c
        correction = rho * error + discount * lam * c * following
        targets[i], later[i] = values[i] + correction, correction
