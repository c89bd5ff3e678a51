"""Which layer answers a question, and from what experience."""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

from vhat.approximation.estimation import approximated
from vhat.approximation.method import Approximator
from vhat.approximation.task import Task
from vhat.data.chain import Chain
from vhat.data.episodes import Episodes, rarely_repeats
from vhat.data.large_log import LargeLog, in_memory
from vhat.data.policy import TablePolicy
from vhat.data.question import Question
from vhat.data.shards import sharded
from vhat.errors import InputError
from vhat.methods.dp import DP
from vhat.methods.method import Method, Predictor
from vhat.off_policy import estimation
from vhat.off_policy.method import Reweighting
from vhat.results.estimate import Estimate
from vhat.runtime.forks import is_stranded
from vhat.simulation.budget import Budget
from vhat.simulation.compiled import CompiledRun
from vhat.simulation.live import LiveRun
from vhat.simulation.simulator import Simulator
from vhat.verbs.gathered import Gathered
from vhat.verbs.policies import as_policy
from vhat.verbs.sample import gather
from vhat.verbs.sources import refuse_continuous, refuse_measurements

_FORKS = ('Polars cannot read in forked workers, so threads did the work. Start workers with get_context("spawn").',)


@dataclass(frozen=True)
class Job:
    """A method and what it is asked, apart from where the experience comes from."""

    method: Method
    question: Question
    policy: Any
    behavior: Any
    features: Any
    executor: Executor | None

    def __post_init__(self) -> None:
        if not (isinstance(self.method, Predictor) and self.streams) or self.method.stepwise:
            self._refuse_executor()

    def _refuse_executor(self) -> None:
        if self.executor is not None:
            raise InputError(
                "An executor takes Auto, BatchTD, or MC with no step size, on the policy's own episodes and with no "
                "features: only their sums merge. Leave it out."
            )

    @property
    def approximates(self) -> bool:
        return self.features is not None or isinstance(self.method, Approximator)

    @property
    def streams(self) -> bool:
        """Whether a simulator's episodes need not be kept."""
        return isinstance(self.method, Predictor) and self.behavior is None and not self.approximates

    def logged(self, given: Episodes | LargeLog) -> Estimate:
        method = self.method
        if isinstance(method, DP):
            raise InputError("DP needs a known model, and a log has none. BatchTD solves the one that it suggests.")
        is_plain = self.policy is None and not self.approximates
        if isinstance(given, LargeLog) and isinstance(method, Predictor) and is_plain:
            are_forks = self.executor is not None and self.executor.submit(is_stranded).result()
            stream = given.stream(executor := None if are_forks else self.executor)
            if stream.in_order or not method.heeds_order:
                refuse_measurements(stream.states, stream.steps)
                return method.estimate(stream.sharded(executor), self.question).noting(
                    *stream.notes, *_FORKS * are_forks
                )
        log: Episodes = in_memory(given).settled()
        if not self.approximates:
            refuse_measurements(log.states, log.steps)
        if isinstance(method, Predictor) and is_plain:
            experience = sharded(log, self.executor) if self.executor else log
            return method.estimate(experience, self.question).noting(*log.notes)
        self._refuse_executor()
        if self.policy is None and self.approximates:
            return approximated(method, Task(log, self.question, None), self.features)
        return self._off_policy(log, self.behavior, Budget(), None)

    def simulated(self, world: Simulator, seed: Any, budget: Budget) -> Estimate:
        question, target = self.question, as_policy(self.policy, world)
        if not self.approximates:
            refuse_continuous(world)
        if self.behavior is None and not isinstance(self.method, Reweighting):
            settings = {"with_actions": question.of == "actions", "must_end": question.needs_an_end}
            run = world.run(target, budget, seed, executor=self.executor, **settings)
            if not (isinstance(self.method, Predictor) and self.streams):
                return approximated(self.method, Task(gather(run), question, None), self.features)
            estimate = self._on_policy(self.method, run)
            return estimate.noting(*run.budget.notes(estimate.longest_cut, not question.horizon))
        if world.model and question.needs_an_end and isinstance(target, TablePolicy):
            Chain(world.model, target).require_finite_values()
        return self._off_policy(world, self.policy if self.behavior is None else self.behavior, budget, seed)

    def _on_policy(self, method: Predictor, run: CompiledRun | LiveRun) -> Estimate:
        if isinstance(run, CompiledRun):
            return method.estimate(run.sharded(self.executor) if self.executor else run, self.question)
        self.question.actions_of(run)
        seen = run if method.stepwise else run.seen_only()  # A batch method keeps many sums for each state.
        estimate = method.estimate(seen, self.question)
        return estimate if seen is run else estimate.among(run.states)

    def _off_policy(self, world: Episodes | Simulator, behavior: Any, budget: Budget, seed: Any) -> Estimate:
        if not self.approximates:
            estimation.check(self.method)
        study = Gathered(world, behavior, budget, seed).study(self.policy, self.question)
        if not self.approximates:
            return estimation.estimated(self.method, study)[0]
        if study.estimates_propensities and rarely_repeats(study.log.states, study.log.steps):
            raise InputError("States this many cannot show how likely each action was. Give behavior, or propensity.")
        return approximated(self.method, Task(study.log, self.question, study), self.features)
