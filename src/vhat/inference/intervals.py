"""Confidence intervals, with the episode as the unit, or else the cluster or the period.

The variance is the cluster-robust one. On its own it is too small where returns are few or skewed, since a
sample that has missed the rare large return also looks calm. So each end of the interval is worked out with
one more episode at the most extreme return on that side, whose weight fades as the evidence grows.
In a heavy tail, that episode lies further out: see `vhat.inference.tails`.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from vhat.data.model import Model
from vhat.inference.episode_counts import EpisodeCounts
from vhat.inference.sums import Moments, PeriodSums
from vhat.runtime.kernels import Floats

_FADE = 2.2
"""The evidence, in episodes like the most extreme one, over which the pseudo-episode's weight falls by e."""
_RANGE_KNOWN = 20
"""With this many units, no value is taken to lie beyond the most extreme target that any state has had."""
_OWN_SHARE = 0.9
"""A cell's own targets tell whether its value varies by period only if they give this share of its variance."""
_TINY = 1e-300


class Coupling(NamedTuple):
    """What a cell's uncertainty owes to the values that its targets refer to, from sums over `groups`.

    Attributes:
        whole, direct: the variance in all, and the part that comes through the cell's own residuals.
        largest: the share of `whole` that comes from the one group that gives most.
        gain: how much a cell magnifies its own residuals by referring to itself.
    """

    whole: Floats
    direct: Floats
    largest: Floats
    gain: Floats | float
    groups: int

    @classmethod
    def of(cls, direct: Floats, influence: Floats, gain: Floats | float = 1.0) -> "Coupling":
        whole, own = (np.einsum("cg,cg->c", each, each) for each in (influence, direct))
        largest = np.maximum(influence.max(axis=1), -influence.min(axis=1)) ** 2 / np.maximum(whole, _TINY)
        return cls(whole, own, largest, gain, influence.shape[1])

    @classmethod
    def at_most(cls, direct: Floats, whole: Floats, gain: Floats, units: int) -> "Coupling":
        """From standard deviations that were added up, as if all the values erred together (Minkowski's inequality)."""
        return cls(whole**2, direct**2, np.ones(len(whole)), gain, units)


