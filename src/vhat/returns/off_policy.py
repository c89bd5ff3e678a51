"""Returns of another policy than the one that acted, with clipped importance ratios."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vhat.core.errors import fraction, positive
from vhat.core.kernels import Flags, inlined, kernel
from vhat.returns.arrays import Reals, prepared
from vhat.returns.on_policy import accumulate, td_errors

_NAMES = "rewards values next_values ratios terminated truncated"


def vtrace(
    rewards: ArrayLike,
    values: ArrayLike,
    next_values: ArrayLike,
    terminated: ArrayLike,
    truncated: ArrayLike,
    *,
    ratios: ArrayLike,
    gamma: float,
    lam: float = 1.0,
    rho_max: float = 1.0,
    c_max: float = 1.0,
) -> Reals:
    """V-trace targets for state values (Espeholt et al. 2018), where `ratios` are π(a | s) / b(a | s)."""
    arrays, targets, shape = prepared(_NAMES, rewards, values, next_values, ratios, terminated, truncated)
    clips = positive("rho_max", rho_max), positive("c_max", c_max)
    _corrected(*arrays, fraction("gamma", gamma), fraction("lam", lam), *clips, False, targets)
    return targets.reshape(shape)


def retrace(
    rewards: ArrayLike,
    values: ArrayLike,
    next_values: ArrayLike,
    terminated: ArrayLike,
    truncated: ArrayLike,
    *,
    ratios: ArrayLike,
    gamma: float,
    lam: float = 1.0,
) -> Reals:
    """Retrace targets for action values (Munos et al. 2016).

    `values` are those of the actions taken, and `next_values` the target policy's averages in the next states.
    """
    arrays, targets, shape = prepared(_NAMES, rewards, values, next_values, ratios, terminated, truncated)
    _corrected(*arrays, fraction("gamma", gamma), fraction("lam", lam), 1.0, 1.0, True, targets)
    return targets.reshape(shape)


@kernel
def _corrected(
    rewards: Reals,
    values: Reals,
    next_values: Reals,
    ratios: Reals,
    terminated: Flags,
    truncated: Flags,
    gamma: float,
    lam: float,
    rho_max: float,
    c_max: float,
    of_actions: bool,
    targets: Reals,
) -> None:
    """A step's ratio weighs its own error for a state value, but only those of earlier steps for an action value."""
    real, (steps, width) = targets.dtype.type, rewards.shape
    later, errors, most_rho, most_c = (
        np.zeros(width, targets.dtype),
        np.empty(width, targets.dtype),
        real(rho_max),
        real(c_max),
    )
    corrections = np.empty(width, targets.dtype)
    for t in range(steps - 1, -1, -1):
        td_errors(rewards[t], values[t], next_values[t], terminated[t], real(gamma), errors)
        ratio, value, result = ratios[min(t + 1, steps - 1) if of_actions else t], values[t], targets[t]
        _weigh(later, ratio, most_c)
        if not of_actions:
            _weigh(errors, ratio, most_rho)
        accumulate(errors, terminated[t], truncated[t], later, real(gamma * lam), corrections)
        for i in range(width):
            result[i] = value[i] + corrections[i]
        later, corrections = corrections, later


@inlined
def _weigh(terms: Reals, ratios: Reals, most: Any) -> None:
    for i in range(len(terms)):
        terms[i] *= np.minimum(ratios[i], most)
