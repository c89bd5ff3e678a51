"""An update rule of one's own, written in plain Python."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from vhat.data.episodes import NOWHERE, Episodes
from vhat.errors import Diverged, InputError, UnknownLabel, listing
from vhat.inference.stepwise.initial import InitialValues
from vhat.inference.stepwise.journal import Journal
from vhat.inference.stepwise.run import Run
from vhat.inference.stepwise.step_size import StepSize
from vhat.inference.stepwise.values import Values
from vhat.inference.task import Task
from vhat.methods.method import Use
from vhat.methods.stepwise import Stepwise
from vhat.results.trace import MOST_UPDATES, too_many_updates
from vhat.runtime.kernels import Flags
from vhat.targets.returns import TO_THE_STOP
from vhat.targets.steps import Steps

_FORM = "def rule(values, episode, gamma)"
_STEP = "(state, action, reward, next_state, terminated)"


@dataclass(frozen=True)
class Custom(Stepwise):
    """Your own rule, ``rule(values, episode, gamma)``, which is called after each episode and changes `values`.

    ``values[state]`` is a float, or for action values ``values[state, action]``. An episode is a list of
    ``(state, action, reward, next_state, terminated)``. If its last step is not `terminated`, it was cut.
    """

    rule: Callable[[Any, list[Any], float], object]
    init: InitialValues = 0

    alpha: ClassVar[StepSize] = None  # type: ignore[misc]
    reads_actions = True

    def __post_init__(self) -> None:
        if not callable(self.rule):
            raise InputError(f"Custom takes a function, as in {_FORM}, not {self.rule!r}.")
        if inspect.isgeneratorfunction(self.rule) or inspect.iscoroutinefunction(self.rule):
            raise InputError(f"{self} would never run, since its rule yields or is async. Make it a plain function.")
        try:
            inspect.signature(self.rule).bind(None, None, None)
        except TypeError:
            raise InputError(f"The rule of {self} must take three arguments. Write it as {_FORM}.") from None
        except ValueError:  # A compiled function may have no signature.
            pass

    def __str__(self) -> str:
        function = getattr(self.rule, "func", self.rule)
        parts = [getattr(function, "__name__", type(function).__name__)]
        parts += [f"{name}={value!r}" for name, value in getattr(self.rule, "keywords", {}).items()]
        if self.has_set("init"):
            parts.append(f"init={self.init:g}" if isinstance(self.init, int | float) else "init=…")
        return f"Custom({', '.join(parts)})"

    @property
    def refusals(self) -> Mapping[Use, str]:
        return {
            **super().refusals,
            Use.HORIZON: "Its rule is told only gamma. Leave out horizon, and apply it within the rule.",
            Use.FEATURES: "Its rule works on a table. Leave out features.",
            Use.OTHER_POLICY: "Its rule gets no importance ratios. Run the policy itself, or use TD.",
        }

    @property
    def lookahead(self) -> int:
        return TO_THE_STOP

    def step_maker(self, task: Task) -> Callable[[Episodes], Steps]:
        if task.question.timing:
            raise InputError(f"{self} is told only gamma, so it cannot discount by the clock. Give gamma instead.")
        states, actions = task.experience.states, task.question.actions_of(task.experience)
        keys = [(state, action) for state in states for action in actions] if actions else list(states)
        ends = _ends(task).repeat(len(actions) if actions else 1)
        return partial(_labelled_steps, task, {key: cell for cell, key in enumerate(keys)}, np.flatnonzero(ends))

    def learn(self, values: Values, steps: Steps, until: int, written: list[Any] | None = None) -> None:
        assert isinstance(steps, _LabelledSteps)
        values.weights[steps.ends] = 0
        table = _Table(self, values, steps.keys, written)
        for first, episode in _as_lists(steps.chunk):
            table.begin(first, episode)
            returned = self.rule(table, table.episode, steps.gamma)
            if returned is not None and returned is not table:
                raise InputError(
                    f"{self} returned a value, which would be lost. Assign to values[state], and return nothing."
                )
        # A state counts as visited even if the rule leaves it alone, so that its value is shown.
        np.add.at(values.updates, steps.cells, 1)
        values.updates[[cell for cell in table.changed if not values.updates[cell]]] = 1

    def journaled(self, task: Task) -> tuple[Run, Journal]:
        """A finished run, and its assignments. The rule may keep a state of its own, so it is run only once."""
        run, written = Run(self, task, self.init), list[Any]()
        steps = run.steps_of(task.log)
        run.counts.add(task.log)
        run.count_starts(task.log, steps)
        self.learn(run.values, steps, task.log.steps, written)
        journal = Journal.empty(len(written), run.values.weights, is_table=True)
        journal.size[0], journal.figures[:] = len(written), np.nan
        journal.steps[:], journal.cells[:], journal.figures[0], journal.figures[2] = np.reshape(written, (-1, 4)).T
        return run, journal


class _LabelledSteps(Steps):
    """Steps, with what it takes to put them in the user's terms."""

    chunk: Episodes
    keys: dict[Any, int]
    ends: Any
    gamma: float


