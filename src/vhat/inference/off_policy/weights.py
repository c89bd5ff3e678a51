"""Products of importance ratios from each first visit on. They are kept as logs, so that they cannot underflow."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal, Self, TypeAlias

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.onward import with_onward
from vhat.data.question import Question
from vhat.inference.off_policy.first_visits import FirstVisits, VisitFinder, WeightedSums
from vhat.inference.off_policy.policies import Policies
from vhat.inference.passes import Addition, summarised
from vhat.inference.visits import EQUAL
from vhat.runtime.kernels import Floats, Integers, frozen, inlined, kernel, per_step
from vhat.targets.ratios import Ratios
from vhat.targets.steps import Steps

Form: TypeAlias = Literal["whole", "discounting-aware", "per-decision"]
FORMS = ("whole", "discounting-aware", "per-decision")

_WHOLE, _DISCOUNTING_AWARE, _PER_DECISION = range(len(FORMS))
_SAFE_LOG = 300
"""Weights within e to this power can be squared."""


def at_stops(policies: Policies, values: Floats) -> Floats:
    """Extend each row of state values to every place where an episode can stop. The last place is the end, worth 0."""
    return np.array([np.append(with_onward(policies.experience.onward, row), 0) for row in values])


def weighted_returns(
    policies: Policies, rests: Floats, form: Form, weighted: bool, counts_rewards: bool = True
) -> WeightedSums:
    """Each cell's first-visit returns: under their weights if `weighted`, and else times their weights.

    `rests[steps left, state]` completes cut episodes. Its last row serves for any greater number of steps.
    """
    finder, experience = VisitFinder.of(policies), policies.experience
    returns = _Returns(finder, policies.question, policies.ratios, at_stops(policies, rests), form, counts_rewards)
    (found,), _ = summarised(experience, finder.layout, partial(_Pass, returns, weighted, np.zeros(finder.cells + 1)))
    if not found.is_safe:
        (largest,), _ = summarised(experience, finder.layout, partial(_LargestLogs, returns))
        scales = np.where(np.isfinite(largest.logs), largest.logs, 0) + 1e-300
        (found,), _ = summarised(experience, finder.layout, partial(_Pass, returns, weighted, scales))
    return found.sums


@dataclass(frozen=True, eq=False)
class _Returns:
    """Gives a chunk's first visits, their returns, and the logs of their weights."""

    finder: VisitFinder
    question: Question
    ratios: Ratios
    rests: Floats
    form: Form
    counts_rewards: bool

    def __call__(self, chunk: Episodes) -> Iterator[tuple[FirstVisits, Floats, Floats]]:
        ratios, horizon, form = self.ratios(chunk), self.question.horizon, FORMS.index(self.form)
        with np.errstate(divide="ignore"):
            logs = np.log(ratios)
        steps = self.finder.layout.steps(chunk, self.question)
        steps = steps if self.counts_rewards else steps._replace(rewards=frozen(0 * steps.rewards, np.float64))
        if not horizon:
            returns, later = np.empty(chunk.steps), np.empty(chunk.steps)
            _backward(steps, ratios, logs, self.rests[0], form, returns, later)
        for visits in self.finder(chunk):
            if horizon:
                found, weights = np.empty((2, len(visits.steps)))
                _within_horizon(steps, ratios, logs, self.rests, form, horizon, visits.steps, found, weights)
            else:
                found, weights = returns.take(visits.steps), later.take(visits.steps)
            if visits.from_own:
                weights += logs.take(visits.steps)
                if self.form == "per-decision":
                    found *= ratios.take(visits.steps)
            yield visits, found, weights


