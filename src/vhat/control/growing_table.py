"""A table of action values whose rows are given out as states turn up."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from vhat.control.method import Control
from vhat.control.solution import Solution
from vhat.control.training import Training, TrainingRun
from vhat.data.labels import Labels
from vhat.data.policy import TablePolicy
from vhat.data.question import Question
from vhat.errors import InputError
from vhat.inference.stepwise.initial import initial_values, known_part
from vhat.simulation.spaces import Members

_MOST_UNLISTED_CELLS = 1 << 23

Mask = Callable[[Any, Any], Any]
"""From a state's label and the environment's `info` on first reaching it, which actions are available."""


class GrowingTable:
    """An agent in training on a simulator. A state's row is its number in `states`.

    `starts` counts the episodes that began in each row's state, and `ends` marks the states in which one ended.
    """

    def __init__(
        self, method: Control, states: Members, actions: Labels, question: Question, mask: Mask | None, seed: int
    ) -> None:
        self.states, self.actions, self.mask, self.init = states, actions, mask, method.init
        self.size = len(states.known) if states.known else _MOST_UNLISTED_CELLS // len(actions)
        self.training = Training(method.for_simulator(), question, np.zeros((self.size, len(actions))), seed)
        if self.training.needs.exploring_starts:
            raise InputError("Exploring starts need a model, since a simulator cannot be placed. Use epsilon.")
        self.starts, self.ends = np.zeros(self.size), np.zeros(self.size, bool)
        self._listed = initial_values(method.init, states.known, actions) if states.known else None

    def open_row(self, state: int, info: Any) -> None:
        """Give a new state its first values."""
        if state == self.size:
            raise self.overflow()
        label = Labels(self.states.names, [self.states.labels[state]])
        if self._listed is None or self.states.known is None:
            own = initial_values(known_part(self.init, label), label, self.actions)[0]
        else:
            own = self._listed[self.states.known.find(label[0])]
        allowed = np.asarray(self.mask(label[0], info) if self.mask else True, bool)
        if allowed.shape not in ((), own.shape):
            raise InputError(f"The mask has {allowed.size} entries for {len(own)} actions. Give one for each.")
        self.training.agent.q[state] = np.where(allowed | ~allowed.any(), own, -np.inf)

    def uniform_value(self) -> float:
        """`init`, where that is one number."""
        return float(initial_values(self.init, Labels(["state"], range(1)), None)[0, 0])

    def overflow(self) -> InputError:
        return InputError(f"The environment has over {self.size:,} states, too many for a table. Use features.")

    def solution(self, run: TrainingRun) -> Solution:
        labels, codes = self.states.in_order()
        rows = np.full(len(labels), min(len(codes), self.size - 1))  # States that were never seen share a blank row.
        rows[codes] = np.arange(len(codes))
        starts = self.starts[rows] / self.starts[: len(codes)].sum()
        solution = self.training.solution(labels, self.actions, rows, starts, self.ends[rows], run)
        if self.states.known:
            return solution
        return replace(solution, policy=replace(solution.policy, otherwise=self._usual_action(solution.policy, rows)))

    def _usual_action(self, policy: TablePolicy, rows: Any) -> Any:
        """For states that never turned up: the commonest choice, among the actions that every state allows."""
        agent = self.training.agent
        is_allowed = (agent.q[rows] > -np.inf).all(axis=0)
        choices = policy.probabilities[agent.visits[rows].any(axis=1)].sum(axis=0)
        return self.actions[np.where(is_allowed, choices, -1).argmax()] if is_allowed.any() else None
