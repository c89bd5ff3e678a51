"""`compare` for methods that learn a policy, each from episodes of its own."""

from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np

from vhat.control.method import Control
from vhat.data.episodes import Episodes
from vhat.data.question import Question
from vhat.methods.dp import DP
from vhat.results.comparison import Comparison, Record
from vhat.runtime.executors import spread_out
from vhat.runtime.kernels import Floats
from vhat.simulation.budget import Budget
from vhat.studies.reference import Reference
from vhat.studies.runs import RUNS_IN_A_BLOCK, threads_for
from vhat.verbs.optimize import optimize


def of_control(
    world: Any,
    named: dict[str, Any],
    question: Question,
    budget: Budget,
    runs: int,
    features: Any,
    seed: int,
    executor: Executor | None,
) -> Comparison:
    """The curves are of returns, and the errors are in the start's estimated value."""
    source = world if isinstance(world, Episodes) else world.model or world.env
    train: Callable[..., Any] = partial(
        optimize,
        source,
        gamma=question.gamma,
        features=features,
        episodes=budget.episodes,
        steps=budget.steps,
        max_steps=budget.max_steps,
    )
    blocks = [
        partial(_trained, train, list(named.values()), seed, range(first, min(first + RUNS_IN_A_BLOCK, runs)))
        for first in range(0, runs, RUNS_IN_A_BLOCK)
    ]
    done = [run for block in spread_out(blocks, executor, "Comparing", threads_for(world)) for run in block]
    best = optimize(world.model, method=DP(), gamma=question.gamma).estimate.start.value if world.model else np.nan
    records = []
    for i, name in enumerate(named):
        shortest = min(len(run[i][0]) for run in done)
        returns, starts = np.array([run[i][0][:shortest] for run in done]), np.array([[run[i][1]] for run in done])
        reference = Reference(world.states, np.array([best]), np.zeros(1), np.ones(1), "")
        figures = reference.figures(reference.squared_error(starts), starts) | {"return": float(returns.mean())}
        records.append(Record(name, np.arange(1, shortest + 1), returns, figures))
    return Comparison(
        records, "return", "the best policy's value of the start" if world.model else "nothing, with no model"
    )


def _trained(
    train: Callable[..., Any], methods: list[Control], seed: int, runs: range
) -> list[list[tuple[Floats, float]]]:
    solutions = ([train(method=method, seed=seed + run) for method in methods] for run in runs)
    return [[(solution.returns, solution.estimate.start.value) for solution in each] for each in solutions]
