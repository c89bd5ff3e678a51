"""Judge several policies on the same episodes, so that their shared luck cancels. `difference` and `rank` do that."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from vhat.data.episodes import Episodes
from vhat.data.large_log import LargeLog, Stream
from vhat.errors import InputError
from vhat.inference.fit import Fit
from vhat.methods.mc import MC
from vhat.methods.method import Use
from vhat.results.estimate import Estimate
from vhat.simulation.budget import Budget
from vhat.simulation.simulator import Simulator, seeds
from vhat.verbs.never_ending import allowing_for_classes, for_average
from vhat.verbs.playing import Playing
from vhat.verbs.policies import as_policy
from vhat.verbs.questions import question_of
from vhat.verbs.request import Request
from vhat.verbs.sources import as_log, discount, is_log, opened, refuse_for_a_log, unused


class Judged(NamedTuple):
    """For each policy, the fit whose start is compared, and what gives its whole estimate.

    With `by_scores`, those starts are the mean returns under a time limit.
    """

    fits: list[Fit]
    estimates: list[Callable[[], Estimate]]
    notes: list[str]
    by_scores: bool = False
    log: Episodes | Stream | None = None


def side_by_side(
    source: Any, policies: Sequence[Any], request: Request, gamma: float | None, budget: Budget, start: Any, seed: Any
) -> Judged:
    """Fit each policy on the same episodes. A policy of None stands for the one that gathered them."""
    question = request.question
    uses = {
        Use.OTHER_POLICY: is_log(source) or request.behavior is not None,
        Use.HORIZON: question.horizon is not None,
        Use.EXECUTOR: request.executor is not None,
        Use.AVERAGE: question.average,
    }
    request.method.require([use for use, is_used in uses.items() if is_used])
    if is_log(source):
        refuse_for_a_log(episodes=budget.episodes, steps=budget.steps, start=start, max_steps=budget.max_steps)
        request = replace(request, question=question_of(None, gamma, question.horizon, None, "states", question.level))
        found = _on_a_log(as_log(source), policies, request)
        found.notes.extend(unused("nothing is drawn from a log", seed=seed, workers=request.workers))
    else:
        with opened(source) as world:
            assert isinstance(world, Simulator)
            own_gamma = 1.0 if question.average and gamma is None else discount(gamma, world)
            request = replace(request, question=replace(question, gamma=own_gamma))
            found = _on_a_simulator(world.starting_from(start), policies, request, budget, seed)
    if any(math.isnan(fit.start.low) for fit in found.fits):
        raise InputError(
            f"Comparing policies needs intervals, and {request.method} gives none. Use Auto, or another batch method."
        )
    return found


def _on_a_log(given: Episodes | LargeLog, policies: Sequence[Any], request: Request) -> Judged:
    others = [policy for policy in policies if policy is not None]
    log: Episodes | Stream = given if isinstance(given, Episodes) else replace(request, policy=others).opened(given)
    judged = iter(request.fits_of_others(log, others) if others else ())
    # The log's own policy needs no model and no weights: its returns are there to be averaged.
    own = replace(request, method=MC(), behavior=None)
    plain = log.as_one_state() if isinstance(log, Episodes) and request.is_continuous(log) else log
    fits = [own.fit_of_log(plain) if policy is None else next(judged) for policy in policies]
    methods = [own.method if policy is None else request.method for policy in policies]
    estimates: list[Callable[[], Estimate]] = [
        partial(fit.estimate, each) for fit, each in zip(fits, methods, strict=True)
    ]
    return Judged(fits, estimates, list(log.notes), log=log)


def _on_a_simulator(world: Simulator, policies: Sequence[Any], request: Request, budget: Budget, seed: Any) -> Judged:
    if request.method.needs_model:
        fits = [replace(request, policy=policy).fit_of_model(world) for policy in policies]
        notes = unused("the method draws no episodes", episodes=budget.episodes, steps=budget.steps, seed=seed)
    elif request.behavior is not None:
        kept = request.gathered(world, seed, budget)
        fits = request.fits_of_others(kept, [request.behavior if each is None else each for each in policies], world)
        notes = list(kept.log.notes)
    elif request.question.average:
        return _in_the_long_run(world, policies, request, budget, seeds(seed)[0])
    else:
        return _on_common_random_numbers(world, policies, request, replace(budget, is_paired=True), seeds(seed)[0])
    return Judged(fits, [partial(fit.estimate, request.method) for fit in fits], notes)


def _in_the_long_run(world: Simulator, policies: Sequence[Any], request: Request, budget: Budget, seed: int) -> Judged:
    """Each policy gets the runs that it would get alone. Their batches pair up only if those runs are alike."""
    acting = [as_policy(policy, world) for policy in policies]
    budgets = [replace(for_average(budget, world, policy), is_paired=True) for policy in acting]
    are_alike = all(each == budgets[0] for each in budgets)
    fits, estimates = [], []
    for policy, own_budget in zip(acting, budgets, strict=True):
        play = Playing(replace(request, policy=policy), world, seed, own_budget)
        estimates.append(allowing_for_classes(play.estimate(), world, policy))
        fit = play.fit if are_alike else replace(play.fit, influence=None)
        fits.append(fit.with_unbounded_start() if math.isinf(estimates[-1].start.high) else fit)
    return Judged(fits, [partial(replace, estimate) for estimate in estimates], [])


def _on_common_random_numbers(
    world: Simulator, policies: Sequence[Any], request: Request, budget: Budget, seed: int
) -> Judged:
    plays = [Playing(replace(request, policy=policy), world, seed, budget) for policy in policies]
    estimates: list[Callable[[], Estimate]] = [each.estimate for each in plays]
    if world.model is not None or not any(each.was_cut for each in plays):
        return Judged([each.fit for each in plays], estimates, [])
    note = "A time limit cut episodes, so the policies are compared by the mean return of an episode under that limit."
    return Judged([each.scores.fit() for each in plays], estimates, [note], by_scores=True)
