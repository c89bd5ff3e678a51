"""Episodic semi-gradient Sarsa with linear features (Sutton & Barto, section 10.1)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vhat.approximation.basis import Encoder, Linear
from vhat.approximation.task import diverged
from vhat.control.sarsa import Sarsa
from vhat.control.solution import Solution
from vhat.core.errors import InputError
from vhat.core.estimate import Estimate, Interval
from vhat.core.experience import Question
from vhat.core.labels import Labels, plain
from vhat.core.policy import Policy
from vhat.core.progress import progress
from vhat.prediction.step_size import at, schedule
from vhat.simulation.budget import Budget
from vhat.simulation.copies import Copies


@dataclass(frozen=True, eq=False)
class Greedy:
    values: Linear
    actions: Labels

    def __call__(self, observation: Any) -> Any:
        return self.actions[self.values(plain(observation)).argmax()]


def learned(
    method: Any, env: Any, encoder: Encoder, names: Any, actions: Labels, question: Question, budget: Budget, seed: int
) -> Solution:
    """A schedule for α counts episodes, as one for ε does."""
    if not isinstance(method, Sarsa) or method.n != 1 or method.lam or not np.isscalar(method.init) or question.horizon:
        raise InputError("With features, optimize takes one-step Sarsa, a number for init and no horizon.")
    copies, rng, size = Copies(env, seed, budget), np.random.default_rng([seed, 1]), at.py_func  # type: ignore[attr-defined]
    example = encoder([plain(copies.observations[0])])
    weights = np.full((example.shape[1], len(actions)), method.init / (example.sum() or 1))  # type: ignore[operator]
    returns: list[float] = []

    def act(observation: Any) -> tuple[Any, Any, int]:
        """The active features, their amounts, and an ε-greedy action."""
        row = encoder([plain(observation)])
        active, amounts = (slice(None), row[0]) if isinstance(row, np.ndarray) else (row.indices, row.data)
        q = amounts @ weights[active]
        if not np.abs(q).max() < 1e100:
            raise diverged(method, off_policy=False)
        options = np.flatnonzero((q == q.max()) | (rng.random() < size(method.exploration(), len(returns) + 1)))
        return active, amounts, options[int(rng.random() * len(options))]

    current: list[Any] = [None] * copies.count
    totals, starts = [0.0] * copies.count, dict[Any, None]()
    with progress("Learning", budget.total) as advance:
        while copies.steps_left and len(returns) != budget.episodes:
            for copy in copies.starting:
                current[copy], totals[copy] = act(copies.observations[copy]), 0.0
                starts[plain(copies.observations[copy])] = None
            for copy, age, observation, reward, ended, last in copies.step([actions[each[2]] for each in current]):
                active, amounts, action = current[copy]
                error = reward - amounts @ weights[active, action]
                if not ended:
                    next_active, next_amounts, next_action = current[copy] = act(observation)
                    error += question.gamma * next_amounts @ weights[next_active, next_action]
                weights[active, action] += size(schedule(method.alpha), len(returns) + 1) * error * amounts
                totals[copy] += question.gamma**age * reward
                if last and len(returns) != budget.episodes:
                    returns.append(totals[copy])
                    advance(age + 1 if budget.steps else 1)

    function, states = Linear(encoder, weights), Labels(names, list(starts))
    q = function(list(starts))
    estimate = Estimate(
        state_labels=states,
        action_labels=actions,
        values=q,
        low=q * np.nan,
        high=q * np.nan,
        visits=np.zeros(q.shape, np.int64),
        start=Interval(float(q.max(axis=1).mean())),
        question=question,
        method=str(method),
        episode_count=len(returns),
        step_count=copies.steps,
        function=function,
        notes=("The table shows the states in which episodes began; predict gives the action values of any other.",),
    )
    return Solution(Policy.from_function(Greedy(function, actions)), estimate, np.array(returns))