class _Pass:
    """The `sums`. Unless it `is_safe`, some weights were too far from 1, and each cell's need a scale of their own."""

    def __init__(self, returns: _Returns, weighted: bool, log_scales: Floats) -> None:
        self._returns, self._weighted, self._scales = returns, weighted, log_scales if log_scales.any() else None
        self.sums, self.is_safe = WeightedSums(returns.finder, log_scales), True

    def read(self, chunk: Episodes) -> Addition:
        found = []
        for visits, returns, logs in self._returns(chunk):
            if np.abs(logs).max(initial=0, where=logs > -np.inf) > _SAFE_LOG:
                self.is_safe = False
            with np.errstate(over="ignore", invalid="ignore"):
                weights = np.exp(logs if self._scales is None else logs - self._scales[visits.cells])
                if not self._weighted and self._returns.form != "per-decision":
                    returns = np.where(returns == 0, 0, returns * (weights if self._scales is None else np.exp(logs)))
            averaged = self._returns.finder.averaged(chunk, visits, returns, weights if self._weighted else EQUAL)
            found.append((averaged, weights))

        def add(first_unit: int) -> None:
            with np.errstate(over="ignore", invalid="ignore"):
                for visits, weights in found:
                    self.sums.add(visits, weights, first_unit)

        return add

    def merge(self, later: Self, first_unit: int) -> None:
        self.is_safe &= later.is_safe
        with np.errstate(over="ignore", invalid="ignore"):
            self.sums.merge(later.sums, first_unit)


class _LargestLogs:
    def __init__(self, returns: _Returns) -> None:
        self._returns, self.logs = returns, np.full(returns.finder.cells + 1, -np.inf)

    def read(self, chunk: Episodes) -> Addition:
        found = list(self._returns(chunk))

        def add(first_unit: int) -> None:
            for visits, _, logs in found:
                np.maximum.at(self.logs, visits.cells, logs)

        return add

    def merge(self, later: Self, first_unit: int) -> None:
        self.logs = np.maximum(self.logs, later.logs)


@kernel
def _backward(
    steps: Steps, ratios: Floats, logs: Floats, rests: Floats, form: int, returns: Floats, later: Floats
) -> None:
    """For each step, its return, and the log of the weight that the later steps give it."""
    for t in range(len(returns) - 1, -1, -1):
        if steps.continues[t]:
            returns[t], later[t] = _step_back(steps, t, ratios, logs, form, returns[t + 1], later[t + 1])
        else:
            returns[t], later[t] = steps.rewards[t] + per_step(steps.discounts, t) * rests[steps.next_cells[t]], 0.0


@kernel
def _within_horizon(
    steps: Steps,
    ratios: Floats,
    logs: Floats,
    rests: Floats,
    form: int,
    horizon: int,
    firsts: Integers,
    returns: Floats,
    later: Floats,
) -> None:
    """The same for the windows that begin at some steps."""
    for i, first in enumerate(firsts):
        last = first
        while steps.continues[last] and last + 1 < first + horizon:
            last += 1
        left = first + horizon - last - 1
        rest = rests[min(left, len(rests) - 1), steps.next_cells[last]] if left else 0.0
        following, log = steps.rewards[last] + per_step(steps.discounts, last) * rest, 0.0
        for t in range(last - 1, first - 1, -1):
            following, log = _step_back(steps, t, ratios, logs, form, following, log)
        returns[i], later[i] = following, log


@inlined
def _step_back(
    steps: Steps, t: int, ratios: Floats, logs: Floats, form: int, following: float, later: float
) -> tuple[float, float]:
    """Step t's return and log weight, from those of the next step."""
    gamma, whole = per_step(steps.discounts, t), logs[t + 1] + later
    later, passed_on = whole, gamma  # Eq. 5.3.
    if form != _WHOLE and gamma < 1:
        # With the chance 1 − γ the return stops here, and later ratios do not matter (eq. 5.10).
        fading = np.exp(-abs(whole))
        stops, goes_on = ((1 - gamma) * fading, gamma) if whole > 0 else (1 - gamma, gamma * fading)
        if gamma:
            later, passed_on = max(whole, 0.0) + np.log(stops + goes_on), goes_on / (stops + goes_on)
        else:
            later = 0.0
    if form == _PER_DECISION:
        passed_on = gamma * ratios[t + 1]  # Eq. 5.15.
    return steps.rewards[t] + (passed_on * following if passed_on else 0.0), later