class Spread:
    """How each cell's targets vary. Pairs are (below, above). Numbers for a cell with no data mean nothing.

    Attributes:
        units: the number of units, counted as fewer where some weigh more than others.
        freedom: the degrees of freedom of `own`.
        returns: like `units`, but a unit counts several times if it is long beside a return's reach, or if it holds
            several episodes that are not much alike.
        own: the variance of the value, if the targets were exact.
        varies: whether the cell's targets differ by more than rounding.
        deviations, reaches: how far the cell's own extreme targets lie from its value, and anyone's.
        light_pulls: the same as `pulls`, with no allowance for a heavy tail.
        pulls: how far one more episode could move the value, by a deviation that some cell has shown.
        by_period: the variance between periods, and its degrees of freedom, if the episodes have periods.
    """

    def __init__(self, values: Floats, moments: Moments, counts: EpisodeCounts, all_units: int) -> None:
        seen = moments.weight > 0
        weight = np.where(seen, moments.weight, 1)
        self.all_units = all_units
        self.units = weight**2 / np.where(seen, moments.squared_weights, 1)
        self.freedom = self.units
        all_episodes = max(all_units, counts.episodes) if moments.shared else all_units
        stretches = counts.steps / all_episodes / (3 * counts.question.reach)
        self.returns = self.units * np.clip(weight / np.maximum(moments.units, 1), 1, max(stretches, 1))
        self.own = moments.squared_residuals(values) / weight**2 * self.units / np.maximum(self.units - 1, 1)
        self.deviations = np.where(seen, values - moments.least, 0), np.where(seen, moments.most - values, 0)
        self.varies = moments.most - moments.least > counts.rounding(values)
        self.own *= self.varies
        self.by_period = _between(moments.periods, values, weight) if moments.periods else None
        if moments.shared:
            self._share_units(*_between(moments.shared, values, weight), counts.question.level)
        self.reaches: Sequence[Floats] = (
            np.maximum(values - moments.least.min(), 0),
            np.maximum(moments.most.max() - values, 0),
        )
        self.light_pulls = self._pulls()
        if moments.extremes and (tails := moments.extremes.stretches(values, moments.units, weight)).max() > 1:
            self.deviations = self.deviations[0] * tails[0], self.deviations[1] * tails[1]
            self.reaches = tuple(map(np.maximum, self.reaches, self.deviations))
            self.pulls = [
                np.maximum(pull, side / self.returns)
                for pull, side in zip(self.light_pulls, self.deviations, strict=True)
            ]
        else:
            self.pulls = self.light_pulls

    def _share_units(self, variance: Floats, freedom: Floats, level: float) -> None:
        """Take clusters or periods as the units. No margin gets narrower than that of independent episodes.

        The number of returns is the effective sample size of Korn and Graubard (1998).
        """
        variance, units = variance * self.varies, freedom + 1
        effective = self.returns * np.where(variance > self.own, self.own / np.maximum(variance, _TINY), 1)
        self.returns = np.where(freedom < 1, units, np.maximum(effective, units))
        freedom = np.maximum(freedom, 1)
        least = self.own * (_t_quantile(self.freedom, level) / _t_quantile(freedom, level)) ** 2
        self.own, self.units, self.freedom = np.maximum(variance, least), units, freedom

    def _pulls(self) -> list[Floats]:
        return [
            np.minimum(reach, max(side.max(), 0)) / self.returns
            for reach, side in zip(self.reaches, self.deviations, strict=True)
        ]

    def variance(self, coupling: Coupling | None) -> Floats:
        """The cluster-robust variance. Groups are few, so they supply only what the sums over units cannot."""
        if coupling is None:
            return self.own
        added = (coupling.whole - coupling.direct) * coupling.groups / max(coupling.groups - 1, 1)
        return np.maximum(self.own + added, coupling.whole / 2)


