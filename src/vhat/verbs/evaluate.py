"""The verb `evaluate`."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any, Literal, TypedDict, Unpack, overload

from vhat.data.episodes import Episodes
from vhat.data.labels import Labels
from vhat.data.large_log import LargeLog
from vhat.data.policy import FunctionPolicy
from vhat.errors import InputError, choice, flag, positive
from vhat.methods.auto import Auto
from vhat.methods.method import Predictor, require_predictor
from vhat.results.endings import Endings
from vhat.results.estimate import Estimate
from vhat.results.estimates import Estimates
from vhat.runtime.executors import check_executor, spread_out
from vhat.runtime.forks import is_stranded
from vhat.runtime.recording import recorded
from vhat.simulation.budget import Budget
from vhat.simulation.simulator import Simulator
from vhat.verbs import sources
from vhat.verbs.by_group import by_group
from vhat.verbs.endings import as_any_log, endings_in_log, endings_in_model, endings_in_play
from vhat.verbs.playing import of_simulator
from vhat.verbs.policies import with_policy
from vhat.verbs.precision import until_narrow
from vhat.verbs.questions import question_of, with_quantiles
from vhat.verbs.request import Request
from vhat.verbs.rollouts import are_snapshots, from_snapshots
from vhat.verbs.sources import as_log, is_log, opened, own_features, refuse_for_a_log, unused
from vhat.verbs.stepping_apart import stepping_workers

_DEFAULT = Auto()
_FORKS = 'Polars cannot read in forked workers, so threads did the work. Start workers with get_context("spawn").'


class _Settings(TypedDict, total=False):
    """The arguments of `evaluate` that do not affect the type of its result."""

    method: Predictor
    gamma: float | None
    episodes: int | None
    steps: int | None
    start: Any
    max_steps: int | None
    horizon: int | str | None
    discount: str | None
    average: bool
    quantiles: Sequence[float] | float | None
    behavior: Any
    features: Any
    level: float
    precision: float | None
    seed: int | None
    executor: Executor | None
    workers: int | None


@overload
def evaluate(
    source: Any,
    policy: Any = None,
    *,
    of: Literal["states", "actions"] = "states",
    by: None = None,
    **settings: Unpack[_Settings],
) -> Estimate: ...


@overload
def evaluate(
    source: Any,
    policy: Any = None,
    *,
    of: Literal["states", "actions"] = "states",
    by: str | Sequence[str],
    **settings: Unpack[_Settings],
) -> Estimates: ...


@overload
def evaluate(
    source: Any,
    policy: Any = None,
    *,
    of: Literal["endings"],
    by: str | Sequence[str] | None = None,
    **settings: Unpack[_Settings],
) -> Endings: ...


@recorded
def evaluate(
    source: Any,
    policy: Any = None,
    *,
    method: Predictor = _DEFAULT,
    gamma: float | None = None,
    episodes: int | None = None,
    steps: int | None = None,
    start: Any = None,
    max_steps: int | None = None,
    horizon: int | str | None = None,
    discount: str | None = None,
    average: bool = False,
    quantiles: Sequence[float] | float | None = None,
    of: Literal["states", "actions", "endings"] = "states",
    behavior: Any = None,
    features: Any = None,
    by: str | Sequence[str] | None = None,
    level: float = 0.95,
    precision: float | None = None,
    seed: int | None = None,
    executor: Executor | None = None,
    workers: int | None = None,
) -> Estimate | Estimates:
    """Estimate what each state, and the policy as a whole, is worth.

    Args:
        source: a built-in problem's name, a Gymnasium id or instance, a `Model`, `Episodes`, or a log's path.
        policy: an array, a dict, a table file, a `Policy` or a function. None means the log's own policy,
            the problem's own, or else the uniform one.
        gamma: the discount; by default the built-in problem's own, or else 1.
        episodes, steps: how much to simulate; with neither, 10,000 episodes.
        start: a state, or a distribution over states, in which episodes begin. It needs a model.
            A list of `snapshot`s rolls out copies of a live environment, and gives `Estimate.starts`.
        max_steps: cuts episodes without ending them. The environment's own limit holds too.
        horizon: count only this many rewards or, on a log with a clock, those within a time such as `"12 months"`.
        discount: a rate such as `"10%/year"`, in place of `gamma`. A reward t years after the visit counts 1.1⁻ᵗ.
        average: for a task that never ends: `start` is the reward per step, and the values are differential.
        quantiles: such as `[0.5, 0.9]`. They become the table's columns `p50` and `p90`, and `Estimate.quantiles`.
        of: `"actions"` estimates q in place of v. `"endings"` gives `Estimates`, with one for each terminal state:
            the chance of ending there, within the horizon.
        behavior: the policy that gathers, or gathered, the experience, when it is not the one being evaluated.
        features: `Tiles`, `Aggregate`, `Fourier`, a states × features array, a function of the state, or `"own"`
            for a built-in problem's. Values are then linear in those.
        by: a column of the log. The result is then `Estimates`, with an `Estimate` for each of its values.
        level: the confidence of the intervals.
        precision: simulate until the interval of `start` is at most this wide; `episodes` or `steps` is a cap.
        seed: the same seed gives the same result, on any number of threads.
        executor: sums up shards of the episodes for a batch method, or takes the groups of `by`, perhaps on other
            machines.
        workers: how many local processes step an environment that has to be stepped from Python.
    """
    require_predictor(method)
    check_executor(executor)
    flag("average", average)
    choice("of", of, ("states", "actions", "endings"))
    budget = Budget(episodes, steps, max_steps)
    if is_log(source):
        refuse_for_a_log(episodes=episodes, steps=steps, start=start, max_steps=max_steps, precision=precision)
        log = as_any_log(source) if of == "endings" else as_log(source, with_waits=True)
        question = with_quantiles(question_of(log, gamma, horizon, discount, of, level, average), quantiles)
        request = Request(method, question, policy, behavior, own_features(features, None), executor)
        request.check(on_a_log=True, shares_groups=by is not None)
        log = log if request.counts_waits else log.by_steps()
        return _of_log(request, log, by).noting(*unused("nothing is drawn from a log", seed=seed, workers=workers))

    with opened(source) as world, stepping_workers(workers, executor) as pool:
        assert isinstance(world, Simulator)
        if by is not None:
            raise InputError("by names a column of a log, and this source is a simulator. Leave it out.")
        own_gamma = gamma if discount is not None or average or of == "endings" else sources.discount(gamma, world)
        states, question = world.states, question_of(None, own_gamma, horizon, discount, of, level, average)
        question, horizon = with_quantiles(question, quantiles), question.horizon
        features = own_features(features, world.model)
        if are_snapshots(start):
            if question.quantiles or question.is_chance:
                raise InputError("Rollouts from snapshots give only mean returns. Leave out quantiles and of.")
            if average:
                raise InputError("Rollouts from snapshots give returns, not a reward per step. Leave out one of them.")
            if precision is not None:
                raise InputError("precision needs one start, and snapshots are several. Give a number of episodes.")
            request = Request(method, question, policy, behavior, features, executor, pool)
            request.check(on_a_log=False)
            return from_snapshots(request, world, start, budget, seed)
        world, target, unrolled = with_policy(world.starting_from(start), policy, horizon)
        if unrolled and question.is_chance:
            raise InputError("Endings need a policy that goes by the state alone, and this one counts the steps left.")
        question = replace(question, horizon=None) if unrolled else question
        request = Request(method, question, target or policy, behavior, features, executor, pool)
        request.check(on_a_log=False)
        if method.needs_model:
            exact = _exact(request, world, states if unrolled else None)
            sampling = {"episodes": episodes, "steps": steps, "max_steps": max_steps, "precision": precision}
            return exact.noting(*unused("the method draws no episodes", **sampling, seed=seed, workers=workers))
        if question.is_chance:
            if precision is not None:
                raise InputError("precision needs one value, and endings are several. Give a number of episodes.")
            return endings_in_play(request, world, seed, budget)
        simulated = partial(of_simulator, request, world, seed)
        if precision is None:
            return simulated(budget)
        is_quick = (
            world.model is not None and not isinstance(target, FunctionPolicy) and request.streams(on_a_log=False)
        )
        return until_narrow(simulated, positive("precision", precision), budget, 1e10 if is_quick else 1e8)


def _of_log(request: Request, log: Episodes | LargeLog, by: str | Sequence[str] | None) -> Estimate | Estimates:
    if isinstance(log, LargeLog) and request.executor is not None and _has_forked_workers(request.executor):
        return _of_log(replace(request, executor=None), log, by).noting(_FORKS)
    if request.question.is_chance:
        return endings_in_log(request, log, by)
    if by is not None:
        return by_group(request, log, by)
    return request.of_log(log if isinstance(log, Episodes) else request.opened(log))


def _exact(request: Request, world: Simulator, unrolled: Labels | None) -> Estimate | Estimates:
    """From a model. If it was unrolled for a policy that goes by the time left, `unrolled` has its own states."""
    if not request.question.is_chance:
        exact = request.fit_of_model(world).estimate(request.method)
        return _at_first_step(exact, unrolled) if unrolled else exact
    return endings_in_model(request, world)


def _has_forked_workers(executor: Executor) -> bool:
    (found,) = spread_out([is_stranded], executor, "Starting")
    return found


def _at_first_step(estimate: Estimate, states: Labels) -> Estimate:
    """From the values of an unrolled model, those with the whole horizon left."""
    arrays = {name: getattr(estimate, name)[-len(states) :] for name in ("values", "low", "high", "visits")}
    question = replace(estimate.question, horizon=len(estimate.values) // len(states))
    return replace(estimate, state_labels=states, question=question, **arrays)
