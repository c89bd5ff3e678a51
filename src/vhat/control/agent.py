"""What an update rule works on, and how a rule is attached to the loops that call it.

A rule is a named tuple of settings and a function marked with `@updates`. Numba cannot cache a kernel that
takes a function, but it can cache one that takes a named tuple, and it picks the function by that tuple's type.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from vhat.control.diary import Diary, note_update
from vhat.inference.stepwise.step_size import Schedule, at
from vhat.inference.stepwise.traces import Traces
from vhat.runtime.kernels import INLINED, Codes, Floats, Function, Index, Integers, inlined
from vhat.simulation.alias import Word, below, random_word


class Agent(NamedTuple):
    """What is learned, and the settings that every rule shares. Tables have the shape (states, actions).

    Attributes:
        q: the action values, with −∞ for an action that is not available.
        visits: how many updates each state and action has had.
        flat_q, flat_visits: views of those two tables with one axis.
        other, commits, chances: see `Needs`.
        explores_by_state: whether ε decays by the visits to a state. Otherwise it decays by episodes.
        moves_seen: where each action has led. With γ = 1 this keeps the final policy out of loops.
            With discounting it is empty.
        diary: records each update for a trace. If it is None, the code that records is not even compiled.
    """

    q: Floats
    flat_q: Floats
    visits: Integers
    flat_visits: Integers
    other: Floats
    gamma: float
    alpha: Schedule
    epsilon: Schedule
    commits: bool
    chances: bool
    explores_by_state: bool
    moves_seen: Codes
    diary: Diary | None


class Step(NamedTuple):
    """One transition, as an update rule gets it.

    Attributes:
        last: whether it is the episode's last step, because the episode `ended` or because it was cut.
        age: how many steps of the episode came before it.
        epsilon: the chance of exploring in `next_state`.
        chance: the behaviour's probability of `action`, if the rule's `Needs` ask for it.
        luck: a random word, for rules that toss a coin.
    """

    state: int
    action: int
    reward: float
    next_state: int
    next_action: int
    ended: bool
    last: bool
    age: int
    epsilon: float
    chance: float
    luck: Word


class Memory(NamedTuple):
    """What a rule keeps within one episode: its latest steps, at their age modulo the length, and traces."""

    states: Codes
    actions: Codes
    rewards: Floats
    chances: Floats
    traces: Traces
    old_value: Floats

    @classmethod
    def empty(cls, steps: int, cells: int) -> "Memory":
        codes = np.zeros((2, steps), np.uint32)
        return cls(codes[0], codes[1], np.zeros(steps), np.zeros(steps), Traces.empty(cells), np.zeros(1))


def update(rule: Any, agent: Agent, memory: Memory, step: Step) -> None:
    """Within a kernel, the function that `updates` marked for this type of rule."""


def updates(rule_type: type) -> Callable[[Function], Function]:
    """Mark a function as what `update` does for a type of rule. It may not create arrays."""
    return specialises(update, rule_type)


def look(rule: Any, agent: Agent, state: Index) -> None:
    """Within a kernel, bring a state's row of `agent.q` up to date. A table's rows always are."""


@overload(look, jit_options=INLINED, strict=False)  # type: ignore[untyped-decorator]
def _look_at_a_table(rule: Any, agent: Any, state: Any) -> Any:
    return None if "weights" in rule.fields else lambda rule, agent, state: None


def looks(rule_type: type) -> Callable[[Function], Function]:
    """Mark a function as what `look` does for a type of rule that keeps `weights` in place of a table."""
    return specialises(look, rule_type)


def specialises(generic: Callable[..., Any], first_type: type) -> Callable[[Function], Function]:
    """Mark a function as what kernels do for `generic`, when its first argument is this type of named tuple."""

    def mark(function: Function) -> Function:
        @wraps(function)
        def for_types(first: Any, *_: Any) -> Function | None:
            return function if getattr(first, "instance_class", None) is first_type else None

        overload(generic, jit_options=INLINED, strict=False)(for_types)
        return function

    return mark


@inlined
def move_toward(agent: Agent, state: int, action: int, target: float, ago: int = 0) -> None:
    """Q ← Q + α [target − Q], for the step that was taken `ago` steps before the latest."""
    agent.visits[state, action] += 1
    old, alpha = agent.q[state, action], at(agent.alpha, agent.visits[state, action])
    agent.q[state, action] = new = old + alpha * (target - old)
    note_update(agent.diary, ago, np.int64(state) * agent.q.shape[1] + np.int64(action), old, target, new, alpha)


@inlined
def epsilon_in(agent: Agent, state: Index, episode_epsilon: float) -> float:
    """The chance of exploring in a state."""
    if not agent.explores_by_state:
        return episode_epsilon
    visits = 0
    for action in range(agent.q.shape[1]):
        visits += agent.visits[state, action]
    return at(agent.epsilon, visits + 1)


@inlined
def remember(memory: Memory, step: Step) -> None:
    """Keep a step in the memory, in place of the oldest."""
    at_age = step.age % len(memory.states)
    memory.states[at_age], memory.actions[at_age] = step.state, step.action
    memory.rewards[at_age], memory.chances[at_age] = step.reward, step.chance


@inlined
def best_value(q: Floats, state: int) -> float:
    """max_a Q(s, a)."""
    best = q[state, 0]
    for action in range(1, q.shape[1]):
        best = q[state, action] if q[state, action] > best else best
    return best


@inlined
def chance_of(q: Floats, state: int, action: int, epsilon: float) -> float:
    """An action's probability under the ε-greedy policy, where ties share the greedy part."""
    best, ties, options = best_value(q, state), 0, 0
    for each in range(q.shape[1]):
        ties += q[state, each] == best
        options += q[state, each] > -np.inf
    return epsilon / options * (q[state, action] > -np.inf) + (1 - epsilon) / ties * (q[state, action] == best)


@inlined
def expected_value(q: Floats, state: int, epsilon: float) -> float:
    """A state's value under the ε-greedy policy."""
    total, options = 0.0, 0
    for action in range(q.shape[1]):
        if q[state, action] > -np.inf:
            total, options = total + q[state, action], options + 1
    return epsilon * total / options + (1 - epsilon) * best_value(q, state)


@inlined
def choose(q: Floats, state: int, epsilon: float, counter: Word) -> int:
    """An ε-greedy action, with ties broken at random."""
    word = random_word(counter)
    # Exploring is a tie among all the available actions.
    least = -1.7e308 if np.uint32(word) < epsilon * 2.0**32 else best_value(q, state)
    options, chosen = 0, 0
    for action in range(q.shape[1]):
        options += q[state, action] >= least
        chosen = action if q[state, action] >= least else chosen
    if options > 1:
        skipped = below(word, options)
        for action in range(q.shape[1]):
            chosen = action if skipped == 0 else chosen
            skipped -= q[state, action] >= least
    return chosen