def _between(sums: Moments | PeriodSums, values: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """The variance between units of several episodes, and its degrees of freedom: Kish's effective number, less 1."""
    freedom = np.maximum(weight**2 / np.where(sums.units > 0, sums.squared_weights, 1).clip(_TINY) - 1, 0)
    freedom = np.where(sums.units > 1, np.minimum(freedom, sums.units - 1), 0).round(9)
    scale = np.where(freedom > 0, (freedom + 1) / np.maximum(freedom, _TINY), 1)
    return sums.squared_residuals(values) / weight**2 * scale, freedom


class Noise(NamedTuple):
    """All that an interval is made from, for each cell. Pairs are (below, above).

    Attributes:
        variance, freedom: the value's cluster-robust variance, and its degrees of freedom.
        evidence: how many episodes like the most extreme one the variance rests on.
        returns: the number of independent returns behind the value.
        pulls: how far one more extreme episode would move the value.
        limits: margins that the targets' range never needs, before `borrowed` variance from other cells is added.
        by_period: the variance between periods over `variance`, and its degrees of freedom, if those are known.
    """

    variance: Floats
    freedom: Floats
    evidence: Floats
    returns: Floats
    pulls: Sequence[Floats]
    limits: Sequence[Floats] | None = None
    borrowed: Floats | float = 0.0
    by_period: tuple[Floats, Floats] | None = None

    @classmethod
    def of_table(cls, spread: Spread, coupling: Coupling | None, counts: EpisodeCounts) -> "Noise":
        """From the moments of each cell's own targets."""
        own, returns, pulls = spread.own, spread.returns, spread.pulls
        deviation, knows_range = np.maximum(*spread.deviations), spread.all_units >= _RANGE_KNOWN
        if spread.all_units < 2 or not spread.varies.any():
            unseen = _unseen_deviation(counts, spread.all_units)
            pulls, knows_range, deviation = [unseen / returns] * 2, False, np.full(len(own), np.inf)
        elif not knows_range:
            pulls = [deviation.max() / returns] * 2

        evidence = own * returns**2 / np.maximum(deviation**2, 1e-200)
        variance, freedom, gain = spread.variance(coupling), spread.freedom, np.ones(1)
        if coupling:
            gain, borrows = gain * coupling.gain, variance > 1.5 * own
            freedom = np.where(borrows, np.minimum(freedom, coupling.groups), freedom)
            evidence = np.where(borrows, np.minimum(evidence, 1 / np.maximum(coupling.largest, 1e-9)), evidence)
        limits = [gain * reach for reach in spread.reaches] if knows_range else None
        by_period = None
        if spread.by_period and (own >= _OWN_SHARE * variance).all():
            by_period = spread.by_period[0] * spread.varies / np.maximum(own, _TINY), spread.by_period[1]
        pulls = [gain * pull for pull in pulls]
        return cls(variance, freedom, evidence, returns, pulls, limits, variance - own, by_period)

    @classmethod
    def of_groups(
        cls, squares: Floats, largest: Floats, groups: float, returns: Floats, errors: Floats, counts: EpisodeCounts
    ) -> "Noise":
        """Where cells share their data: from the sum and the largest of each one's squared influences.

        `errors` are the lowest and the highest error of any target, or zeros if there was none beyond rounding.
        Groups of unequal weight count as fewer.
        """
        deviations = np.abs(errors) if groups > 1 and errors.any() else [_unseen_deviation(counts, groups)] * 2
        variance, freedom = squares * (groups / (groups - 1) if groups > 1 else 1), np.full(1, max(groups - 1, 1))
        evidence = squares / np.maximum(largest, _TINY) * bool(errors.any())
        return cls(variance, freedom, evidence, returns, [deviation / returns for deviation in deviations])

    def stretched(self, tails: Floats) -> "Noise":
        """With the one more episode this many times as far out, below and above."""
        pulls = [pull * tail for pull, tail in zip(self.pulls, tails, strict=True)]
        return self._replace(pulls=pulls, evidence=self.evidence / tails.max() ** 2)

    def margins(self, level: float) -> list[Floats]:
        """How far the interval reaches below each value, and above it."""
        pseudo = np.exp(np.minimum(self.evidence, 200) / -_FADE)
        quantile, shrunk = _t_quantile(self.freedom, level), self.returns / (self.returns + pseudo)
        margins = []
        for side, whole_pull in enumerate(self.pulls):
            pull = whole_pull * shrunk
            margin = pseudo * pull + quantile * np.sqrt(self.variance + pseudo * pull**2)
            if self.limits:
                margin = np.minimum(margin, self.limits[side] + quantile * np.sqrt(np.maximum(self.borrowed, 0)))
            margins.append(margin)
        return margins


def _t_quantile(freedom: Floats, level: float) -> Floats:
    """Student's t. It is slow to compute and smooth in 1/freedom, so it is looked up in a table."""
    return _t_table(level)[np.minimum(1024 / freedom + 0.5, 1024).astype(np.intp)]


@lru_cache
def _t_table(level: float) -> Floats:
    from scipy.special import stdtrit

    return stdtrit(1024 / np.maximum(np.arange(1025), 1e-6), (1 + level) / 2)


def _unseen_deviation(counts: EpisodeCounts, units: float) -> float:
    """With no spread at all, only a model can say how far off a return might be."""
    if counts.question.is_chance and units >= 2:
        return 1.0
    if counts.model is None or units < 2:
        return np.inf
    return float(np.ptp(np.append(counts.model.reward, 0))) or np.inf


def possible(model: Model | None) -> tuple[float, float]:
    """A value has the sign that all of a model's rewards share."""
    if model is None or model.noise is not None or not model.reward.any():
        return -np.inf, np.inf
    return 0.0 if model.reward.min() >= 0 else -np.inf, 0.0 if model.reward.max() <= 0 else np.inf
