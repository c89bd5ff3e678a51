"""The verb `trace`."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

from vhat.control.method import Control
from vhat.control.tracing import traced
from vhat.data.episodes import Episodes
from vhat.data.shards import Kept
from vhat.errors import InputError, flag
from vhat.inference.stepwise.step_size import Decay
from vhat.methods.dp import DP
from vhat.methods.stepwise import Stepwise
from vhat.methods.traced_sweeps import SweepTracer
from vhat.methods.tracing import Tracer
from vhat.results.trace import MOST_UPDATES, Trace, too_many_updates
from vhat.runtime.recording import recorded
from vhat.simulation.budget import Budget
from vhat.simulation.simulator import Simulator
from vhat.verbs import sources
from vhat.verbs.optimize import optimize
from vhat.verbs.playing import Playing
from vhat.verbs.policies import with_policy
from vhat.verbs.questions import question_of
from vhat.verbs.request import Request
from vhat.verbs.sample import gather
from vhat.verbs.sources import as_log, is_log, opened, own_features, refuse_for_a_log, unused

_EPISODES = 100
_RUNNING_MEAN = "MC's average is shown as a running mean, in which the n-th return has the step size 1/n."


@recorded
def trace(
    source: Any,
    method: Any,
    policy: Any = None,
    *,
    gamma: float | None = None,
    episodes: int | None = None,
    steps: int | None = None,
    start: Any = None,
    max_steps: int | None = None,
    horizon: int | None = None,
    of: Literal["states", "actions"] | None = None,
    behavior: Any = None,
    features: Any = None,
    control: bool = False,
    seed: int | None = None,
) -> Trace:
    """Run a method, and keep every update as it was made. The other arguments are those of `evaluate`.

    Args:
        method: one with a step size, for prediction or control, a `Custom` rule, or `DP` with `sweeps`.
        episodes, steps: how much to simulate; with neither, 100 episodes.
        of: `"actions"` traces q in place of v. A control method always learns q.
        control: with `DP`, trace value iteration, as `optimize` runs it, in place of policy evaluation.
        seed: gives the same episodes as it does in `evaluate`, or for a control method in `optimize`.
    """
    budget = Budget(_EPISODES if episodes is None and steps is None else episodes, steps, max_steps)
    if budget.total > MOST_UPDATES:
        raise too_many_updates()
    if flag("control", control) or isinstance(method, Control):
        _check_control(method, of, policy=policy, behavior=behavior, features=features)
        drawn = episodes if is_log(source) or isinstance(method, DP) else budget.episodes
        sampling = {"episodes": drawn, "steps": steps, "start": start, "max_steps": max_steps, "seed": seed}
        return traced(method, partial(optimize, source, gamma=gamma, horizon=horizon, **sampling))
    if not isinstance(method, Stepwise | DP):
        raise InputError(
            f"{method} makes no updates to trace. Give a method with a step size, such as vhat.TD(), or DP(sweeps=10)."
        )
    if isinstance(horizon, str):
        raise InputError(f"A trace counts its horizon in steps. Give a number, not {horizon!r}.")

    if is_log(source):
        refuse_for_a_log(episodes=episodes, steps=steps, start=start, max_steps=max_steps)
        log = as_log(source)
        log = log if isinstance(log, Episodes) else log.load()
        question = question_of(log, gamma, horizon, None, of or "states", 0.95)
        request = Request(method, question, policy, behavior, own_features(features, None))
        request.check(on_a_log=True)
        tracer = _tracer(method)
        found = tracer.trace(replace(request, method=tracer).of_log(log))
        return _as_asked(found, method).noting(*unused("nothing is drawn from a log", seed=seed))

    with opened(source) as world:
        assert isinstance(world, Simulator)
        question = question_of(None, sources.discount(gamma, world), horizon, None, of or "states", 0.95)
        features = own_features(features, world.model)
        world, target, unrolled = with_policy(world.starting_from(start), policy, question.horizon)
        if unrolled:
            raise InputError("A trace needs a policy that goes by the state alone, and this one counts the steps left.")
        request = Request(method, question, target or policy, behavior, features)
        request.check(on_a_log=False)
        if isinstance(method, DP):
            sweeper = SweepTracer(method)
            found = sweeper.trace(replace(request, method=sweeper).fit_of_model(world).estimate(method))
            sampling = {"episodes": episodes, "steps": steps, "max_steps": max_steps, "seed": seed}
            return found.noting(*unused("the method draws no episodes", **sampling))
        return _as_asked(_played(request, _tracer(method), world, seed, budget), method)


def _check_control(method: Any, of: str | None, **others: Any) -> None:
    if not isinstance(method, Control | DP):
        raise InputError(f"{method} only predicts. Leave out control, or give a method such as vhat.QLearning().")
    given = [name for name, value in others.items() if value is not None]
    if of not in (None, "actions"):
        given.append("of")
    if given:
        raise InputError(
            f"A trace of {method} finds its own policy, in a table of action values. Leave out {given[0]}."
        )


def _tracer(method: Any) -> Tracer:
    return Tracer(replace(method, alpha=Decay()) if method.is_batch else method)


def _as_asked(found: Trace, method: Any) -> Trace:
    if not method.is_batch:
        return found
    return replace(found, method=method, estimate=replace(found.estimate, method=str(method))).noting(_RUNNING_MEAN)


def _played(request: Request, tracer: Tracer, world: Simulator, seed: int | None, budget: Budget) -> Trace:
    request = replace(request, method=tracer)
    if request.behavior is not None:
        return tracer.trace(request.of_behavior(world, seed, budget))
    run = Playing(request, world, seed, budget).run
    log = gather(run)
    estimate = request.fit_of_kept(Kept(log, run.model, run.known_markov)).estimate(tracer)
    return tracer.trace(estimate.noting(*log.notes))
