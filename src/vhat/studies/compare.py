"""The verb `compare`."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any, Literal

import numpy as np

from vhat.control.method import Control
from vhat.data.chain import Chain
from vhat.data.episodes import Episodes
from vhat.data.policy import TablePolicy
from vhat.data.question import Question
from vhat.errors import InputError, choice, count
from vhat.methods.dp import DP
from vhat.methods.method import Method
from vhat.results.comparison import Comparison, Record
from vhat.results.estimate import Estimate
from vhat.runtime.executors import check_executor, spread_out
from vhat.runtime.recording import recorded
from vhat.simulation.budget import Budget
from vhat.simulation.simulator import Simulator, seeds
from vhat.studies.control import by_action_values, by_returns
from vhat.studies.reference import Reference
from vhat.studies.runs import Runs, as_source, threads_for
from vhat.verbs.evaluate import evaluate
from vhat.verbs.policies import as_policy
from vhat.verbs.sample import gather
from vhat.verbs.sources import discount, opened, own_features, refuse_continuous, refuse_for_a_log

_MOST_MARKS = 100
_FRESH_EPISODES = 2000


@recorded
def compare(
    source: Any,
    methods: Sequence[Any] | Mapping[str, Any],
    *,
    policy: Any = None,
    gamma: float | None = None,
    episodes: int | None = None,
    steps: int | None = None,
    runs: int = 100,
    start: Any = None,
    max_steps: int | None = None,
    behavior: Any = None,
    features: Any = None,
    at: Sequence[int] | None = None,
    of: Literal["start", "actions"] | None = None,
    seed: int | None = None,
    executor: Executor | None = None,
) -> Comparison:
    """Run methods side by side, many times, and measure their errors.

    Args:
        methods: all for prediction or all for control; a dict gives them names. Values that you already have
            may stand among prediction methods, as an array, a dict, a function of the state or an `Estimate`.
        episodes, steps: the size of a run; by default 100 episodes, or a third of a log.
        at: the numbers of episodes at which the curves are measured.
        of: what control methods are scored by. `"actions"` ranks them by the error in q, against a model's q*.
            By default they are ranked by their returns, and the error is in the value of the `"start"`.
        executor: takes blocks of runs, for example to other machines. The result does not depend on it.

    The other arguments are those of `evaluate`.
    """
    named, runs, own_seed = named_methods(methods), count("runs", runs, most=10**6), seeds(seed)[0]
    budget = Budget(episodes, steps, max_steps)
    check_executor(executor)
    with opened(source) as world:
        question = Question(discount(gamma, world))
        if isinstance(world, Episodes):
            refuse_for_a_log(policy=policy, behavior=behavior, steps=steps, start=start, max_steps=max_steps)
        else:
            world, budget = world.starting_from(start), budget if budget.total else Budget(100, None, max_steps)
        features = own_features(features, world.model)
        tabular = (getattr(each, "needs_discrete_states", isinstance(each, Method)) for each in named.values())
        if isinstance(world, Simulator) and features is None and any(tabular):
            refuse_continuous(world)
        are_control = [isinstance(method, Control) for method in named.values()]
        if any(are_control):
            if policy is not None or behavior is not None or not all(are_control):
                raise InputError(
                    "Compare control methods only with each other, and with no policy: they find their own."
                )
            if of is None or choice("of", of, ("start", "actions")) == "start":
                whole = Budget(len(world)) if isinstance(world, Episodes) and not budget.total else budget
                shown = None if at is None else _marks(at, whole)
                return by_returns(world, named, question, budget, runs, features, shown, own_seed, executor)
            if features is not None:
                raise InputError('of="actions" scores a table of action values. Leave out features.')
            return by_action_values(world, named, question, budget, runs, _marks(at, budget), own_seed, executor)
        if of is not None:
            raise InputError("of is for control methods, since the others are scored by state values. Leave it out.")
        extras = {} if features is None else {"features": features}
        world, acting, reference, budget = _yardstick(world, policy, question, budget, own_seed)
        if behavior is not None and isinstance(world, Simulator):
            target, acting = acting, as_policy(behavior, world)
            extras |= {"policy": target or "uniform", "behavior": acting or "uniform"}
        named = {name: _solved(world, policy, question, m) if isinstance(m, DP) else m for name, m in named.items()}
        learners = {name: method for name, method in named.items() if isinstance(method, Method)}
        marks = _marks(at, budget)
        job = Runs(world, acting, list(learners.values()), question, budget, reference, marks, at is not None, extras)
        sizes = np.diff([*range(0, runs, job.runs_in_a_block), runs]).tolist()
        blocks = [partial(job.block, size, [own_seed, i]) for i, size in enumerate(sizes) if learners]
        done = list(spread_out(blocks, executor, "Comparing", threads_for(world, acting)))

    by_learner = dict(zip(learners, zip(*done, strict=True), strict=True))
    records = [_record(job, name, method, by_learner.get(name), runs) for name, method in named.items()]
    return Comparison(records, "root-mean-square error", reference.basis)


def _record(job: Runs, name: str, method: Any, blocks: Any, runs: int) -> Record:
    """A method's curve and figures, from its errors and values in each block. Given values have no blocks."""
    reference = job.reference
    if blocks is None:
        marks, values = job.marks, np.tile(reference.of_given(method), (runs, 1))
        errors = reference.squared_error(values)[:, None].repeat(len(marks), axis=1)
    else:
        marks = job.marks_of(method)
        errors, values = map(np.concatenate, zip(*blocks, strict=True))
    errors = np.where(np.isnan(errors), np.inf, errors)
    # Runs that draw on one log overlap, and so vary less than runs on logs of their own would. That does not
    # hold for a method with a step size, whose values rest on its last few updates.
    overlap = 1.0
    if isinstance(job.world, Episodes) and not job.is_stepwise(method):
        overlap -= (job.budget.episodes or 0) / len(job.world)
    return Record(name, marks, np.sqrt(np.maximum(errors, 0)), reference.figures(errors[:, -1], values, overlap))


