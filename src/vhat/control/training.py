"""An agent in training, and the `Solution` that it comes to."""

from typing import Any

import numpy as np

from vhat.control.agent import Agent, Memory
from vhat.control.diary import blank_sightings, links_of
from vhat.control.method import Control
from vhat.control.semi_gradient import LinearRule
from vhat.control.solution import Solution
from vhat.control.ways_out import out_of_loops
from vhat.data.labels import Labels
from vhat.data.policy import TablePolicy
from vhat.data.question import Question
from vhat.errors import Diverged, InputError
from vhat.inference.stepwise.step_size import schedule
from vhat.results.estimate import Estimate
from vhat.results.intervals import Interval
from vhat.runtime.kernels import Flags, Floats


class Training:
    """A method's rule and tables. `initial` has the first action values, and −∞ for what is not available.

    With a `linear` rule, its weights are what is learned.
    """

    def __init__(
        self, method: Control, question: Question, initial: Floats, seed: int, linear: LinearRule | None = None
    ) -> None:
        if question.horizon:
            raise InputError(f"{method} keeps one value per state and action, so it cannot take a horizon. Use DP.")
        self.method, self.question, self.seed = method, question, seed
        self.rule, self.needs = method.rule()
        self.linear, self.rule = linear, linear or self.rule
        self.recorder = method.watched_by()
        visits = np.zeros(initial.shape, np.int64)
        self.agent = Agent(
            q=initial,
            flat_q=initial.ravel(),
            visits=visits,
            flat_visits=visits.ravel(),
            other=np.zeros(initial.shape if self.needs.other else (0, 0)),
            gamma=question.gamma,
            alpha=schedule(method.alpha),
            epsilon=method.exploration(),
            commits=self.needs.commits,
            chances=self.needs.chances,
            explores_by_state=method.explores_by_state,
            sightings=blank_sightings(initial.size if question.gamma == 1 and not linear else 0),
            diary=self.recorder.open(initial) if self.recorder else None,
        )

    def memory(self, longest_episode: int) -> Memory:
        cells = self.linear.weights.size if self.linear else self.agent.q.size
        return Memory.empty(min(self.needs.steps, longest_episode), cells if self.needs.traces else 0)

    def check_weights(self) -> None:
        if self.recorder:
            self.recorder.check_room()
        if self.linear and not max(self.linear.weights.max(), -self.linear.weights.min()) < 1e100:
            remedy = "." if self.needs.on_policy else ", or Sarsa: off-policy learning with features can diverge."
            raise Diverged(f"The values grew without bound under {self.method}. Use a smaller alpha{remedy}")

    def solution(
        self, states: Labels, actions: Labels, rows: Any, starts: Any, ends: Flags, returns: Floats, steps: int
    ) -> Solution:
        """`rows` of the tables stand for `states`, of which `starts` has the shares and `ends` the terminal ones."""
        q, visits = self.agent.q[rows], self.agent.visits[rows]
        tried = visits > 0
        if not np.abs(q[tried]).max(initial=0) < 1e150:
            raise Diverged(f"The values grew without bound under {self.method}. Use a smaller alpha.")
        # An action that was never tried has only its initial value to recommend it.
        known = np.where(tried | ~tried.any(axis=1, keepdims=True), q, -np.inf)
        best = known.max(axis=1, keepdims=True)
        ties = np.random.default_rng(self.seed).random(q.shape) + (known == best)
        chosen, table = ties.argmax(axis=1), np.zeros(q.shape)
        numbers = np.arange(len(self.agent.q))[rows]
        if len(self.agent.sightings):
            chosen = out_of_loops(chosen, known, links_of(self.agent.sightings, numbers, len(actions)))
        if self.recorder:
            self.recorder.close(numbers, q > -np.inf, ends & ~tried.any(axis=1))
        table[np.arange(len(q)), chosen] = best[:, 0] > -np.inf
        none, unvisited = np.full(q.shape, np.nan), np.where(ends & ~tried.any(axis=1), 0, np.nan)
        estimate = Estimate(
            state_labels=states,
            action_labels=actions,
            values=np.where(tried, q, unvisited[:, None]),
            low=none,
            high=none,
            visits=visits,
            start=Interval(float((starts * np.where(starts > 0, best[:, 0], 0)).sum())),
            question=self.question,
            method=str(self.method),
            episode_count=len(returns),
            step_count=steps,
        )
        return Solution(TablePolicy(states, actions, table), estimate, returns)
