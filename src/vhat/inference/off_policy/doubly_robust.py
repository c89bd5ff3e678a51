"""The weighted doubly robust estimate (Thomas and Brunskill 2016), with cross-fitting."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from vhat.inference.fit import Fit
from vhat.inference.off_policy.fitted_model import FittedModel
from vhat.inference.off_policy.gaps import allowing_for_gaps, shown_range, sure_range
from vhat.inference.off_policy.per_decision import Estimated, Guesses, per_decision
from vhat.inference.off_policy.policies import Policies
from vhat.inference.off_policy.reweighting import reweighted, with_doubt_about_cuts
from vhat.inference.off_policy.weights import at_stops
from vhat.inference.passes import Summary
from vhat.runtime.kernels import Flags, Floats

_ENOUGH_SAMPLE, _MOST_SHORTFALL = 30, 0.1
"""With this effective sample, and less than this share of the target's episodes absent, weights are *usable*."""


class Robust(NamedTuple):
    """A doubly robust `fit`, the same with intervals `by_chance` alone, and the cells whose weights are `usable`."""

    fit: Fit
    by_chance: Fit
    usable: Flags


def doubly_robust(
    models: Sequence[FittedModel], guesses: Sequence[Guesses] | None = None, also: Sequence[Callable[[], Summary]] = ()
) -> tuple[list[Robust], list[Any]]:
    """The estimates for several target policies on one log, and the summaries that were `also` made on the way.

    By default, each half of the episodes gets its guesses from the other half's counts.
    """
    candidates = [model.policies for model in models]
    guesses = guesses or [_from_counts(model) for model in models]
    found, made = per_decision(candidates, guesses, follows_up=_follows_up(models[0]), also=also)
    return [_robust(model, each) for model, each in zip(models, found, strict=True)], made


def guesses_of(policies: Policies, q: Floats, at_cuts: Floats | None = None) -> Guesses:
    """From action values as [steps left after the action's own, half, state, action].

    `at_cuts[steps left, state]` may give better values for the states in which episodes stop unfinished.
    """
    if policies.question.horizon:  # The last row must serve both before a step and after it.
        q = np.concatenate([q, q[-1:]])
    v = (q * policies.target).sum(axis=3)
    after = np.concatenate([0 * v[:1], v[:-1]]) if policies.question.horizon else v
    if at_cuts is not None:
        after = np.concatenate([after, at_cuts[np.minimum(np.arange(len(q)), len(at_cuts) - 1), None]], axis=1)
    after = at_stops(policies, after.reshape(-1, after.shape[-1]))
    return Guesses(*(np.ascontiguousarray(each.reshape(len(q), -1)) for each in (q, after, v)))


def _follows_up(model: FittedModel) -> bool:
    """Unless the states are known to be Markov, the model's word on a cut episode is checked on longer ones."""
    return bool(model.logged.stops.cut) and not model.logged.is_markov


def _from_counts(model: FittedModel) -> Guesses:
    """Where the states are Markov, the model of all the episodes completes cuts, as it does for other methods."""
    policies = model.policies
    halves = [FittedModel(policies, counts) for counts in reversed(model.logged.folds)]
    levels = max(len(each.by_steps_left) for each in halves)
    at_cuts = model.by_steps_left if model.logged.stops.cut and not _follows_up(model) else None
    levels = levels if at_cuts is None else max(levels, len(at_cuts))
    q = np.array([[_action_values(half, left) for half in halves] for left in range(levels)])
    return guesses_of(policies, q, at_cuts)


def _action_values(model: FittedModel, left: int) -> Floats:
    """With some steps left after the action's own."""
    values, most = model.by_steps_left, len(model.by_steps_left) - 1
    return model.backed_up(values[min(left, most)], values[min(left + 1, most)])


def _robust(model: FittedModel, estimated: Estimated) -> Robust:
    policies, sums = model.policies, estimated.sums
    fit, shortfall, sample = reweighted(policies, sums), sums.shortfall(), np.maximum(sums.sample_size, 1)
    usable = (sums.sample_size >= np.clip(sums.visits / 2, 5, _ENOUGH_SAMPLE)) & (shortfall < _MOST_SHORTFALL)
    # The weighted errors cannot reveal an action that is too rare to have turned up.
    unseen = shortfall + np.minimum(model.exposure_by_cell(model.missing), 1 / sample) + estimated.beyond
    if not _follows_up(model):
        fit, guessed = with_doubt_about_cuts(fit, model)
        unseen = np.maximum(unseen, guessed)

    # Where the model made no error at all, the rule of three bounds the share of episodes on which it would.
    least, most = shown_range(fit, model)
    faultless = usable & np.isinf(fit.high - fit.low) & (least < most) & (policies.logged.units > _ENOUGH_SAMPLE)
    fit = fit.with_intervals_of(fit.exact(), faultless)
    unseen = unseen - faultless * np.log(1 - policies.question.level) / sample

    possible = replace(fit, values=np.clip(fit.values, *sure_range(policies)), completes_cuts=not _follows_up(model))
    return Robust(allowing_for_gaps(possible, model, np.minimum(unseen, 1)), fit, usable)
