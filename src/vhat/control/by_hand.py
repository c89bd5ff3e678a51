"""A control method's own rule, fed one transition at a time from the user's loop."""

from typing import Any, NamedTuple

import numpy as np

from vhat.control.agent import Memory, Step, chance_of, epsilon_in, update
from vhat.control.held import Held
from vhat.control.loops import first_action
from vhat.control.method import Control
from vhat.control.training import Training, TrainingRun
from vhat.data.episodes import NOWHERE
from vhat.data.labels import Labels
from vhat.data.numbering import Numbering
from vhat.data.question import Question
from vhat.errors import InputError
from vhat.inference.stepwise.initial import by_state, initial_values, known_part
from vhat.inference.stepwise.step_size import at
from vhat.results.estimate import Estimate
from vhat.runtime.kernels import bound, kernel
from vhat.simulation.alias import TICK, Word, random_word

_FIRST_ROOM = 64
_WAITS = "The latest step has had no update yet, since the rule waits to see what comes next."


class Transition(NamedTuple):
    """States and actions are codes. `last` marks an episode's last step, whether it `ended` or was cut."""

    state: int
    action: int
    reward: float
    next_state: int
    ended: bool
    last: bool


class ByHand:
    """A `Learner`'s control method. A state's row is its number in `numbers`. Tables grow as states turn up."""

    def __init__(self, method: Control, question: Question, actions: Labels, numbers: Numbering, seed: int) -> None:
        self._actions, self._numbers, self._init = actions, numbers, by_state(method.init)
        self._training = Training(method, question, np.zeros((_FIRST_ROOM, len(actions))), seed)
        if self._training.needs.exploring_starts:
            raise InputError("In a Learner, your loop chooses how episodes start. Leave out exploring_starts.")
        self._memory = self._training.memory(_FIRST_ROOM)
        self._rows = self._age = self._episodes = self._steps = self._draws = 0
        self._starts: dict[int, int] = {}
        self._ends: set[int] = set()
        self._latest: Transition | None = None  # The latest step of an episode that is under way.
        self._is_waiting = False
        self._bind()

    def act(self, state: int) -> int:
        """An ε-greedy action."""
        self._open_rows()
        return int(self._choose(state, self._episodes + 1, self._draw()))

    def add(self, step: Transition, next_action: int | None) -> None:
        """Learn from a step. If the rule must know what comes next, the update waits for the next step."""
        self._open_rows()
        if (latest := self._latest) and latest.next_state != step.state:
            self._cut()
        elif latest and self._is_waiting:
            self._apply(latest, step.action)
        if not self._latest:
            self._starts[step.state] = self._starts.get(step.state, 0) + 1
        if step.ended and step.next_state == NOWHERE:
            step = step._replace(next_state=step.state)  # No rule reads it, but it must be a row.
        elif step.ended:
            self._ends.add(step.next_state)
        needs = self._training.needs
        self._steps += 1
        self._latest = None if step.last else step
        # A rule that remembers several steps must be told which is the last, and only the next update may show that.
        self._is_waiting = not step.last and (needs.steps > 1 or (needs.commits and next_action is None))
        if not self._is_waiting:
            self._apply(step, next_action)

    def _cut(self) -> None:
        """End the episode under way, if there is one, where it stands."""
        latest, self._latest = self._latest, None
        if latest and self._is_waiting:
            self._apply(latest._replace(last=True), None)
        elif latest:
            self._memory.traces.size[0] = self._age = 0
            self._episodes += 1
        self._is_waiting = False

    def estimate(self) -> Estimate:
        """The action values as they stand. Those that have had no update have their initial value."""
        self._open_rows()
        states, codes = self._numbers.in_order()
        rows, starts, ends = np.argsort(codes), np.zeros(len(codes)), np.zeros(len(codes), bool)
        starts[list(self._starts)] = list(self._starts.values())
        ends[list(self._ends)] = True
        run = TrainingRun(np.zeros(int(starts.sum())), self._steps)  # Of the returns, only their number is used.
        shares = starts[rows] / max(starts.sum(), 1)
        found = self._training.solution(states, self._actions, rows, shares, ends[rows], run).estimate
        np.copyto(found.values, self._training.agent.q[rows], where=np.isnan(found.values))
        return found.noting(_WAITS) if self._is_waiting and self._training.needs.commits else found

    def __getstate__(self) -> dict[str, Any]:
        return {name: part for name, part in vars(self).items() if name not in ("_choose", "_update")}

    def __setstate__(self, parts: dict[str, Any]) -> None:
        vars(self).update(parts)
        self._make_room(len(self._training.agent.q), len(self._memory.states))

    def _apply(self, step: Transition, next_action: int | None) -> None:
        needs = self._training.needs
        if self._age == len(self._memory.states) < needs.steps:
            self._make_room(len(self._training.agent.q), 2 * self._age)
        if next_action is None:
            next_action = self.act(step.next_state) if needs.commits and not step.ended else 0
        self._update(*step, next_action, self._age, self._episodes + 1, self._draw())
        self._age = 0 if step.last else self._age + 1
        self._episodes += step.last

    def _draw(self) -> int:
        self._draws += 1
        return self._draws

    def _open_rows(self) -> None:
        """Give their initial values to the states that have been numbered since the last call."""
        while self._rows < len(self._numbers.labels):
            if self._rows == len(self._training.agent.q):
                self._make_room(2 * self._rows, len(self._memory.states))
            label = Labels(self._numbers.names, [self._numbers.labels[self._rows]])
            self._training.agent.q[self._rows] = initial_values(known_part(self._init, label), label, self._actions)[0]
            self._rows += 1

    def _make_room(self, states: int, steps: int) -> None:
        """Move everything into tables for this many states, and a memory for this many steps."""
        old, memory = self._training, self._memory
        self._training = Training(old.method, old.question, np.zeros((states, len(self._actions))), old.seed)
        self._memory = self._training.memory(steps)
        before, after = _arrays((old.agent, memory)), _arrays((self._training.agent, self._memory))
        for kept, grown in zip(before, after, strict=True):
            grown[: len(kept)] = kept
        self._bind()

    def _bind(self) -> None:
        learner = self._training.learner(self._memory)
        self._choose, self._update = bound(first_action, learner), bound(_update, learner)


def _arrays(parts: tuple[Any, ...] | Memory) -> list[Any]:
    """All the arrays in nested tuples."""
    nested = [array for part in parts if isinstance(part, tuple) for array in _arrays(part)]
    return [part for part in parts if isinstance(part, np.ndarray)] + nested


@kernel
def _update(
    learner: Held,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    ended: bool,
    last: bool,
    next_action: int,
    age: int,
    episode: int,
    draw: int,
) -> None:
    rule, agent, memory, seed = learner.parts
    epsilon, luck = at(agent.epsilon, episode), random_word(seed + Word(draw) * TICK)
    chance = chance_of(agent.q, state, action, epsilon_in(agent, state, epsilon)) if agent.chances else 1.0
    epsilon = epsilon_in(agent, next_state, epsilon)
    update(
        rule,
        agent,
        memory,
        Step(state, action, reward, next_state, next_action, ended, last, age, epsilon, chance, luck),
    )
