"""What the user asked for, made into a `Task` for each kind of source."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from vhat.data.chain import Chain
from vhat.data.episodes import Episodes, rarely_repeats
from vhat.data.experience import Experience
from vhat.data.large_log import Stream
from vhat.data.policy import FunctionPolicy, TablePolicy
from vhat.data.question import Question
from vhat.data.shards import Kept, edited, sharded
from vhat.data.timing import priced
from vhat.errors import InputError
from vhat.features.encoder import Encoder
from vhat.inference.fit import Fit
from vhat.inference.off_policy.policies import Policies
from vhat.inference.task import Task
from vhat.methods.method import Predictor, Use
from vhat.methods.pipeline import fitted
from vhat.results.estimate import Estimate
from vhat.simulation.budget import Budget
from vhat.simulation.compiled import CompiledRun
from vhat.simulation.simulator import Simulator
from vhat.verbs.other_policy import as_table, with_all_actions
from vhat.verbs.policies import as_policy
from vhat.verbs.sample import gather
from vhat.verbs.sources import refuse_continuous, refuse_measurements


@dataclass(frozen=True)
class Request:
    """A method and what it is asked, apart from where the experience comes from."""

    method: Predictor
    question: Question
    policy: Any = None
    behavior: Any = None
    features: Any = None
    executor: Executor | None = None
    is_paired: bool = False

    def check(self, *, on_a_log: bool, shares_groups: bool = False) -> None:
        """Refuse what the method has no form for. With `shares_groups`, the executor gets whole groups of a log."""
        if on_a_log and self.policy is None and self.behavior is not None:
            raise InputError("behavior says who gathered the log, for judging another policy. Give that policy too.")
        if self.question.timing and self.policy is not None:
            raise InputError("Another policy is judged by steps, not by the clock. Give the horizon or gamma in steps.")
        uses = {
            Use.LOG: on_a_log,
            Use.OTHER_POLICY: (self.policy if on_a_log else self.behavior) is not None,
            Use.HORIZON: self.question.horizon is not None or self.question.has_time_horizon,
            Use.FEATURES: self.features is not None,
            Use.EXECUTOR: self.executor is not None and not shares_groups,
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
        is_own_policy = (self.policy if on_a_log else self.behavior) is None
        return self.method.streams and self.features is None and is_own_policy

    def of_log(self, log: Episodes | Stream) -> Estimate:
        """A `Stream` will do only if the request `streams`."""
        return self.fit_of_log(log).estimate(self.method).noting(*log.notes)

    def fit_of_log(self, log: Episodes | Stream) -> Fit:
        if not self.generalises:
            refuse_measurements(log.states, log.steps)
        if not isinstance(log, Episodes):
            stream = edited(log.sharded(self.executor), partial(priced, self.question.timing))
            return fitted(self.method, Task(stream, self.question))
        log = priced(self.question.timing, log)
        if self.policy is None:
            return self.fit_of_kept(log.settled())
        behavior = None if self.behavior is None else as_table(self.behavior, log)
        return self.fit_of_kept(log.settled(), as_table(self.policy, log), behavior)

    def of_model(self, world: Simulator) -> Estimate:
        """For a method that needs no episodes."""
        model, policy = world.known_model(str(self.method).partition("(")[0]), as_policy(self.policy, world)
        if isinstance(policy, FunctionPolicy):
            raise InputError(
                "DP needs the policy as a table, since a function may be random or keep state. "
                "If yours does neither, pass vhat.tabulate(function, source)."
            )
        chain = Chain(model, policy if isinstance(policy, TablePolicy) else None)
        encoder = None if self.features is None else Encoder.of(self.features, model.states)
        estimate = fitted(self.method, Task.of_chain(chain, self.question, encoder)).estimate(self.method)
        if model.max_steps and not self.question.horizon:
            return estimate.noting(f"These values ignore the time limit; horizon={model.max_steps} would count it.")
        return estimate

    def of_simulator(self, world: Simulator, seed: Any, budget: Budget) -> Estimate:
        question, target = self.question, as_policy(self.policy, world)
        if not self.generalises:
            refuse_continuous(world)
        if self.behavior is not None:
            if world.model and question.needs_an_end and isinstance(target, TablePolicy):
                Chain(world.model, target).require_finite_values()
            kept, behavior = self.gathered(world, seed, budget)
            fit = self.fit_of_kept(kept, as_table(self.policy, kept.log, world), behavior)
            return fit.estimate(self.method).noting(*kept.log.notes)

        settings = {"with_actions": question.of == "actions", "must_end": question.needs_an_end}
        run = world.run(target, budget, seed, executor=self.executor, **settings)
        question.actions_of(run)
        if not self.streams(on_a_log=False):
            estimate = self.fit_of_kept(Kept(gather(run), run.model, run.known_markov)).estimate(self.method)
        elif isinstance(run, CompiledRun):
            experience = run.sharded(self.executor) if self.executor else run
            estimate = fitted(self.method, Task(experience, question)).estimate(self.method)
        else:
            seen = run.seen_only() if self.method.is_batch else run  # A batch method keeps many sums for each state.
            estimate = fitted(self.method, Task(seen, question)).estimate(self.method)
            estimate = estimate if seen is run else estimate.among(run.states)
        return estimate.noting(*run.budget.notes(estimate.longest_cut, not question.horizon))

    def gathered(self, world: Simulator, seed: Any, budget: Budget) -> tuple[Kept, TablePolicy | None]:
        """A simulator's episodes under the behaviour, and that policy's table unless it hides its chances."""
        acting = as_policy(self.behavior, world)
        run = world.run(acting, budget, seed, with_actions=True, executor=self.executor)
        kept = Kept(gather(run), run.model, run.known_markov)
        hides_its_chances = isinstance(acting, FunctionPolicy) and not acting.probabilities
        return kept, None if hides_its_chances else as_table(self.behavior, kept.log, world)

    def fit_of_kept(
        self, source: Episodes | Kept, target: TablePolicy | None = None, behavior: TablePolicy | None = None
    ) -> Fit:
        """For episodes in memory. With no target, the policy is the one that gathered them."""
        log = source.log if isinstance(source, Kept) else source
        log = replace(log, first=0) if log.first else log
        if target is not None and source.model is None:
            log = with_all_actions(log, [target, behavior])
        source = Kept(log, source.model, source.known_markov) if isinstance(source, Kept) else log
        experience: Experience = sharded(source, self.executor) if self.executor else source
        encoder = None if self.features is None else Encoder.of(self.features, log.states)
        policies = None if target is None else self._policies(log, experience, target, behavior)
        return fitted(self.method, Task(experience, self.question, encoder, policies, is_paired=self.is_paired))

    def _policies(
        self, log: Episodes, experience: Experience, target: TablePolicy, behavior: TablePolicy | None
    ) -> Policies:
        actions = replace(self.question, of="actions").actions_of(log)
        assert actions is not None
        chances = None if behavior is None else behavior.over(log.states, actions)
        policies = Policies(log, experience, self.question, target.over(log.states, actions), chances, self.generalises)
        if self.generalises and policies.estimates_propensities and rarely_repeats(log.states, log.steps):
            raise InputError("States this many cannot show how likely each action was. Give behavior, or propensity.")
        policies.check()
        return policies
