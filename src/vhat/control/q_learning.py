"""Q-learning."""

from dataclasses import dataclass
from typing import NamedTuple

from vhat.control.agent import Agent, Memory, Step, best_value, move_toward, updates
from vhat.control.method import Control, Needs
from vhat.inference.stepwise.initial import InitialValues
from vhat.inference.stepwise.step_size import Decay, StepSize


class QLearningRule(NamedTuple):
    unused: int = 0  # Numba cannot take an empty tuple of this kind.


@dataclass(frozen=True)
class QLearning(Control):
    """Q-learning (Sutton & Barto, eq. 6.8): learn the greedy policy's values while acting ε-greedily."""

    alpha: StepSize = 0.1
    epsilon: float | Decay = 0.1
    init: InitialValues = 0

    def rule(self) -> tuple[QLearningRule, Needs]:
        return QLearningRule(), Needs()


@updates(QLearningRule)
def _update(rule: QLearningRule, agent: Agent, memory: Memory, step: Step) -> None:
    next_value = 0.0 if step.ended else best_value(agent.q, step.next_state)
    move_toward(agent, step.state, step.action, step.reward + agent.gamma * next_value)
