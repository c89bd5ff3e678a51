"""Double Q-learning."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vhat.control.agent import Agent, Memory, Step, updates
from vhat.control.diary import note_update
from vhat.control.method import Control, Needs
from vhat.inference.stepwise.initial import InitialValues
from vhat.inference.stepwise.step_size import Decay, StepSize, at
from vhat.simulation.alias import TICK, Word, below, random_word


class DoubleQLearningRule(NamedTuple):
    unused: int = 0  # Numba cannot take an empty tuple of this kind.


@dataclass(frozen=True)
class DoubleQLearning(Control):
    """Double Q-learning (Sutton & Barto, eq. 6.10): one table picks the best action, and the other values it."""

    alpha: StepSize = 0.1
    epsilon: float | Decay = 0.1
    init: InitialValues = 0

    def rule(self) -> tuple[DoubleQLearningRule, Needs]:
        return DoubleQLearningRule(), Needs(other=True)


@updates(DoubleQLearningRule)
def _update(rule: DoubleQLearningRule, agent: Agent, memory: Memory, step: Step) -> None:
    # The loops act on `q`, so it holds the two tables' mean. They are q + other and q − other.
    q, half_gap, sign = agent.q, agent.other, 1.0 if step.luck & Word(1) else -1.0
    best, next_value, ties = -np.inf, 0.0, 0
    for action in range(0 if step.ended else q.shape[1]):
        mean, shift = q[step.next_state, action], sign * half_gap[step.next_state, action]
        if mean + shift >= best:
            best, ties = mean + shift, ties + 1 if mean + shift == best else 1
            if ties == 1 or below(random_word(step.luck + Word(action) * TICK), ties) == 0:
                next_value = mean - shift

    state, taken = step.state, step.action
    agent.visits[state, taken] += 1
    error = step.reward + agent.gamma * next_value - (q[state, taken] + sign * half_gap[state, taken])
    old, alpha = q[state, taken], at(agent.alpha, (agent.visits[state, taken] + 1) // 2)
    change = alpha * error
    q[state, taken] += change / 2
    half_gap[state, taken] += sign * change / 2
    note_update(
        agent.diary, 0, np.int64(state) * q.shape[1] + np.int64(taken), old, old + error, q[state, taken], alpha / 2
    )
