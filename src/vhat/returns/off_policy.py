"""Returns of another policy than the one that acted, with clipped importance ratios."""

import numpy as np
from numpy.typing import ArrayLike

from vhat.core.errors import fraction, positive
from vhat.core.kernels import Flags, kernel
from vhat.returns.arrays import Reals, prepared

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
    real = targets.dtype.type
    discount, decay, ahead = real(gamma), real(gamma * lam), np.zeros(rewards.shape[1], targets.dtype)
    for t in range(len(rewards) - 1, -1, -1):
        reward, value, next_value, ratio = rewards[t], values[t], next_values[t], ratios[t]
        ended, cut, result = terminated[t], truncated[t], targets[t]
        for i in range(len(ahead)):
            bootstrap, following, rho, c = (
                next_value[i],
                ahead[i],
                min(ratio[i], real(rho_max)),
                min(ratio[i], real(c_max)),
            )
            error = reward[i] + discount * (real(0) if ended[i] else bootstrap) - value[i]
            following = decay * (real(0) if ended[i] | cut[i] else following)
            correction = error + following if of_actions else rho * error + c * following
            result[i], ahead[i] = value[i] + correction, c * correction if of_actions else correction