def named_methods(methods: Any) -> dict[str, Any]:
    """The methods by name: a dict's own keys, or else each method's short form, numbered if it repeats."""
    if not isinstance(methods, Mapping | list | tuple) or not methods:
        raise InputError(f"methods must be a list such as [vhat.TD(), vhat.MC()], or a dict of them, not {methods!r}.")
    for method in methods.values() if isinstance(methods, Mapping) else methods:
        if isinstance(method, str | type):
            raise InputError(
                f"Give each method with its settings, such as vhat.TD() or vhat.MC(alpha=0.1), not {method!r}."
            )
    if isinstance(methods, Mapping):
        return {str(name): method for name, method in methods.items()}
    named: dict[str, Any] = {}
    for i, method in enumerate(methods, 1):
        name = str(method) if isinstance(method, Method) else getattr(method, "__name__", "given values")
        named[f"{name} #{i}" if name in named else name] = method
    return named


def _solved(world: Any, policy: Any, question: Question, method: DP) -> Estimate:
    """DP learns nothing from episodes, so it enters as given values."""
    return evaluate(as_source(world), policy, method=method, gamma=question.gamma)


def _yardstick(
    world: Any, policy: Any, question: Question, budget: Budget, seed: int
) -> tuple[Any, Any, Reference, Budget]:
    """What is left to learn from, the policy, what to score against, and the size of a run."""
    if isinstance(world, Episodes):
        order = np.random.default_rng(seed).permutation(len(world))
        held, rest = (world.taken(np.sort(part)).settled() for part in np.split(order, [len(world) // 3]))
        if not held or (budget.episodes or 1) >= len(rest):
            raise InputError(f"A third of the log is held out, so a run must have fewer than {len(rest):,} episodes.")
        reference = Reference.from_returns(held, question, "held-out returns")
        return rest, None, reference, Budget(budget.episodes or len(rest) // 2)
    target = as_policy(policy, world)
    if world.model and (target is None or isinstance(target, TablePolicy)):
        return world, target, Reference.exact(Chain(world.model, target), question), budget
    size = Budget(
        budget.episodes and max(_FRESH_EPISODES, budget.episodes), budget.steps and 10 * budget.steps, budget.max_steps
    )
    fresh = gather(world.run(target, size, seed, with_actions=False))
    return world, target, Reference.from_returns(fresh, question, "fresh returns"), budget


def _marks(at: Sequence[int] | None, budget: Budget) -> Any:
    """The numbers of episodes at which a curve is measured."""
    last = budget.episodes if budget.episodes and not budget.steps else budget.steps or 1
    if at is not None:
        return np.unique([*(count("at", mark, most=last) for mark in (at if isinstance(at, Iterable) else [at])), last])
    return np.array([last]) if budget.steps else np.unique(np.linspace(1, last, _MOST_MARKS).round().astype(np.int64))
