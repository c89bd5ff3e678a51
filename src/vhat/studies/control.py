"""`compare` for methods that learn a policy, each from episodes of its own."""

from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from vhat.control import learning
from vhat.control.chunks import Pauses
from vhat.control.method import Control
from vhat.control.solution import Solution
from vhat.data.episodes import Episodes
from vhat.data.model import Model
from vhat.data.question import Question
from vhat.errors import InputError
from vhat.inference.stepwise.initial import initial_values
from vhat.methods.dp import DP
from vhat.results.comparison import Comparison, Record
from vhat.runtime.executors import spread_out
from vhat.runtime.kernels import Floats, Integers
from vhat.simulation.budget import Budget
from vhat.simulation.simulator import seeds
from vhat.studies.reference import Reference
from vhat.studies.runs import RUNS_IN_A_BLOCK, as_source, threads_for
from vhat.verbs.optimize import optimize

_JUDGED_BY_A_MODEL, _JUDGED_BY_EPISODES = 100, 10
"""In how many runs the policy's value is worked out, which can take longer than learning it."""


class _Run(NamedTuple):
    """A curve, the values that are scored at the end, and what the policy earns, if it was judged."""

    curve: Floats
    values: Floats
    earns: float | None


def by_returns(
    world: Any,
    named: dict[str, Any],
    question: Question,
    budget: Budget,
    runs: int,
    features: Any,
    marks: Integers | None,
    seed: int,
    executor: Executor | None,
) -> Comparison:
    """The curves are of returns, and the errors are in the start's estimated value."""
    train = partial(
        optimize,
        as_source(world),
        gamma=question.gamma,
        features=features,
        episodes=budget.episodes,
        steps=budget.steps,
        max_steps=budget.max_steps,
    )
    done = _all_runs(partial(_with_returns, train), world, named, runs, seed, executor)
    best = optimize(world.model, method=DP(), gamma=question.gamma).estimate.start.value if world.model else np.nan
    reference = Reference(world.states, np.array([best]), np.zeros(1), np.ones(1), "")
    records = []
    for name, own in done.items():
        shortest = min(len(run.curve) for run in own)
        returns, starts = np.array([run.curve[:shortest] for run in own]), np.array([run.values for run in own])
        figures = reference.figures(reference.squared_error(starts), starts)
        figures |= {"return": float(returns.mean()), "value": _mean_earned(own)}
        shown = np.arange(1, shortest + 1) if marks is None else np.unique(np.minimum(marks, shortest))
        records.append(Record(name, shown, returns[:, shown - 1], figures))
    basis = "the best policy's value of the start" if world.model else "nothing, with no model"
    return Comparison(records, "return", basis, _notes(done))


def by_action_values(
    world: Any,
    named: dict[str, Any],
    question: Question,
    budget: Budget,
    runs: int,
    marks: Integers,
    seed: int,
    executor: Executor | None,
) -> Comparison:
    """The curves and the errors are in q, against q*."""
    if isinstance(world, Episodes) or world.model is None:
        raise InputError("The best action values are known only from a model. Give one, or leave out of.")
    question = Question(question.gamma, None, "actions")
    reference = Reference.optimal(world.model, question)
    one = partial(_with_errors, world.model, question, budget.settled(world.time_limit), reference, marks)
    done, records = _all_runs(one, world, named, runs, seed, executor), []
    for name, own in done.items():
        errors = np.array([run.curve for run in own])
        figures = reference.figures(errors[:, -1], np.array([run.values for run in own]))
        figures |= {"mse": float(errors[:, -1].mean()), "value": _mean_earned(own)}
        records.append(Record(name, marks, np.sqrt(errors), figures))
    return Comparison(records, "root-mean-square error", reference.basis, _notes(done))


def _all_runs(
    one: Callable[..., Any], world: Any, named: dict[str, Any], runs: int, seed: int, executor: Executor | None
) -> dict[str, tuple[_Run, ...]]:
    judged = _JUDGED_BY_EPISODES if isinstance(world, Episodes) or not world.model else _JUDGED_BY_A_MODEL
    blocks = [
        partial(_block, one, list(named.values()), seed, range(first, min(first + RUNS_IN_A_BLOCK, runs)), judged)
        for first in range(0, runs, RUNS_IN_A_BLOCK)
    ]
    done = [run for block in spread_out(blocks, executor, "Comparing", threads_for(world)) for run in block]
    return dict(zip(named, zip(*done, strict=True), strict=True))


def _block(one: Callable[..., Any], methods: list[Control], seed: int, runs: range, judged: int) -> list[list[_Run]]:
    def scored(method: Control, run: int) -> _Run:
        solution, curve, values = one(method, seed + run)
        return _Run(curve, values, solution.value.value if run < judged else None)

    return [[scored(method, run) for method in methods] for run in runs]


def _with_returns(train: Callable[..., Solution], method: Control, seed: int) -> tuple[Solution, Floats, Floats]:
    solution = train(method=method, seed=seed)
    return solution, solution.returns, np.array([solution.estimate.start.value])


def _with_errors(
    model: Model, question: Question, budget: Budget, reference: Reference, marks: Integers, method: Control, seed: int
) -> tuple[Solution, Floats, Floats]:
    """An action that has not been tried counts at its first value."""
    errors: list[float] = []
    pauses = Pauses(marks[:-1].tolist(), lambda q: errors.append(reference.squared_error(q.ravel())))
    solution = learning.on_model(method, model, question, budget, seeds(seed)[0], pauses)
    guesses = initial_values(method.init, model.states, model.actions)
    values = np.where(solution.estimate.visits > 0, solution.estimate.values, guesses).ravel()
    errors += [reference.squared_error(values)] * (len(marks) - len(errors))
    return solution, np.array(errors), values


def _earned(runs: tuple[_Run, ...]) -> Floats:
    return np.array([run.earns for run in runs if run.earns is not None])


def _mean_earned(runs: tuple[_Run, ...]) -> float:
    known = (earned := _earned(runs))[~np.isnan(earned)]
    return float(known.mean()) if len(known) else np.nan


def _notes(done: dict[str, tuple[_Run, ...]]) -> tuple[str, ...]:
    first = next(iter(done.values()))
    judged = len(_earned(first))
    over = "the runs" if judged == len(first) else f"the first {judged} runs"
    notes = [f"value is what the learned policy earns without exploring, on average over {over}."]
    for name, runs in done.items():
        if unknown := int(np.isnan(_earned(runs)).sum()):
            notes.append(
                f"For {name}, value leaves out {unknown} of {judged} policies, which may never end or cannot be judged."
            )
    return tuple(notes)
