"""Semi-gradient control with linear features (Sutton & Barto, sections 10.1 and 12.7).

The loops are those of the tables. Here a state is a row of features, and `agent.q` only holds the action values of
the latest states, which `look` works out from the weights.
"""

from typing import NamedTuple

import numpy as np

from vhat.control.agent import Agent, Memory, Step, expected_value, looks, updates
from vhat.control.expected_sarsa import ExpectedSarsa
from vhat.control.method import Control
from vhat.control.q_learning import QLearning
from vhat.control.sarsa import Sarsa
from vhat.errors import InputError
from vhat.features.rows import Rows
from vhat.inference.stepwise.step_size import at
from vhat.methods.td_lambda import KINDS, share_error
from vhat.runtime.kernels import Floats, Index, Integers, inlined, span


class LinearRule(NamedTuple):
    """The update rule for linear action values.

    Attributes:
        weights: `size` weights for each action, laid end to end.
        updates: how many updates each weight has had, which a decaying α goes by.
        rows: the features of the states.
        pair: room for the features of one state and action.
        explores: whether the target is the ε-greedy policy's value, as in Expected Sarsa, and not the greedy one's.
        lam, kind: λ, and the kind of trace.
    """

    weights: Floats
    updates: Integers
    size: int
    rows: Rows
    pair: Rows
    explores: bool
    lam: float
    kind: int

    @classmethod
    def of(cls, method: Control, rows: Rows, size: int, actions: int) -> "LinearRule":
        """With weights of 0, for `size` features."""
        lam, kind = (float(method.lam), KINDS.index(method.traces)) if isinstance(method, Sarsa) else (0.0, 0)
        pair = Rows.blank(1, int(np.diff(rows.offsets).max()))
        weights, counts = np.zeros(actions * size), np.zeros(actions * size, np.int64)
        return cls(weights, counts, size, rows, pair, not isinstance(method, QLearning), lam, kind)


def require_linear(method: object) -> Control:
    """The method, if it can learn with features."""
    if not isinstance(method, Sarsa | QLearning | ExpectedSarsa) or getattr(method, "n", 1) != 1:
        raise InputError(
            f"{method} cannot learn a policy with features. Use Sarsa (with lam in place of n), ExpectedSarsa or "
            "QLearning."
        )
    if not np.isscalar(method.init):
        raise InputError("With features, init is the value that every action starts from. Give one number.")
    return method


@inlined
def action_value(rows: Rows, state: Index, weights: Floats, first: Index) -> float:
    """q(s, a) = w · x(s, a), for the action whose weights begin at `first`."""
    total = 0.0
    for k in range(*span(rows.offsets, state)):
        total += rows.amounts[k] * weights[np.uint64(first) + rows.features[k]]
    return total


@looks(LinearRule)
def _look(rule: LinearRule, agent: Agent, state: Index) -> None:
    for action in range(agent.q.shape[1]):
        if agent.q[state, action] != -np.inf:
            agent.q[state, action] = _bounded(action_value(rule.rows, state, rule.weights, action * rule.size))


@inlined
def _bounded(value: float) -> float:
    """Diverged values count as 0, so that an action can still be chosen until the weights are next checked."""
    return value if abs(value) < 1e300 else 0.0


@updates(LinearRule)
def _update(rule: LinearRule, agent: Agent, memory: Memory, step: Step) -> None:
    rows, weights, first = rule.rows, rule.weights, np.uint64(step.action * rule.size)
    if step.ended:
        next_value = 0.0
    elif agent.commits:
        next_value = agent.q[step.next_state, step.next_action]
    else:
        next_value = expected_value(agent.q, step.next_state, step.epsilon * rule.explores)
    own = action_value(rows, step.state, weights, first)
    error = step.reward + agent.gamma * next_value - own
    agent.visits[step.state, step.action] += 1

    start, stop = span(rows.offsets, step.state)
    if rule.lam:
        rule.pair.offsets[1] = stop - start
        for k in range(stop - start):
            rule.pair.features[k], rule.pair.amounts[k] = first + rows.features[start + k], rows.amounts[start + k]
        decay = 0.0 if step.last else agent.gamma * rule.lam
        tables = weights, rule.updates, memory.traces, memory.old_value
        share_error(rule.pair, tables, agent.alpha, rule.kind, (0, own, error, next_value, 1.0, decay))
    elif agent.alpha.power:
        for k in range(start, stop):
            i = first + rows.features[k]
            rule.updates[i] += 1
            weights[i] += at(agent.alpha, rule.updates[i]) * error * rows.amounts[k]
    else:
        for k in range(start, stop):
            weights[first + rows.features[k]] += agent.alpha.start * error * rows.amounts[k]  # Eq. 10.2.

    if not agent.commits and agent.q[step.next_state, step.action] != -np.inf:  # The next action is still to choose.
        agent.q[step.next_state, step.action] = _bounded(action_value(rows, step.next_state, weights, first))
