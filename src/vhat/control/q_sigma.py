"""n-step Q(σ), of which n-step Sarsa and tree backup are the two ends."""

from dataclasses import dataclass
from typing import NamedTuple

from vhat.control.agent import Agent, Memory, Step, best_value, chance_of, move_toward, remember, updates
from vhat.control.method import Control, Needs
from vhat.errors import count, fraction
from vhat.inference.stepwise.initial import InitialValues
from vhat.inference.stepwise.step_size import Decay, StepSize


class QSigmaRule(NamedTuple):
    n: int
    sigma: float


@dataclass(frozen=True)
class QSigma(Control):
    """Q(σ) in the form of De Asis et al. (2018): each of n steps is a share σ sampled, and else expected.

    The sampled share follows the ε-greedy behaviour, as in Sarsa, and the expected one the greedy policy,
    as in tree backup.
    """

    n: int = 3
    sigma: float = 0.5
    alpha: StepSize = 0.1
    epsilon: float | Decay = 0.1
    init: InitialValues = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.rule()

    def rule(self) -> tuple[QSigmaRule, Needs]:
        return q_sigma_rule(self.n, self.sigma)


def q_sigma_rule(n: int, sigma: float) -> tuple[QSigmaRule, Needs]:
    rule = QSigmaRule(count("n", n), fraction("sigma", sigma))
    return rule, Needs(commits=True, steps=rule.n, on_policy=rule.sigma > 0)


@updates(QSigmaRule)
def _update(rule: QSigmaRule, agent: Agent, memory: Memory, step: Step) -> None:
    q, sigma, length = agent.q, rule.sigma, len(memory.states)
    remember(memory, step)
    oldest = step.age - rule.n + 1
    for updated in range(max(oldest, 0), step.age + 1 if step.last else oldest + 1):
        state, action = step.next_state, step.next_action
        target = 0.0 if step.ended else q[state, action]
        for age in range(step.age, updated - 1, -1):
            if sigma < 1 and not (step.ended and age == step.age):
                # The greedy policy's value, with the return in place of the action that was taken (eq. 7.16).
                expected = best_value(q, state) + chance_of(q, state, action, 0.0) * (target - q[state, action])
                target = sigma * target + (1 - sigma) * expected
            target = memory.rewards[age % length] + agent.gamma * target
            state, action = memory.states[age % length], memory.actions[age % length]
        move_toward(agent, state, action, target, step.age - updated)
