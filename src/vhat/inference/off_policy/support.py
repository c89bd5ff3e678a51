"""The weights of whole episodes: how well they support an estimate, and whether they can be right at all."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.errors import InputError
from vhat.inference.off_policy.fitted_model import FittedModel
from vhat.inference.off_policy.logged import Logged
from vhat.inference.passes import Addition, summarised
from vhat.results.diagnostics import Support
from vhat.runtime.kernels import Codes, Floats, Integers, inlined, kernel, span
from vhat.targets.ratios import Ratios

# Both checks are bets that would be fair if the propensities were right. By Ville's inequality, such a bet multiplies
# its stake a billion times at most once in a billion logs.
_BEYOND_CHANCE = math.log(1e9)
_STAKE = 0.1
"""The share of its money that the first bet puts on each episode's weight."""
_MOST_MEAN = 2.0
"""Right weights average at most 1. The bet allows this much, since rounded propensities compound over an episode."""
_KEPT_BACK = 0.05
"""The share of its money that the second bet does not put on an episode's repeating its last action."""
_LEAST_EPISODES = 10
"""A log with fewer episodes is not checked. It may be a worked example, whose actions need not be typical."""


def supports(models: Sequence[FittedModel], must_be_right: bool) -> list[Support]:
    """The diagnostics of each target policy, in one pass. With `must_be_right`, impossible weights are an error."""
    logged, horizon = models[0].logged, models[0].question.horizon
    makers = [partial(_EpisodeWeights, model.policies.ratios, horizon) for model in models]
    if must_be_right and logged.stops.episodes >= _LEAST_EPISODES:
        chances = None if logged.uses_logged_propensities else logged.chances
        (*found, repeats), _ = summarised(logged.experience, logged.layout, *makers, partial(_Repeats, chances))
        heaviest = max(found, key=lambda weights: weights.winnings)
        if max(repeats.winnings, heaviest.winnings) > _BEYOND_CHANCE:
            raise impossible_weights(logged, heaviest.log_mean, repeats.winnings > _BEYOND_CHANCE)
    else:
        found, _ = summarised(logged.experience, logged.layout, *makers)
    return [weights.support(model.unsupported_share) for weights, model in zip(found, models, strict=True)]


def impossible_weights(logged: Logged, log_mean: float = 0.0, repeats: bool = False) -> InputError:
    """The error for propensities that the log contradicts."""
    mean = f"{math.exp(log_mean):.3g}" if log_mean < 10 else f"10^{log_mean / math.log(10):.0f}"
    findings = []
    if log_mean > math.log(_MOST_MEAN):
        findings.append(f"they average {mean}, where right ones average at most 1")
    if repeats:
        findings.append("episodes repeat their last action far more often than the propensities allow")
    return InputError(
        f"The importance weights cannot be right: {', and '.join(findings) or 'they are too large'}. "
        "This happens when one choice, such as a trial's arm, is logged as an action on every row. "
        f"To compare arms, leave out the policy and give by={logged.actions.names[0]!r}. Otherwise give each row's "
        "true propensity, which is 1 where no choice was made, or put the last action into the state."
    )


class _EpisodeWeights:
    """The logs of the sum of the weights, of the sum of their squares, and of the largest."""

    def __init__(self, ratios: Ratios, horizon: int | None) -> None:
        self._ratios, self._horizon = ratios, horizon
        self._episodes, self.winnings = 0, 0.0
        self._log_sums, self._largest = np.full(2, -np.inf), -math.inf

    def read(self, chunk: Episodes) -> Addition:
        own, logs = _EpisodeWeights(self._ratios, self._horizon), np.empty(len(chunk))
        _log_products(self._ratios(chunk), chunk.offsets, self._horizon or chunk.steps, logs)
        own._episodes, own._largest = len(chunk), float(logs.max())
        if own._largest > -math.inf:
            weights = np.exp(logs - own._largest)
            own._log_sums = np.log([weights.sum(), (weights**2).sum()]) + own._largest * np.array([1, 2])
        own.winnings = float(np.log(1 - _STAKE + _STAKE / _MOST_MEAN * np.exp(logs.clip(-700, 700))).sum())
        return partial(self.merge, own)

    def merge(self, later: Self, first_unit: int) -> None:
        self._episodes, self.winnings = self._episodes + later._episodes, self.winnings + later.winnings
        self._log_sums = np.logaddexp(self._log_sums, later._log_sums)
        self._largest = max(self._largest, later._largest)

    @property
    def log_mean(self) -> float:
        return float(self._log_sums[0]) - math.log(self._episodes)

    def support(self, unsupported: float) -> Support:
        if self._largest == -math.inf:
            return Support(0.0, 0.0, 0.0, unsupported)
        with np.errstate(over="ignore"):
            size, mean, largest = np.exp([2 * self._log_sums[0] - self._log_sums[1], self.log_mean, self._largest])
        return Support(float(size), float(mean), float(largest), unsupported)


class _Repeats:
    """The log of what is won by betting, at each step after an episode's first, that the last action is repeated."""

    def __init__(self, chances: Floats | None) -> None:
        self._chances, self.winnings = chances, 0.0

    def read(self, chunk: Episodes) -> Addition:
        chances = chunk.propensities if self._chances is None else self._chances.ravel().take(chunk.pair_codes())
        assert chances is not None
        assert chunk.action_codes is not None
        winnings = _bet_on_repeats(chunk.action_codes, chunk.numbers, chances)

        def add(first_unit: int) -> None:
            self.winnings += winnings

        return add

    def merge(self, later: Self, first_unit: int) -> None:
        self.winnings += later.winnings


@inlined
def _in_range(product: float, log: float) -> tuple[float, float]:
    """Move a running product into its log before it overflows. Taking the log of every factor would cost far more."""
    return (1.0, log + np.log(product)) if product > 1e100 or 0 < product < 1e-100 else (product, log)


@kernel
def _log_products(ratios: Floats, offsets: Integers, most: int, logs: Floats) -> None:
    for episode in range(len(offsets) - 1):
        (first, stop), product, log = span(offsets, episode), 1.0, 0.0
        for t in range(first, min(stop, first + most)):
            product, log = _in_range(product * ratios[t], log)
        logs[episode] = log + np.log(product)


@kernel
def _bet_on_repeats(actions: Codes, episodes: Codes, chances: Floats) -> float:
    product, log = 1.0, 0.0
    for t in range(1, len(actions)):
        payout = _KEPT_BACK + (1 - _KEPT_BACK) * (actions[t] == actions[t - 1]) / chances[t]
        product, log = _in_range(product * (payout if episodes[t] == episodes[t - 1] else 1.0), log)
    return log + np.log(product)
