"""Monte Carlo control."""

import sys
from dataclasses import dataclass, replace
from typing import NamedTuple

from vhat.control.agent import (
    Agent,
    Memory,
    Step,
    best_value,
    chance_of,
    expected_value,
    move_toward,
    remember,
    updates,
)
from vhat.control.diary import note_update
from vhat.control.method import Control, Needs
from vhat.errors import flag
from vhat.inference.stepwise.initial import InitialValues
from vhat.inference.stepwise.step_size import Decay, Schedule, StepSize, at
from vhat.runtime.kernels import inlined

_FORGETTING = Decay(scale=10)
"""Polynomial-decay averaging: the n-th return has the step size 10 / (n + 9)."""
_EXPLORING = Decay(scale=100, floor=0.1, by="state")
_EXPLORING_OFF_POLICY = Decay(scale=30, floor=0.1, by="state")
"""Only the steps after an episode's last exploring move are learned from, so ε must fall sooner."""


class FirstVisitRule(NamedTuple):
    unused: int = 0  # Numba cannot take an empty tuple of this kind.


class WeightedRule(NamedTuple):
    fixes_target: bool


@dataclass(frozen=True)
class MCControl(Control):
    """First-visit MC control with an ε-soft policy (Sutton & Barto, section 5.4).

    Args:
        alpha, epsilon: give either for the book's algorithm; the other is then 1/N(s, a), or 0.1. With neither, on a
            simulator, ε decays by a state's visits, and the averages forget the returns of early policies.
        exploring_starts: begin with any state and action, and be greedy from there on (5.3). It needs a model.
        off_policy: learn the greedy policy's values by weighted importance sampling (5.7). With an `alpha`,
            earlier weights fade, and the policy is greedy among the actions that had a return before the episode.
    """

    alpha: StepSize = None
    epsilon: float | Decay | None = None
    exploring_starts: bool = False
    off_policy: bool = False
    init: InitialValues = 0

    def __post_init__(self) -> None:
        flag("exploring_starts", self.exploring_starts)
        super().__post_init__()
        flag("off_policy", self.off_policy)

    def for_simulator(self) -> "MCControl":
        if self.epsilon is not None or self.alpha is not None or self.exploring_starts:
            return self
        return replace(self, alpha=_FORGETTING, epsilon=_EXPLORING_OFF_POLICY if self.off_policy else _EXPLORING)

    @property
    def explores_by_state(self) -> bool:
        return not self.exploring_starts and super().explores_by_state

    def exploration(self) -> Schedule:
        return Schedule(0.0, 0.0, 0.0, 0.0) if self.exploring_starts else super().exploration()

    def rule(self) -> tuple[FirstVisitRule | WeightedRule, Needs]:
        needs = Needs(steps=sys.maxsize, other=True, exploring_starts=bool(self.exploring_starts))
        if self.off_policy:
            return WeightedRule(fixes_target=self.alpha is not None), needs._replace(chances=True)
        return FirstVisitRule(), needs._replace(on_policy=True)


@updates(FirstVisitRule)
def _average_first_visits(rule: FirstVisitRule, agent: Agent, memory: Memory, step: Step) -> None:
    remember(memory, step)
    if not step.last:
        return
    visits_left = agent.other
    for age in range(step.age + 1):
        visits_left[memory.states[age], memory.actions[age]] += 1
    following = 0.0 if step.ended else expected_value(agent.q, step.next_state, step.epsilon)
    for age in range(step.age, -1, -1):
        s, a = memory.states[age], memory.actions[age]
        following = memory.rewards[age] + agent.gamma * following
        visits_left[s, a] -= 1
        if not visits_left[s, a]:
            move_toward(agent, s, a, following, step.age - age)


@updates(WeightedRule)
def _average_with_weights(rule: WeightedRule, agent: Agent, memory: Memory, step: Step) -> None:
    remember(memory, step)
    if not step.last:
        return
    q, total_weights = agent.q, agent.other
    following, weight = 0.0 if step.ended else best_value(q, step.next_state), 1.0
    if rule.fixes_target:
        _to_ratios(agent, memory, step.age)
    for age in range(step.age, -1, -1):
        s, a = memory.states[age], memory.actions[age]
        following = memory.rewards[age] + agent.gamma * following
        agent.visits[s, a] += 1
        total_weights[s, a] = _kept(agent.alpha, agent.visits[s, a]) * total_weights[s, a] + weight
        old, share = q[s, a], weight / total_weights[s, a]
        q[s, a] += share * (following - old)
        note_update(agent.diary, step.age - age, s * q.shape[1] + a, old, following, q[s, a], share)
        weight *= memory.chances[age] if rule.fixes_target else chance_of(q, s, a, 0.0) / memory.chances[age]
        if not 0 < weight < 1e290:
            break


@inlined
def _to_ratios(agent: Agent, memory: Memory, last_age: int) -> None:
    """Replace the behaviour's chances by importance ratios, for the target policy as it is before any update.

    The book's box finds the greedy action after each update. A poor return then tends to make its own action not
    greedy, and never reaches the earlier steps, while a good one does. So their values come out far too high.
    """
    for age in range(last_age, -1, -1):
        chance = _chance_among_tried(agent, memory.states[age], memory.actions[age])
        memory.chances[age] = chance / memory.chances[age]
        if not chance:
            break


@inlined
def _kept(alpha: Schedule, n: int) -> float:
    """How much of their weight earlier returns keep, so that equal weights give the step size α. At 1/n it is all."""
    return (1 / at(alpha, n) - 1) * at(alpha, n - 1) if n > 1 else 0.0


@inlined
def _chance_among_tried(agent: Agent, state: int, action: int) -> float:
    """An action's chance under the policy that is greedy among the actions that have had a return.

    A first guess that stayed on top would cut every episode short at its state, and so would never be corrected.
    """
    own, ties = agent.q[state, action], 0
    for each in range(agent.q.shape[1]):
        if agent.visits[state, each]:
            if agent.q[state, each] > own:
                return 0.0
            ties += agent.q[state, each] == own
    if not ties and agent.visits[state].sum() == 0:
        return 1 / agent.q.shape[1]
    return 1 / ties if agent.visits[state, action] else 0.0
