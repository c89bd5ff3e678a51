"""Play a policy on a simulator, and answer a request from its own episodes."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from vhat.data.experience import Experience
from vhat.data.policy import Policy
from vhat.data.shards import Kept
from vhat.errors import InputError
from vhat.inference.fit import Fit
from vhat.inference.follow_up.quantiles import with_quantiles
from vhat.inference.scores import Scores
from vhat.inference.task import Task
from vhat.methods.pipeline import fitted
from vhat.results.estimate import Estimate
from vhat.results.intervals import Measured
from vhat.results.late import Late
from vhat.simulation.budget import ENDLESS_LENGTH, Budget
from vhat.simulation.live import LiveRun
from vhat.simulation.simulator import Simulator
from vhat.verbs.never_ending import allowing_for_classes, beginnings, for_average
from vhat.verbs.policies import as_policy
from vhat.verbs.request import Request
from vhat.verbs.sample import gather
from vhat.verbs.sources import refuse_continuous

_MOST_PARTS = 256
"""An observation with more whole numbers than this, such as an image, is too rich for a table."""
_ONLY_A_SCORE = "No table can hold these observations. For their values, give features such as Tiles, or use Fitted."


def of_simulator(request: Request, world: Simulator, seed: Any, budget: Budget) -> Estimate:
    """The answer from a simulator: by playing the policy, unless a behaviour gathers the episodes."""
    if request.behavior is not None:
        return request.of_behavior(world, seed, budget)
    if request.question.average:
        policy = as_policy(request.policy, world)
        estimate = Playing(request, world, seed, for_average(budget, world, policy)).estimate()
        return allowing_for_classes(estimate, world, policy)
    return Playing(request, world, seed, budget).estimate()


@dataclass(frozen=True, eq=False)
class Playing:
    """One policy's episodes. The same seed gives each policy the same random numbers from the world."""

    request: Request
    world: Simulator
    seed: Any
    budget: Budget

    @cached_property
    def ignores_states(self) -> bool:
        """Whether only the episodes' returns are kept: no more is wanted, or no table can hold the states."""
        request, shape = self.request, getattr(self.world.observation_space, "shape", None) or ()
        can_do_without = request.method.follows_up or request.question.average
        if request.generalises or not can_do_without or request.question.of != "states":
            return False
        is_too_rich = self.world.is_continuous or math.prod(shape) > _MOST_PARTS
        return is_too_rich or (request.is_start_only and self.world.model is None)

    @cached_property
    def run(self) -> Any:
        request, world = self.request, self.world
        if not (request.generalises or self.ignores_states):
            refuse_continuous(world)
        policy, question = as_policy(request.policy, world), request.question
        run = world.run(
            policy,
            self._stopped_by_the_horizon(policy),
            self.seed,
            with_actions=question.of == "actions" or request.method.reads_actions,
            must_end=question.needs_an_end and not question.is_chance,
            executor=request.executor or request.workers,
            ignores_states=self.ignores_states,
        )
        question.actions_of(run)
        return run

    def _stopped_by_the_horizon(self, policy: Policy | None) -> Budget:
        """The budget, with episodes cut at the horizon if nothing else would stop them.

        If a trial episode soon ends, episodes are played out, since their later states need values too.
        """
        budget, horizon, world = self.budget, self.request.question.horizon, self.world
        if horizon and self.ignores_states:
            return replace(budget, max_steps=min(budget.max_steps or horizon, horizon))
        if not horizon or world.model or world.time_limit or budget.max_steps or budget.steps:
            return budget
        trial = Budget(episodes=1, max_steps=max(ENDLESS_LENGTH, 10 * horizon))
        ends = gather(world.run(policy, trial, self.seed, with_actions=False, ignores_states=True)).ended.all()
        return replace(budget, max_steps=trial.max_steps if ends else horizon)

    @cached_property
    def scores(self) -> Scores:
        scores, budget = Scores.of(self.run, self.request.question), self.run.budget
        return scores.without_unfinished(budget.max_steps) if scores.lengths.sum() == budget.steps else scores

    @cached_property
    def fit(self) -> Fit:
        if self.request.question.average:
            fit = self._by_the_method()
            return fit.without(np.array([True, False])) if self.ignores_states else fit
        if self.ignores_states:
            fit = self._of_the_scores()
            return fit if self.request.is_start_only else fit.noting(_ONLY_A_SCORE)
        try:
            fit = self._by_the_method()
        except InputError as error:
            # With no model, that no episode ended may be all that is wrong. The score then still stands.
            may_need_an_end = self.world.model is None and self.request.question.needs_an_end and self._has_limit
            if not may_need_an_end or self.scores.ended.any():
                raise
            return self._of_the_scores().noting(str(error))
        horizon, budget = self.request.question.horizon, self.run.budget
        stops_there = horizon and budget.max_steps == horizon and not budget.steps and self.world.model is None
        if stops_there and self.request.method.follows_up:
            return fit.with_start_of(self.scores.beyond_the_limit())
        return fit

    def _of_the_scores(self) -> Fit:
        fit, question = self.scores.beyond_the_limit(), self.request.question
        return with_quantiles(fit, self.run, question, "every", of_states=False) if question.quantiles else fit

    def _by_the_method(self) -> Fit:
        request, run = self.request, self.run
        if not request.streams(on_a_log=False):
            return request.fit_of_kept(Kept(gather(run), run.model, run.known_markov))
        experience: Experience = run
        if isinstance(run, LiveRun):  # A batch method keeps many sums for each state.
            experience = run.seen_only() if request.method.is_batch else run
        elif request.executor:
            experience = run.sharded(request.executor)
        resets = beginnings(self.world, as_policy(request.policy, self.world), self.seed)
        task = Task(experience, request.question, is_paired=request.is_paired, beginnings=resets)
        return fitted(request.method, task)

    @property
    def _has_limit(self) -> bool:
        """Whether cuts can be due to a limit of the task itself, and not only to the budget."""
        budget = self.run.budget
        return not budget.endless and (budget.max_steps is not None or budget.steps is None)

    @property
    def was_cut(self) -> bool:
        """Whether a time limit stopped episodes before the question was answered."""
        fit, budget, horizon = self.fit, self.run.budget, self.request.question.horizon
        if fit.measured and fit.measured.is_score:
            return self._has_limit
        longest = fit.counts.longest_cut
        is_by_limit = longest >= budget.max_steps if budget.steps and budget.max_steps else longest > 0
        return self._has_limit and is_by_limit and not (horizon and longest >= horizon)

    def estimate(self) -> Estimate:
        fit, run = self.fit, self.run
        estimate = fit.estimate(self.request.method)
        if self.was_cut and not self.request.question.average:
            estimate = replace(estimate, late_score=Late[Measured](lambda: self.scores.measured()))
        elif fit.measured and fit.measured.is_score:
            estimate = replace(estimate, followed=replace(fit.measured, is_score=False))
        if isinstance(run, LiveRun) and len(estimate.state_labels) < len(run.states) and fit.visits[:-1].any():
            estimate = estimate if estimate.is_only_a_score else estimate.among(run.states)
        expects_cuts = self.request.question.horizon or self.request.question.average
        notes = () if expects_cuts else run.budget.notes(fit.counts.longest_cut, suggest_horizon=True)
        if self.request.workers and not isinstance(run, LiveRun) and getattr(run, "is_compiled", True):
            notes = (*notes, "workers was not used: this simulator is compiled, and runs on all cores.")
        return estimate.noting(*notes, *getattr(run, "notes", ()))