def _labelled_steps(task: Task, keys: dict[Any, int], ends: Any, chunk: Episodes) -> Steps:
    steps = _LabelledSteps(*task.steps(chunk))
    steps.chunk, steps.keys, steps.ends, steps.gamma = chunk, keys, ends, task.question.gamma
    return steps


def _ends(task: Task) -> Flags:
    """The states that are known to be terminal. They start at 0, whatever `init` says."""
    experience = task.experience
    ends = np.zeros(len(experience.states), bool)
    if model := experience.model:
        ends[model.observed[model.terminal]] = model.fully_observed
    elif isinstance(experience, Episodes):
        ends = task.counts.only_ends(experience.are_visited())
    return ends


def _as_lists(chunk: Episodes) -> Iterator[tuple[int, list[Any]]]:
    """Each episode's first step and its transitions. A last step that leads to an unknown state is left out."""
    states = chunk.states.taken(chunk.state_codes)
    has_actions = chunk.actions is not None and chunk.action_codes is not None
    actions = chunk.actions.taken(chunk.action_codes) if has_actions else [None] * chunk.steps  # type: ignore
    finals = chunk.states.taken(np.maximum(chunk.final, 0).astype(np.uint32))
    rewards, offsets = chunk.rewards.tolist(), chunk.offsets.tolist()
    for number, ended in enumerate(chunk.ended.tolist()):
        first, last = offsets[number], offsets[number + 1] - 1
        episode = [(states[t], actions[t], rewards[t], states[t + 1], False) for t in range(first, last)]
        if chunk.went_on is None or not chunk.went_on[number]:
            final = None if chunk.final[number] == NOWHERE else finals[number]
            episode.append((states[last], actions[last], rewards[last], final, ended))
        if episode:
            yield first, episode


class _WatchedEpisode(list[Any]):
    """An episode that notes which step the rule looked at last, so that a trace can tie each assignment to a step."""

    place: int | None = None

    def __iter__(self) -> Iterator[Any]:
        return (self[place] for place in range(len(self)))

    def __reversed__(self) -> Iterator[Any]:
        return (self[place] for place in reversed(range(len(self))))

    def __getitem__(self, place: Any) -> Any:
        found = super().__getitem__(place)
        self.place = None if isinstance(place, slice) else place % len(self)
        return found


class _Table(Mapping[Any, float]):
    """The values by the user's own states. It checks each assignment, and adds it to `written` if that is given."""

    def __init__(self, method: Custom, values: Values, keys: dict[Any, int], written: list[Any] | None) -> None:
        self._method, self._weights, self._keys, self._written = method, values.weights, keys, written
        self.changed: set[int] = set()

    def begin(self, first: int, episode: list[Any]) -> None:
        self._first, self._steps = first, episode
        self.episode = episode if self._written is None else _WatchedEpisode(episode)

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._keys)

    def __repr__(self) -> str:
        return repr(self.copy())

    def copy(self) -> dict[Any, float]:
        return dict(self)

    def update(self, entries: Any) -> None:
        for key, value in dict(entries).items():
            self[key] = value

    def __getitem__(self, key: Any) -> float:
        """None stands for the state after an end that shows none, and is worth 0."""
        return 0.0 if key is None and None not in self._keys else self._weights.item(self._cell(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        cell = self._cell(key)
        if type(value) is not float and not isinstance(value, Real):
            raise InputError(f"{self._method} set values[{key!r}] to {value!r}. Assign one number.")
        if not abs(value := float(value)) < 1e150:
            cause = "Look for a division by 0" if math.isnan(value) else "Check the error's sign, and the step size"
            raise Diverged(f"{self._method} set values[{key!r}] to {value:.3g}. {cause}.")
        if self._written is not None:
            if len(self._written) == MOST_UPDATES:
                raise too_many_updates()
            self._written.append((self._step_of(key), cell, self._weights[cell], value))
        self._weights[cell] = value
        self.changed.add(cell)

    def _step_of(self, key: Any) -> int:
        """The step that the rule looked at last, if that left this state. Otherwise the step is not known."""
        place = getattr(self.episode, "place", None)
        if place is not None and place < len(self._steps) and key in (self._steps[place][0], self._steps[place][:2]):
            return int(self._first + place)
        return -1 - self._first

    def _cell(self, key: Any) -> int:
        try:
            return self._keys[key]
        except (KeyError, TypeError):
            raise UnknownLabel(
                f"{self._method} used values[{key!r}], but values has only {listing(self._keys)}. A step is {_STEP}."
            ) from None
