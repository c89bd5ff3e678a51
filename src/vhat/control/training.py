"""An agent in training, and the `Solution` that it comes to."""

from typing import Any, NamedTuple

import numpy as np

from vhat.control.agent import Agent, Memory
from vhat.control.diary import links_of, no_moves_seen
from vhat.control.held import Held, held
from vhat.control.method import Control
from vhat.control.semi_gradient import LinearRule
from vhat.control.solution import Solution
from vhat.control.ways_out import out_of_loops
from vhat.data.labels import Labels
from vhat.data.policy import TablePolicy
from vhat.data.question import Question
from vhat.errors import Diverged, InputError
from vhat.inference.stepwise.step_size import schedule
from vhat.numerics.policy_tables import one_hot
from vhat.results.estimate import Estimate
from vhat.results.intervals import Interval
from vhat.runtime.kernels import Flags, Floats, Integers
from vhat.simulation.alias import Word


class TrainingRun(NamedTuple):
    """The return of each training episode, the number of steps in all, and notes for the user."""

    returns: Floats
    steps: int
    notes: tuple[str, ...] = ()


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
        table_rule, self.needs = method.rule()
        self.linear, self.rule = linear, linear or table_rule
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
            moves_seen=no_moves_seen(initial.size if question.gamma == 1 and not linear else 0),
            diary=self.recorder.open(initial) if self.recorder else None,
        )

    def memory(self, longest_episode: int) -> Memory:
        cells = self.linear.weights.size if self.linear else self.agent.q.size
        return Memory.empty(min(self.needs.steps, longest_episode), cells if self.needs.traces else 0)

    def learner(self, memory: Memory) -> Held:
        """What `loops.first_action` and `loops.on_step` take at every step of a Python loop."""
        return held((self.rule, self.agent, memory, Word(self.seed)))

    def check_weights(self) -> None:
        """Stop early if the weights of features have diverged, or a trace has run out of room."""
        if self.recorder:
            self.recorder.check_room()
        if self.linear and not max(self.linear.weights.max(), -self.linear.weights.min()) < 1e100:
            remedy = "." if self.needs.on_policy else ", or Sarsa: off-policy learning with features can diverge."
            raise Diverged(f"The values grew without bound under {self.method}. Use a smaller alpha{remedy}")

    def solution(
        self, states: Labels, actions: Labels, rows: Any, starts: Any, ends: Flags, run: TrainingRun
    ) -> Solution:
        """The greedy policy and its action values.

        For each of the `states`, `rows` has its row in the agent's tables, `starts` its share of the episodes'
        beginnings, and `ends` whether an episode ended there.
        """
        q, visits = self.agent.q[rows], self.agent.visits[rows]
        tried = visits > 0
        if not np.abs(q[tried]).max(initial=0) < 1e150:
            raise Diverged(f"The values grew without bound under {self.method}. Use a smaller alpha.")
        unvisited = ~tried.any(axis=1)
        terminal = ends & unvisited
        row_numbers = np.arange(len(self.agent.q))[rows]
        if self.recorder:
            self.recorder.close(row_numbers, q > -np.inf, terminal)

        # An action that was never tried has only its initial value to recommend it.
        known = np.where(tried | unvisited[:, None], q, -np.inf)
        best = known.max(axis=1)
        chosen = np.where(best > -np.inf, self._greedy(known, row_numbers), -1)
        no_interval = np.full(q.shape, np.nan)
        estimate = Estimate(
            state_labels=states,
            action_labels=actions,
            values=np.where(tried, q, np.where(terminal, 0, np.nan)[:, None]),
            low=no_interval,
            high=no_interval,
            visits=visits,
            start=Interval(float((starts * np.where(starts > 0, best, 0)).sum())),
            question=self.question,
            method=str(self.method),
            episode_count=len(run.returns),
            step_count=run.steps,
        )
        return Solution(TablePolicy(states, actions, one_hot(chosen, len(actions))), estimate, run.returns)

    def _greedy(self, q: Floats, rows: Integers) -> Integers:
        """The best action in each state. Ties are broken at random, but not so as to close a loop."""
        are_best = q == q.max(axis=1, keepdims=True)
        chosen = (np.random.default_rng(self.seed).random(q.shape) + are_best).argmax(axis=1)
        if len(self.agent.moves_seen):
            return out_of_loops(chosen, q, links_of(self.agent.moves_seen, rows, q.shape[1]))
        return chosen
