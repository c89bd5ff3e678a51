"""Episodic semi-gradient Sarsa with linear features (Sutton & Barto, section 10.1)."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np

from vhat.control.agent import choose
from vhat.control.sarsa import Sarsa
from vhat.control.solution import Solution
from vhat.data.labels import Labels, plain
from vhat.data.policy import Policy
from vhat.data.question import Question
from vhat.errors import InputError
from vhat.features.encoder import Encoder, Linear
from vhat.features.kinds import all_active
from vhat.inference.stepwise.run import diverged
from vhat.inference.stepwise.step_size import Schedule, at, schedule
from vhat.results.estimate import Estimate
from vhat.results.intervals import Interval
from vhat.runtime.kernels import Floats, Places, bound, kernel
from vhat.runtime.progress import progress
from vhat.simulation.alias import TICK, Word
from vhat.simulation.budget import Budget
from vhat.simulation.copies import Copies
from vhat.simulation.spaces import can_be_a_key


@dataclass(frozen=True, eq=False)
class Greedy:
    values: Linear
    actions: Labels

    def __call__(self, observation: Any) -> Any:
        return self.actions[self.values([plain(observation)]).argmax()]


def learned(
    method: Any, env: Any, encoder: Encoder, names: Any, actions: Labels, question: Question, budget: Budget, seed: int
) -> Solution:
    """A schedule for α counts episodes, as one for ε does."""
    if not isinstance(method, Sarsa) or method.n != 1 or method.lam or not np.isscalar(method.init) or question.horizon:
        raise InputError("With features, optimize takes one-step Sarsa, a number for init and no horizon.")
    copies, options = Copies(env, seed, budget), list(actions)
    example = encoder([plain(copies.observations[0])])
    weights = np.full((example.shape[1], len(actions)), method.init / (example.sum() or 1))  # type: ignore[operator]
    features_of = lru_cache(1 << 16)(encoder.active) if can_be_a_key(copies.observations[0]) else encoder.active
    nothing, rates = all_active(np.zeros(0)), (schedule(method.alpha), method.exploration())
    step = bound(_step, weights, *rates, question.gamma)

    current: list[Any] = [None] * copies.count
    totals, starts, returns, draws = [0.0] * copies.count, dict[Any, None](), list[float](), count(seed)
    with progress("Learning", budget.total) as advance:
        while copies.steps_left and len(returns) != budget.episodes:
            for copy in copies.starting:
                first = features_of(copies.observations[copy])
                current[copy] = (*first, step(*nothing, 0, 0.0, *first, len(returns) + 1, next(draws)))
                totals[copy] = 0.0
                starts[plain(copies.observations[copy])] = None
            for copy, age, observation, reward, ended, last in copies.step([options[each[2]] for each in current]):
                following = nothing if ended else features_of(observation)
                current[copy] = *following, step(*current[copy], reward, *following, len(returns) + 1, next(draws))
                if current[copy][2] < 0:
                    raise diverged(method, off_policy=False)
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


@kernel
def _step(
    weights: Floats,
    alpha: Schedule,
    epsilon: Schedule,
    gamma: float,
    active: Places,
    amounts: Floats,
    action: int,
    reward: float,
    next_active: Places,
    next_amounts: Floats,
    episode: int,
    draw: int,
) -> int:
    """Choose the next action and make one update (eq. 10.2), or give −1 if the values have diverged.

    No feature is active before an episode's start or after its end.
    """
    next_q = np.zeros((1, weights.shape[1]))
    for k in range(len(next_active)):
        for each in range(weights.shape[1]):
            next_q[0, each] += next_amounts[k] * weights[next_active[k], each]
    next_action = choose(next_q, 0, at(epsilon, episode), Word(draw) * TICK)
    error = reward + gamma * next_q[0, next_action]
    for k in range(len(active)):
        error -= amounts[k] * weights[active[k], action]
    for k in range(len(active)):
        weights[active[k], action] += at(alpha, episode) * error * amounts[k]
    return next_action if abs(error) < 1e100 else -1
