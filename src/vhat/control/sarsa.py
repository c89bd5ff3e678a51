"""Sarsa: one-step, n-step, and with traces."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from vhat.control.agent import Agent, Memory, Step, move_toward, updates
from vhat.control.diary import note_trace_updates
from vhat.control.method import Control, Needs
from vhat.control.q_sigma import q_sigma_rule
from vhat.errors import InputError, choice, count, fraction
from vhat.inference.stepwise.initial import InitialValues
from vhat.inference.stepwise.step_size import Decay, StepSize
from vhat.inference.stepwise.traces import FADED, fade
from vhat.methods.td_lambda import KINDS, spread_error


class SarsaRule(NamedTuple):
    unused: int = 0  # Numba cannot take an empty tuple of this kind.


class SarsaLambdaRule(NamedTuple):
    lam: float
    kind: int


@dataclass(frozen=True)
class Sarsa(Control):
    """Sarsa (Sutton & Barto, eq. 6.7), over `n` steps (section 7.2) or with traces that fade by `lam` (12.7)."""

    alpha: StepSize = 0.1
    epsilon: float | Decay = 0.1
    n: int = 1
    lam: float = 0
    traces: Literal["true-online", "accumulating", "replacing"] = "true-online"
    init: InitialValues = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        choice("traces", self.traces, KINDS)
        n, lam = count("n", self.n), fraction("lam", self.lam)
        if lam and n > 1:
            raise InputError("Sarsa looks ahead either n steps or with traces. Give n or lam, not both.")

    def rule(self) -> tuple[Any, Needs]:
        needs = Needs(commits=True, traces=self.lam > 0, on_policy=True)
        if self.lam:
            return SarsaLambdaRule(float(self.lam), KINDS.index(self.traces)), needs
        return (SarsaRule(), needs) if self.n == 1 else q_sigma_rule(self.n, sigma=1)


@updates(SarsaRule)
def _update(rule: SarsaRule, agent: Agent, memory: Memory, step: Step) -> None:
    next_value = 0.0 if step.ended else agent.q[step.next_state, step.next_action]
    move_toward(agent, step.state, step.action, step.reward + agent.gamma * next_value)


@updates(SarsaLambdaRule)
def _update_with_traces(rule: SarsaLambdaRule, agent: Agent, memory: Memory, step: Step) -> None:
    next_value = 0.0 if step.ended else agent.q[step.next_state, step.next_action]
    cell, own = step.state * agent.q.shape[1] + step.action, agent.q[step.state, step.action]
    error, decay = step.reward + agent.gamma * next_value - own, 0.0 if step.last else agent.gamma * rule.lam
    tables = agent.flat_q, agent.flat_visits, memory.traces, memory.old_value
    size = spread_error(None, tables, agent.alpha, rule.kind, (cell, own, error, next_value, 1.0, decay))
    note_trace_updates(agent.diary, agent.flat_q, memory.traces, cell, own, error)
    fade(memory.traces, decay, FADED * size)
