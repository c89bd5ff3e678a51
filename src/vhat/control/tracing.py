"""A control method's updates, or value iteration's, as a `Trace`."""

from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np

from vhat.control.diary import Diary
from vhat.control.method import Control, Needs
from vhat.control.rounds import first_values, value_iteration
from vhat.control.solution import Solution
from vhat.data.episodes import NOWHERE, Episodes
from vhat.errors import InputError
from vhat.inference.stepwise.initial import initial_values, known_part
from vhat.inference.stepwise.step_size import Schedule
from vhat.methods.dp import DP
from vhat.results.trace import MOST_UPDATES, Trace, Updates, too_many_updates
from vhat.runtime.kernels import Flags, Floats, Integers


def traced(method: Control | DP, solve: Callable[..., Solution]) -> Trace:
    """The trace of ``solve(method=method)``, where `solve` is `optimize` with its other arguments, and no features."""
    if isinstance(method, DP):
        return _of_sweeps(method, solve)
    recorder = Recorder(method)
    solution = solve(method=recorder)
    return (recorder.successor or recorder).trace(solution)


class Recorder(Control):
    """Stands in for a method, and gives its agent a diary."""

    def __init__(self, method: Control) -> None:
        self.method, self.alpha, self.epsilon, self.init = method, method.alpha, method.epsilon, method.init
        self.successor: Recorder | None = None

    def __str__(self) -> str:
        return str(self.method)

    @property
    def explores_by_state(self) -> bool:
        return self.method.explores_by_state

    def exploration(self) -> Schedule:
        return self.method.exploration()

    def rule(self) -> tuple[Any, Needs]:
        return self.method.rule()

    def for_simulator(self) -> Control:
        chosen = self.method.for_simulator()
        if chosen is self.method:
            return self
        self.successor = Recorder(chosen)
        return self.successor

    def watched_by(self) -> "Recorder":
        return self

    def open(self, q: Floats) -> Diary:
        """Memory is taken only as the diary fills."""
        self._diary = Diary.empty(MOST_UPDATES, q.ravel())
        return self._diary

    def check_room(self) -> None:
        if max(self._diary.size[0], self._diary.journal.size[0]) > MOST_UPDATES:
            raise too_many_updates()

    def close(self, rows: Integers, available: Flags, ends: Flags) -> None:
        """For each of the solution's states: its row in the agent's table, its actions, and whether it is an end."""
        self.check_room()
        self._codes = np.zeros(rows.max() + 1, np.uint32)
        self._codes[rows[::-1]] = np.arange(len(rows))[::-1]
        self._available, self._ends = available, ends

    def trace(self, solution: Solution) -> Trace:
        estimate, journal = solution.estimate, self._diary.journal
        states, actions, made = estimate.state_labels, estimate.action_labels, int(journal.size[0])
        assert actions is not None
        state, action, next_state, age, ended, made_before = self._diary.steps[: self._diary.size[0]].T
        if ((age[1:] != 0) & (age[1:] != age[:-1] + 1)).any() or (state[1:] != next_state[:-1])[age[1:] > 0].any():
            raise InputError("A trace follows one episode at a time. Give one environment, and not a vector of them.")
        offsets = np.append(np.flatnonzero(age == 0), len(age))
        has_ended, stops = ended[offsets[1:] - 1] != 0, next_state[offsets[1:] - 1]
        is_listed = (stops >= 0) & (stops < len(self._codes))
        final = self._codes[np.where(is_listed, stops, 0)].astype(np.int64)
        episodes = Episodes(
            states=states,
            state_codes=self._codes[state],
            rewards=self._diary.rewards[: len(age)].copy(),
            offsets=offsets,
            ended=has_ended,
            final=np.where(is_listed & (~has_ended | self._ends[final]), final, NOWHERE),
            actions=actions,
            action_codes=action.astype(np.uint32),
        )

        steps, (rows, chosen) = journal.steps[:made], np.divmod(journal.cells[:made], len(actions))
        old, target, new, step_size = journal.figures[:, :made].copy()
        updates = Updates(
            episode=((age == 0).cumsum() - 1)[steps],
            step=age[steps].astype(np.int64),
            after=age.astype(np.int64).repeat(np.diff(made_before, append=made)),
            cell=self._codes[rows] * len(actions) + chosen,
            old=old,
            target=target,
            new=new,
            step_size=step_size,
        )
        initial = np.where(self._available, initial_values(known_part(self.init, states), states, actions), np.nan)
        initial[self._ends] = 0
        return Trace(
            method=self.method,
            estimate=estimate,
            initial=initial,
            updates=updates,
            episodes=episodes,
            model=solution.model,
            is_control=True,
        )


def _of_sweeps(method: DP, solve: Callable[..., Solution]) -> Trace:
    if method.sweeps is None or method.solver == "policy-iteration":
        raise InputError("Only value iteration's sweeps are updates to trace. Give DP(sweeps=10), with no solver.")
    first = solve(method=DP(sweeps=0, init=method.init))
    model, gamma = first.model, first.estimate.question.gamma
    assert model is not None
    cells = np.flatnonzero(model.available & ~model.only_ends[:, None])
    if method.sweeps * len(cells) > MOST_UPDATES:
        raise too_many_updates()
    targets, values = np.empty((method.sweeps, len(cells))), np.empty((method.sweeps + 1, len(cells)))
    values[0] = first_values(method, model).flat[cells]
    for i, (target, q) in enumerate(islice(value_iteration(method, model, gamma), method.sweeps)):
        targets[i], values[i + 1] = target.flat[cells], q.flat[cells]
    sweep, step = np.indices(targets.shape).reshape(2, -1)
    figures = values[:-1].ravel(), targets.ravel(), values[1:].ravel(), np.full(targets.size, float(method.alpha))
    return Trace(
        method=method,
        estimate=solve(method=method).estimate,
        initial=first.estimate.values,
        updates=Updates(sweep, step, step, cells[step], *figures),
        sweeps=method.sweeps,
        model=model,
        is_control=True,
        start_shares=model.start,
    )
