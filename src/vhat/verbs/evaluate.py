"""The verb `evaluate`."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from vhat.approximation.method import Approximator
from vhat.data.chain import Chain
from vhat.data.labels import Labels
from vhat.data.large_log import in_memory
from vhat.data.policy import FunctionPolicy, Policy, TablePolicy
from vhat.data.question import Question
from vhat.errors import InputError, positive
from vhat.inference.linear.expected import expected
from vhat.methods.auto import Auto
from vhat.methods.dp import DP
from vhat.methods.method import Method, Predictor
from vhat.off_policy.method import Reweighting
from vhat.results.estimate import Estimate
from vhat.runtime.executors import check_executor
from vhat.runtime.recording import recorded
from vhat.simulation.budget import Budget
from vhat.simulation.simulator import Simulator
from vhat.verbs.by_group import by_group
from vhat.verbs.job import Job
from vhat.verbs.policies import with_policy
from vhat.verbs.precision import until_narrow
from vhat.verbs.sources import (
    as_log,
    discount,
    is_log,
    opened,
    own_features,
    refuse_for_a_log,
)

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
    executor: Executor | None = None,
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
        executor: sums up shards of the episodes for `Auto`, `BatchTD` or `MC`, for example on other machines.
    """
    if not isinstance(method, Predictor | Reweighting | Approximator | DP):
        raise InputError(f"method must be a prediction method such as vhat.MC() or vhat.TD(), not {method!r}.")
    check_executor(executor)
    budget = Budget(episodes, steps, max_steps)
    if is_log(source):
        refuse_for_a_log(episodes=episodes, steps=steps, start=start, max_steps=max_steps, precision=precision)
        question = Question(1.0 if gamma is None else gamma, horizon, of, level)
        job = Job(method, question, policy, behavior, own_features(features, None), executor)
        return job.logged(as_log(source)) if by is None else by_group(in_memory(as_log(source)), by, job.logged)
    with opened(source) as world:
        assert isinstance(world, Simulator)
        question = Question(discount(gamma, world), horizon, of, level)
        job = Job(method, question, policy, behavior, own_features(features, world.model), executor)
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
