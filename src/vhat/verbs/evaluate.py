"""The verb `evaluate`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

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
from vhat.verbs.sources import as_policy, discount, opened, refuse_for_a_log, with_policy
from vhat.verbs.studies import Gathered

_DEFAULT = Auto()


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
        by: a column of the log. The result is then `Estimates`, with an `Estimate` for each of its values.
        level: the confidence of the intervals.
        precision: simulate until the interval of `start` is at most this wide; `episodes` or `steps` is a cap.
        seed: the same seed gives the same result, on any number of threads.
    """
    if not isinstance(method, Predictor | Reweighting | DP):
        raise InputError(f"method must be a prediction method such as vhat.MC() or vhat.TD(), not {method!r}.")
    budget = Budget(episodes, steps, max_steps)
    with opened(source) as world:
        question = Question(discount(gamma, world), horizon, of, level)
        if isinstance(world, Episodes):
            refuse_for_a_log(episodes=episodes, steps=steps, start=start, max_steps=max_steps, precision=precision)
            _refuse_continuous(world)
            logged = partial(_logged, policy=policy, behavior=behavior, method=method, question=question)
            return logged(world) if by is None else by_group(world, by, logged)
        if by is not None:
            raise InputError("by names a column of a log, and this source is a simulator. Leave it out.")
        states = world.states
        world, target, unrolled = with_policy(world.starting_from(start), policy, horizon)
        if unrolled:
            policy, question = target, replace(question, horizon=None)
        if isinstance(method, DP):
            exact = _exactly(world, target, method, question)
            return _at_first_step(exact, states) if unrolled and states else exact
        simulated = partial(_simulated, world, policy, behavior, method, question, seed)
        if precision is None:
            return simulated(budget)
        compiled = world.model is not None and not callable(policy) and behavior is None
        return until_narrow(simulated, positive("precision", precision), budget, 1e10 if compiled else 1e8)


def _logged(log: Episodes, policy: Any, behavior: Any, method: Method, question: Question) -> Estimate:
    if isinstance(method, DP):
        raise InputError("DP needs a known model, and a log has none. BatchTD solves the one that it suggests.")
    if isinstance(method, Predictor) and policy is None:
        return method.estimate(log, question).noting(*log.notes)
    estimation.check(method)
    return estimation.estimated(method, Gathered(log, behavior, Budget(), None).study(policy, question))[0]


def _simulated(
    world: Simulator, policy: Any, behavior: Any, method: Method, question: Question, seed: Any, budget: Budget
) -> Estimate:
    if isinstance(method, Predictor) and behavior is None:
        with_actions = question.of == "actions"
        run = world.run(
            as_policy(policy, world), budget, seed, with_actions=with_actions, must_end=question.needs_an_end
        )
        return method.estimate(run, question).noting(*run.budget.notes(run.longest_cut, not question.horizon))
    estimation.check(method)
    if world.model and question.needs_an_end and isinstance(target := as_policy(policy, world), TablePolicy):
        Chain(world.model, target).require_finite_values()
    data = Gathered(world, policy if behavior is None else behavior, budget, seed)
    return estimation.estimated(method, data.study(policy, question))[0]


def _exactly(simulator: Simulator, policy: Policy | None, method: DP, question: Question) -> Estimate:
    model = simulator.known_model("DP")
    if isinstance(policy, FunctionPolicy):
        raise InputError(
            "DP needs the policy as a table, since a function may be random or keep state. "
            "If yours does neither, pass vhat.tabulate(function, source)."
        )
    estimate = method.solve(Chain(model, policy if isinstance(policy, TablePolicy) else None), question)
    if model.max_steps and not question.horizon:
        return estimate.noting(f"These values ignore the time limit; horizon={model.max_steps} would count it.")
    return estimate


def _at_first_step(estimate: Estimate, states: Labels) -> Estimate:
    """From the values of an unrolled model, those with the whole horizon left."""
    arrays = {name: getattr(estimate, name)[-len(states) :] for name in ("values", "low", "high", "visits")}
    question = replace(estimate.question, horizon=len(estimate.values) // len(states))
    return replace(estimate, state_labels=states, question=question, **arrays)


def _refuse_continuous(log: Episodes) -> None:
    if measured := log.continuous_columns():
        raise InputError(
            f"The state column {measured[0]!r} looks continuous: nearly every value is distinct, so no state is "
            "seen often enough to average. Round it or group it into bins."
        )
