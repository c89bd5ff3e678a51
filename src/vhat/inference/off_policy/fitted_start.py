"""Fitted Q evaluation for the start alone, which takes a fraction of the work for all states.

An error at a step moves the start by as much as the target policy visits that step's state and action, over how often
the log does (marginalised importance sampling; Kallus and Uehara 2020). One number an episode then gives the interval.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.question import Question
from vhat.inference.fit import Fit
from vhat.inference.off_policy.first_visits import VisitFinder, WeightedSums
from vhat.inference.off_policy.fitted_model import FittedModel
from vhat.inference.off_policy.reweighting import reweighted
from vhat.inference.off_policy.weights import at_stops
from vhat.inference.passes import Addition, summarised
from vhat.inference.visits import EQUAL
from vhat.numerics.solver import Solver
from vhat.runtime.kernels import Codes, Floats, kernel
from vhat.targets.steps import Steps

_LEAST_EPISODES = 100
_NEGLIGIBLE = 0.25
"""The shortcut applies only if outcomes that the log never met could add at most this share to the variance."""


class _Errors(NamedTuple):
    """A model's values, and how much an error at each state and action counts toward the start."""

    values: Floats
    action_values: Floats
    weights: Floats

    @classmethod
    def of(cls, model: FittedModel) -> Self:
        visits = Solver(model.chain.T.tocsr()).solve(model.logged.start_shares, 1e-6) * ~model.blank
        weights = visits[:, None] * model.mix / np.maximum(model.counts.taken, 1)
        return cls(at_stops(model.policies, model.values[None])[0], model.action_values.ravel(), weights.ravel())


def fitted_starts(models: Sequence[FittedModel]) -> list[Fit | None]:
    """For each target policy, the fit, or None where the log is too thin for this shortcut."""
    first = models[0]
    logged, stops = first.logged, first.logged.stops
    if first.question.horizon or stops.starts < max(stops.episodes, _LEAST_EPISODES) or logged.experience.onward:
        return [None] * len(models)
    errors = [_Errors.of(model) for model in models]
    maker = partial(_Parts, VisitFinder.of(first.policies), first.question, errors, stops.starts)
    (found,), _ = summarised(logged.experience, logged.layout, maker)
    fits: list[Fit | None] = []
    for model, own, sums in zip(models, errors, found.sums, strict=True):
        fit = reweighted(model.policies, sums)
        # A few outcomes that agree do not show that all would, so each action gets one more, as far off as may be.
        unmet = (np.ptp(own.values) + logged.rewards.most - logged.rewards.least) / 2 * np.linalg.norm(own.weights)
        fit = replace(fit, values=np.append(fit.values[:-1], model.values @ logged.start_shares))
        is_enough = unmet**2 < _NEGLIGIBLE * fit.variance[-1]
        fits.append(fit.with_doubt(np.full(len(fit.values), 2 * unmet)) if is_enough else None)
    return fits


class _Parts:
    """For each target, the `sums` of the episodes' parts in its start."""

    def __init__(self, finder: VisitFinder, question: Question, errors: Sequence[_Errors], episodes: int) -> None:
        self._finder, self._question, self._errors, self._episodes = finder, question, errors, episodes
        self.sums = [WeightedSums(finder) for _ in errors]

    def read(self, chunk: Episodes) -> Addition:
        steps, (starts,) = self._finder.layout.steps(chunk, self._question), self._finder(chunk)
        visits, found = self._finder.averaged(chunk, starts, EQUAL, EQUAL), []
        for errors in self._errors:
            totals = np.empty(chunk.steps)
            _running_totals(steps, chunk.pair_codes(), errors, totals)
            of_episodes = np.diff(totals[chunk.last_steps], prepend=0)
            found.append(errors.values[chunk.state_codes[starts.steps]] + self._episodes * of_episodes)

        def add(first_unit: int) -> None:
            for sums, parts in zip(self.sums, found, strict=True):
                sums.add(visits._replace(targets=parts), np.ones(len(parts)), first_unit)

        return add

    def merge(self, later: Self, first_unit: int) -> None:
        for own, theirs in zip(self.sums, later.sums, strict=True):
            own.merge(theirs, first_unit)


@kernel
def _running_totals(steps: Steps, pairs: Codes, errors: _Errors, totals: Floats) -> None:
    total = 0.0
    for t in range(len(pairs)):
        target = steps.rewards[t] + steps.discounts * errors.values[steps.next_cells[t]]
        total += errors.weights[pairs[t]] * (target - errors.action_values[pairs[t]])
        totals[t] = total
