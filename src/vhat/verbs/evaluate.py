"""The verb `evaluate`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from vhat.approximation.estimation import approximated
from vhat.approximation.expected import expected
from vhat.approximation.method import Approximator
from vhat.approximation.task import Task
from vhat.core.chain import Chain
from vhat.core.episodes import Episodes
from vhat.core.errors import InputError, positive
from vhat.core.estimate import Estimate
from vhat.core.experience import Question
from vhat.core.labels import Labels
from vhat.core.policy import FunctionPolicy, Policy, TablePolicy
from vhat.off_policy import estimation
from vhat.off_policy.method import Reweighting
from vhat.prediction.auto import Auto
from vhat.prediction.dp import DP
from vhat.prediction.method import Method, Predictor
from vhat.simulation.budget import Budget
from vhat.simulation.simulator import Simulator
from vhat.verbs.by_group import by_group
from vhat.verbs.precision import until_narrow
from vhat.verbs.recording import recorded
from vhat.verbs.sample import gather
from vhat.verbs.sources import (
    as_policy,
    discount,
    opened,
    own_features,
    refuse_continuous,
    refuse_for_a_log,
    with_policy,
)
from vhat.verbs.studies import Gathered

_DEFAULT = Auto()


@recorded
def evaluate(
    source: Any,
    policy: Any = None,
    *,
    method: Method = _DEFAULT,
    gamma: float | None = None,
    episodes: int | None = None,
    steps: int | None = None,
    start: Any = None,
    max_steps: int | None = None,
    horizon: int | None = None,
    of: Literal["states", "actions"] = "states",
    behavior: Any = None,
    features: Any = None,
    by: str | Sequence[str] | None = None,
    level: float = 0.95,
    precision: float | None = None,
    seed: int | None = None,
) -> Any:
    """Estimate what each state, and the policy as a whole, is worth.

    Args:
        source: a built-in problem's name, a Gymnasium id or instance, a `Model`, `Episodes`, or a log's path.
        policy: an array, a dict, a table file, a `Policy` or a function. None means the log's own policy,
            the problem's own, or else the uniform one.
        gamma: the discount; by default the built-in problem's own, or else 1.
        episodes, steps: how much to simulate; with neither, 10,000 episodes.
        start: a state, or a distribution over states, in which episodes begin. It needs a model.
        max_steps: cuts episodes without ending them. The environment's own limit holds too.
        horizon: count only this many rewards.
        of: `"actions"` estimates q in place of v.
        behavior: the policy that gathers, or gathered, the experience, when it is not the one being evaluated.
        features: `Tiles`, `Aggregate`, `Fourier`, a states × features array, a function of the state, or `"own"`
            for a built-in problem's. Values are then linear in those.
        by: a column of the log. The result is then `Estimates`, with an `Estimate` for each of its values.
        level: the confidence of the intervals.
        precision: simulate until the interval of `start` is at most this wide; `episodes` or `steps` is a cap.
        seed: the same seed gives the same result, on any number of threads.
    """
    if not isinstance(method, Predictor | Reweighting | Approximator | DP):
        raise InputError(f"method must be a prediction method such as vhat.MC() or vhat.TD(), not {method!r}.")
    budget = Budget(episodes, steps, max_steps)
    with opened(source) as world:
        question = Question(discount(gamma, world), horizon, of, level)
        job = _Job(method, question, policy, behavior, own_features(features, world))
        if isinstance(world, Episodes):
            refuse_for_a_log(episodes=episodes, steps=steps, start=start, max_steps=max_steps, precision=precision)
            return job.logged(world) if by is None else by_group(world, by, job.logged)
        if by is not None:
            raise InputError("by names a column of a log, and this source is a simulator. Leave it out.")
        states = world.states
        world, target, unrolled = with_policy(world.starting_from(start), policy, horizon)
        if unrolled:
            job = replace(job, policy=target, question=replace(question, horizon=None))
        if isinstance(method, DP):
            exact = _exactly(world, target, method, job.question, job.features)
            return _at_first_step(exact, states) if unrolled and states else exact
        simulated = partial(job.simulated, world, seed)
        if precision is None:
            return simulated(budget)
        compiled = world.model is not None and not isinstance(target, FunctionPolicy) and job.streams
        return until_narrow(simulated, positive("precision", precision), budget, 1e10 if compiled else 1e8)


@dataclass(frozen=True)
class _Job:
    """A method and what it is asked, apart from where the experience comes from."""

    method: Method
    question: Question
    policy: Any
    behavior: Any
    features: Any

    @property
    def approximates(self) -> bool:
        return self.features is not None or isinstance(self.method, Approximator)

    @property
    def streams(self) -> bool:
        """Whether a simulator's episodes need not be kept."""
        return isinstance(self.method, Predictor) and self.behavior is None and not self.approximates

    def logged(self, log: Episodes) -> Estimate:
        if isinstance(self.method, DP):
            raise InputError("DP needs a known model, and a log has none. BatchTD solves the one that it suggests.")
        if not self.approximates and (measured := log.continuous_columns()):
            raise InputError(
                f"The state column {measured[0]!r} looks continuous: nearly every value is distinct, so no state is "
                "seen often enough to average. Group it into bins, or give features such as Tiles, or use Fitted."
            )
        if self.policy is None and self.approximates:
            return approximated(self.method, Task(log, self.question, None), self.features)
        if self.policy is None and isinstance(self.method, Predictor):
            return self.method.estimate(log, self.question).noting(*log.notes)
        return self._off_policy(log, self.behavior, Budget(), None)

    def simulated(self, world: Simulator, seed: Any, budget: Budget) -> Estimate:
        question, target = self.question, as_policy(self.policy, world)
        if not self.approximates:
            refuse_continuous(world)
        if self.behavior is None and not isinstance(self.method, Reweighting):
            run = world.run(target, budget, seed, with_actions=question.of == "actions", must_end=question.needs_an_end)
            if isinstance(self.method, Predictor) and self.streams:
                return self.method.estimate(run, question).noting(
                    *run.budget.notes(run.longest_cut, not question.horizon)
                )
            return approximated(self.method, Task(gather(run), question, None), self.features)
        if world.model and question.needs_an_end and isinstance(target, TablePolicy):
            Chain(world.model, target).require_finite_values()
        return self._off_policy(world, self.policy if self.behavior is None else self.behavior, budget, seed)

    def _off_policy(self, world: Episodes | Simulator, behavior: Any, budget: Budget, seed: Any) -> Estimate:
        if not self.approximates:
            estimation.check(self.method)
        study = Gathered(world, behavior, budget, seed).study(self.policy, self.question)
        if not self.approximates:
            return estimation.estimated(self.method, study)[0]
        if study.estimates_propensities and study.log.rarely_repeats:
            raise InputError("States this many cannot show how likely each action was. Give behavior, or propensity.")
        return approximated(self.method, Task(study.log, self.question, study), self.features)


def _exactly(simulator: Simulator, policy: Policy | None, method: DP, question: Question, features: Any) -> Estimate:
    model = simulator.known_model("DP")
    if isinstance(policy, FunctionPolicy):
        raise InputError(
            "DP needs the policy as a table, since a function may be random or keep state. "
            "If yours does neither, pass vhat.tabulate(function, source)."
        )
    chain = Chain(model, policy if isinstance(policy, TablePolicy) else None)
    estimate = method.solve(chain, question) if features is None else expected(method, chain, question, features)
    if model.max_steps and not question.horizon:
        return estimate.noting(f"These values ignore the time limit; horizon={model.max_steps} would count it.")
    return estimate


def _at_first_step(estimate: Estimate, states: Labels) -> Estimate:
    """From the values of an unrolled model, those with the whole horizon left."""
    arrays = {name: getattr(estimate, name)[-len(states) :] for name in ("values", "low", "high", "visits")}
    question = replace(estimate.question, horizon=len(estimate.values) // len(states))
    return replace(estimate, state_labels=states, question=question, **arrays)
