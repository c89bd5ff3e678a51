"""What the user asked for, made into a `Task` for each kind of source."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from vhat.data.chain import Chain
from vhat.data.endings import Ending
from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.data.large_log import LargeLog, Stream
from vhat.data.measurements import are_continuous_actions, are_continuous_states
from vhat.data.policy import FunctionPolicy, TablePolicy
from vhat.data.question import Question
from vhat.data.shards import Kept, edited, in_memory_log, sharded, with_log
from vhat.data.timing import priced
from vhat.errors import InputError
from vhat.features.encoder import Encoder
from vhat.inference.fit import Fit
from vhat.inference.off_policy.drift import allowing_for_drift
from vhat.inference.off_policy.logged import Logged
from vhat.inference.off_policy.policies import Policies
from vhat.inference.possible import ENOUGH_EPISODES, RewardKind
from vhat.inference.task import Task
from vhat.methods.method import Predictor, Use
from vhat.methods.pipeline import fitted, fitted_each
from vhat.results.estimate import Estimate
from vhat.simulation.budget import Budget
from vhat.simulation.simulator import Simulator
from vhat.verbs.other_policy import as_numbers, as_table, require_actions, with_all_actions
from vhat.verbs.policies import as_policy
from vhat.verbs.sample import gather
from vhat.verbs.sources import refuse_continuous, refuse_measurements, unused


@dataclass(frozen=True)
class Request:
    """A method and what it is asked, apart from where the experience comes from.

    An `executor` shares out all the work that it can, and `workers` only the stepping of an environment.
    With an `ending`, the values are the chances of that.
    """

    method: Predictor
    question: Question
    policy: Any = None
    behavior: Any = None
    features: Any = None
    executor: Executor | None = None
    workers: Executor | None = None
    is_paired: bool = False
    is_start_only: bool = False
    ending: Ending | None = None

    def check(self, *, on_a_log: bool, shares_groups: bool = False) -> None:
        """Refuse what the method has no form for. With `shares_groups`, the executor gets whole groups of a log."""
        if on_a_log and self.policy is None and self.behavior is not None:
            raise InputError("behavior says who gathered the log, for judging another policy. Give that policy too.")
        if self.question.timing and self.policy is not None:
            raise InputError("Another policy is judged by steps, not by the clock. Give the horizon or gamma in steps.")
        if self.question.quantiles and self.method.needs_model:
            raise InputError(f"{self.method} solves for means, not for quantiles. Leave out method to draw episodes.")
        is_off_policy = (self.policy if on_a_log else self.behavior) is not None
        if self.question.quantiles and is_off_policy:
            raise InputError(
                "Quantiles come from a policy's own returns, and these episodes are another policy's. "
                "Leave out quantiles, or evaluate the policy on its own episodes."
            )
        uses = {
            Use.LOG: on_a_log,
            Use.OTHER_POLICY: is_off_policy,
            Use.HORIZON: self.question.horizon is not None or self.question.has_time_horizon,
            Use.FEATURES: self.features is not None,
            Use.EXECUTOR: self.executor is not None and not shares_groups,
            Use.AVERAGE: self.question.average,
        }
        self.method.require([use for use, is_used in uses.items() if is_used])

    @property
    def generalises(self) -> bool:
        """Whether what is learned in one state carries over to others."""
        return self.features is not None or not self.method.needs_discrete_states

    @property
    def counts_waits(self) -> bool:
        """Whether it matters for how long an open episode has been waiting."""
        follows_up = self.method.follows_up and self.question.needs_an_end and self.policy is None
        return follows_up or self.question.timing is not None

    def streams(self, *, on_a_log: bool) -> bool:
        """Whether the episodes can be read a chunk at a time, and need not be kept."""
        if self.features is not None or (self.behavior is not None and not on_a_log):
            return False
        return self.method.streams_other_policies if on_a_log and self.policy is not None else self.method.streams

    def is_continuous(self, log: Episodes | Stream) -> bool:
        """Whether another policy is to be judged on these states without a table of them."""
        can_do_without = self.generalises or self.method.weighs_episodes
        return can_do_without and log.actions is not None and are_continuous_states(log.states, log.actions, log.steps)

    def opened(self, log: LargeLog) -> Episodes | Stream:
        """A large log streams if the request allows that, and is loaded otherwise."""
        if self.streams(on_a_log=True):
            stream = log.stream(self.executor)
            needs_regression = self.policy is not None and self.is_continuous(stream)
            if (stream.in_order or not self.method.heeds_order) and not needs_regression:
                return stream
        return log.load()

    def of_log(self, log: Episodes | Stream) -> Estimate:
        """The answer from a log. It may be a `Stream` only if the request `streams`."""
        estimate = self.estimate(self.fit_of_log(self.rewarded(log)))
        if isinstance(log, Episodes) and math.isnan(estimate.start.low):  # Only methods with intervals look at rewards.
            is_shown = len(log) >= ENOUGH_EPISODES and RewardKind.of(log).pays_one_at_most
            estimate = replace(estimate, pays_one_at_most=is_shown)
        return estimate.with_source(log).noting(*log.notes)

    def rewarded(self, log: Episodes | Stream) -> Episodes | Stream:
        """The log with the rewards that the request is about."""
        return self.ending.paid_in(log) if self.ending else log

    def estimate(self, fit: Fit) -> Estimate:
        """The fit in the user's terms. For the chance of an ending, that ending's own state has the value 1."""
        if not self.ending:
            return fit.estimate(self.method)
        found = replace(fit.within_the_possible().estimate(self.method), ending=self.ending.name)
        code = self.ending.code_among(found.state_labels)
        if code is not None and code >= 0 and fit.counts.only_ends(found.visits > 0)[code]:
            found.values[code] = found.low[code] = found.high[code] = 1
        return found

    def own_experience(self, log: Episodes | Stream) -> Experience:
        """A log's episodes as a method reads them for the policy that gathered them."""
        log, price = self.rewarded(log), partial(priced, self.question.timing)
        return price(log).settled() if isinstance(log, Episodes) else edited(log.sharded(self.executor), price)

    def fit_of_log(self, log: Episodes | Stream) -> Fit:
        """For the policy that gathered a log or, if the request has a `policy`, for that one."""
        if self.policy is not None:
            return self.fits_of_others(log, [self.policy])[0]
        if not self.generalises:
            refuse_measurements(log.states, log.steps)
        if isinstance(log, Episodes):
            return self.fit_of_kept(priced(self.question.timing, log))
        stream = edited(log.sharded(self.executor), partial(priced, self.question.timing))
        return fitted(self.method, Task(stream, self.question, is_paired=self.is_paired))

    def fit_of_model(self, world: Simulator) -> Fit:
        """For a method that needs no episodes."""
        model, policy = world.known_model(str(self.method).partition("(")[0]), as_policy(self.policy, world)
        if isinstance(policy, FunctionPolicy):
            raise InputError(
                "DP needs the policy as a table, since a function may be random or keep state. "
                "If yours does neither, pass vhat.tabulate(function, source)."
            )
        chain = Chain(model, policy if isinstance(policy, TablePolicy) else None)
        encoder = None if self.features is None else Encoder.of(self.features, model.states)
        fit = fitted(self.method, Task.of_chain(chain, self.question, encoder))
        if model.max_steps and not (self.question.horizon or self.question.average):
            return fit.noting(f"These values ignore the time limit; horizon={model.max_steps} would count it.")
        return fit

    def of_behavior(self, world: Simulator, seed: Any, budget: Budget) -> Estimate:
        """From the episodes that the behaviour gathers on a simulator."""
        if world.model and self.question.needs_an_end:
            target = as_policy(self.policy, world)
            if isinstance(target, TablePolicy):
                Chain(world.model, target).require_finite_values()
        kept = self.gathered(world, seed, budget)
        (fit,) = self.fits_of_others(kept, [self.policy], world)
        return fit.estimate(self.method).noting(*kept.log.notes)

    def gathered(self, world: Simulator, seed: Any, budget: Budget) -> Kept:
        """A simulator's episodes under the behaviour."""
        if not (self.generalises or self.method.weighs_episodes):
            refuse_continuous(world)
        acting, executor = as_policy(self.behavior, world), self.executor or self.workers
        run = world.run(acting, budget, seed, with_actions=True, executor=executor)
        return Kept(gather(run), run.model, run.known_markov)

    def fit_of_kept(self, source: Episodes | Kept) -> Fit:
        """For episodes in memory, and the policy that gathered them."""
        task = Task(self._experience(source), self.question, self._encoder(source), is_paired=self.is_paired)
        return fitted(self.method, task)

    def fits_of_others(
        self, source: Episodes | Kept | Stream, policies: Sequence[Any], world: Simulator | None = None
    ) -> list[Fit]:
        """For some other policies than the one that gathered the episodes. `world` is their simulator, if any."""
        log = source.log if isinstance(source, Kept) else source
        if are_continuous_actions(require_actions(log, world), log.steps):
            return [self._with_continuous_actions(source, policy, world) for policy in policies]
        is_continuous = source.model is None and self.is_continuous(log)
        if not (self.generalises or is_continuous):
            refuse_measurements(log.states, log.steps)
        # A simulator's episodes have propensities, if its behaviour gave any.
        behavior = None if self.behavior is None or world else as_table(self.behavior, log)
        if world and not isinstance(acting := as_policy(self.behavior, world), FunctionPolicy):
            behavior = as_table(acting or "uniform", log, world)
        targets = [as_table(policy, log, world) for policy in policies]
        experience = self._experience(source)
        if source.model is None:
            experience = with_all_actions(experience, [*targets, behavior])
        actions = replace(self.question, of="actions").actions_of(experience)
        assert actions is not None

        logged = Logged(experience, None if behavior is None else behavior.over(log.states, actions), is_continuous)
        logged.check()
        if logged.counts_propensities and self.method.leans_on_weights(logged):
            logged = allowing_for_drift(logged)
        encoder, tasks = self._encoder(source), []
        for target in targets:
            table, generalises = target.over(log.states, actions), self.generalises or is_continuous
            own = Policies(logged, self.question, table, generalises, self.is_start_only)
            own.check()
            tasks.append(Task(logged.experience, self.question, encoder, own, is_paired=self.is_paired))
        return fitted_each(self.method, tasks)

    def _with_continuous_actions(self, source: Episodes | Kept | Stream, policy: Any, world: Simulator | None) -> Fit:
        if not self.method.takes_continuous_actions:
            raise InputError(
                f"{self.method} cannot take continuous actions, since another policy would hardly ever take one that "
                "the log did. Use Fitted, which takes them as numbers, or group them into bins."
            )
        if self.question.of == "actions":
            raise InputError("Continuous actions cannot be listed, each with a value. Leave out of.")
        experience = self._experience(source)
        chosen = as_numbers(policy, in_memory_log(experience), world)
        fit = fitted(self.method, Task(experience, self.question, self._encoder(source), chosen_actions=chosen))
        return fit.noting(*unused("continuous actions get no weights", behavior=None if world else self.behavior))

    def _experience(self, source: Episodes | Kept | Stream) -> Experience:
        if not isinstance(source, Episodes | Kept):
            return source.sharded(self.executor)
        log = source.log if isinstance(source, Kept) else source.settled()
        kept = with_log(source, replace(log, first=0) if log.first else log)
        assert isinstance(kept, Episodes | Kept)
        return sharded(kept, self.executor) if self.executor else kept

    def _encoder(self, source: Experience) -> Encoder | None:
        return None if self.features is None else Encoder.of(self.features, source.states)
