"""The verb `evaluate`."""

from collections.abc import Sequence
from typing import Any, Literal

from vhat.core.chain import Chain
from vhat.core.episodes import Episodes
from vhat.core.errors import InputError, positive
from vhat.core.estimate import Estimate
from vhat.core.experience import Question
from vhat.core.policy import FunctionPolicy, Policy, TablePolicy
from vhat.prediction.auto import Auto
from vhat.prediction.dp import DP
from vhat.prediction.method import Method, Predictor
from vhat.simulation.budget import Budget
from vhat.simulation.simulator import Simulator
from vhat.verbs.by_group import by_group
from vhat.verbs.precision import until_narrow
from vhat.verbs.sources import as_policy, opened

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
        by: a column of the log. The result is then `Estimates`, with an `Estimate` for each of its values.
        level: the confidence of the intervals.
        precision: simulate until the interval of `start` is at most this wide; `episodes` or `steps` is a cap.
        seed: the same seed gives the same result, on any number of threads.
    """
    if not isinstance(method, Predictor | DP):
        raise InputError(f"method must be a prediction method such as vhat.MC() or vhat.TD(), not {method!r}.")
    with opened(source) as world:
        own_gamma = world.model.gamma if world.model else 1.0
        question = Question(own_gamma if gamma is None else gamma, horizon, of, level)
        if isinstance(world, Episodes):
            _refuse_for_a_log(
                policy=policy, episodes=episodes, steps=steps, start=start, max_steps=max_steps, precision=precision
            )
            if isinstance(method, DP):
                raise InputError("DP needs a known model, and a log has none. BatchTD solves the one that it suggests.")
            _refuse_continuous(world)

            def logged(log: Episodes) -> Estimate:
                return method.estimate(log, question).noting(*log.notes)

            return logged(world.settled()) if by is None else by_group(world, by, logged)
        if by is not None:
            raise InputError("by names a column of a log, and this source is a simulator. Leave it out.")
        world, target, budget = (
            world.starting_from(start),
            as_policy(policy, world),
            Budget(episodes, steps, max_steps),
        )
        if isinstance(method, DP):
            return _exactly(world, target, method, question)

        def simulated(budget: Budget) -> Estimate:
            run = world.run(target, budget, seed, with_actions=of == "actions", must_end=question.needs_an_end)
            return method.estimate(run, question).noting(*run.budget.notes(run.longest_cut, not horizon))

        if precision is None:
            return simulated(budget)
        most_steps = 1e8 if world.model is None or isinstance(target, FunctionPolicy) else 1e10
        return until_narrow(simulated, positive("precision", precision), budget, most_steps)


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


def _refuse_for_a_log(**arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise InputError(
                f"{name} applies to a simulator, and this source is a log. Leave it out, or slice the log."
            )


def _refuse_continuous(log: Episodes) -> None:
    if measured := log.continuous_columns():
        raise InputError(
            f"The state column {measured[0]!r} looks continuous: nearly every value is distinct, so no state is "
            "seen often enough to average. Round it or group it into bins."
        )
