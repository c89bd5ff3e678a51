"""Which actions does a log show to be better than its own behaviour?"""

import numpy as np

from vhat.control.log_model import LogModel, Noise
from vhat.numerics.policy_tables import rounding
from vhat.runtime.kernels import Flags, Floats, Integers

FALSE_DISCOVERIES = 0.05
"""The expected share, among the actions that pass the test, of those that are no better."""
_PROBES = 64


def probes(size: int) -> Floats:
    """Probe vectors Z such that each row of M @ Z has about the same sum of squares as that row of M.

    For a few states they are the identity, which is exact. For more they are random signs (Hutchinson's estimator).
    """
    if size <= _PROBES:
        return np.eye(size)
    return np.random.default_rng(0).choice([-1.0, 1.0], (size, _PROBES)) / np.sqrt(_PROBES)


def proven_actions(model: LogModel, candidates: Flags, q: Floats, noise: Noise, value_errors: Floats) -> Integers:
    """For each state, the candidate with the highest lower bound on its advantage, or −1 if none is significant.

    The advantage is over the behaviour's mix of actions. Each gets Welch's one-sided t-test, and the procedure of
    Benjamini and Hochberg (1995) allows for the number of tests.

    Args:
        value_errors: how the next states' values may be off, with a column for each of the `probes`.
    """
    from scipy.special import stdtr, stdtrit

    mix = model.mix(model.behavior)
    advantages = q - (mix * q).sum(axis=1, keepdims=True)
    variance, freedom = _variance(model, mix, noise, value_errors)
    errors = np.sqrt(variance) + max(rounding(q), 1e-150)

    tested = candidates & (noise.freedom > 0) & (mix < 1) & ~(model.blank | model.idle)[:, None]
    p_values = stdtr(freedom[tested], -(advantages / errors)[tested])
    level = _discovery_level(p_values)
    proven = np.zeros_like(tested)
    proven[tested] = (p_values <= level) & (level > 0)

    bounds = np.full(q.shape, -np.inf)
    bounds[proven] = advantages[proven] + stdtrit(freedom[proven], level) * errors[proven]
    return np.where(proven.any(axis=1), bounds.argmax(axis=1), -1)


def _variance(model: LogModel, mix: Floats, noise: Noise, value_errors: Floats) -> tuple[Floats, Floats]:
    """The variance of each advantage, and its degrees of freedom by Welch and Satterthwaite."""

    def over_actions(power: int, amounts: Floats) -> Floats:
        """An action counts 1 − mix in its own advantage, and −mix in that of each other."""
        weighted = mix**power * amounts
        return np.maximum(weighted.sum(axis=1, keepdims=True) - weighted, 0) + (1 - mix) ** power * amounts

    variance = over_actions(2, noise.variance)
    for column in value_errors.T:
        shifts = model.question.gamma * (model.onward @ column).reshape(mix.shape)
        variance += (shifts - (mix * shifts).sum(axis=1, keepdims=True)) ** 2

    scale = variance.max() or 1.0
    doubt = over_actions(4, (noise.variance / scale) ** 2 / np.maximum(noise.freedom, 1))
    freedom = (variance / scale) ** 2 / np.maximum(doubt, 1e-300)
    return variance, np.clip(freedom, 1, max(noise.freedom.sum(), 1))


def _discovery_level(p_values: Floats) -> float:
    """The level up to which p-values count as discoveries, or 0 if none does."""
    levels = FALSE_DISCOVERIES * np.arange(1, len(p_values) + 1) / max(len(p_values), 1)
    return float(levels[np.sort(p_values) <= levels].max(initial=0))
