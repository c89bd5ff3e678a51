"""Expected Sarsa."""

from dataclasses import dataclass
from typing import NamedTuple

from vhat.control.agent import Agent, Memory, Step, expected_value, move_toward, updates
from vhat.control.method import Control, Needs
from vhat.inference.stepwise.initial import InitialValues
from vhat.inference.stepwise.step_size import Decay, StepSize


class ExpectedSarsaRule(NamedTuple):
    unused: int = 0  # Numba cannot take an empty tuple of this kind.


@dataclass(frozen=True)
class ExpectedSarsa(Control):
    """Expected Sarsa (Sutton & Barto, eq. 6.9): Sarsa, with the next action averaged out."""

    alpha: StepSize = 0.1
    epsilon: float | Decay = 0.1
    init: InitialValues = 0

    def rule(self) -> tuple[ExpectedSarsaRule, Needs]:
        return ExpectedSarsaRule(), Needs()


@updates(ExpectedSarsaRule)
def _update(rule: ExpectedSarsaRule, agent: Agent, memory: Memory, step: Step) -> None:
    next_value = 0.0 if step.ended else expected_value(agent.q, step.next_state, step.epsilon)
    move_toward(agent, step.state, step.action, step.reward + agent.gamma * next_value)
