"""A policy that depends on the number of steps left."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from vhat.data.labels import Labels, plain
from vhat.data.model import Model
from vhat.data.policy import Listed, TablePolicy, action_code, missing_entry
from vhat.errors import InputError, count
from vhat.output import printing
from vhat.runtime.kernels import Integers

if TYPE_CHECKING:
    import polars as pl

MOST_ENTRIES = 50_000_000


@dataclass(frozen=True, eq=False, repr=False)
class TimedPolicy(Listed):
    """``chosen[steps_left - 1, state]`` is the code of an action, or −1 for no entry."""

    states: Labels
    actions: Labels
    chosen: Integers

    @property
    def horizon(self) -> int:
        return len(self.chosen)

    def __call__(self, observation: Any, steps_left: int | None = None) -> Any:
        """The action to take, by default with the whole horizon left."""
        left = self.horizon if steps_left is None else count("steps_left", steps_left, most=self.horizon)
        state = self.states.find(observation)
        if state is None or self.chosen[left - 1, state] < 0:
            raise missing_entry(plain(observation))
        return self.actions[self.chosen[left - 1, state]]

    def table(self) -> pl.DataFrame:
        """A row for each state and number of steps left: the state's columns, `steps_left` and `action`."""
        import polars as pl

        states, times = np.nonzero(self.chosen.T >= 0)
        figures = [pl.Series("steps_left", times + 1), *self.action_columns(self.chosen[times, states])]
        return printing.side_by_side(self.states.frame[states].get_columns(), figures)

    def unrolled(self, model: Model, horizon: int | None) -> tuple[Model, TablePolicy]:
        """The model with the steps left as a part of its state, in which this is an ordinary policy.

        The states with the whole horizon left come last.
        """
        left, size, seen = count("horizon", horizon or self.horizon, most=self.horizon), model.size, len(model.states)
        if left * len(model.reward) > MOST_ENTRIES:
            raise InputError(
                f"With the steps left, this model has over {MOST_ENTRIES:,} outcomes. Use a shorter horizon."
            )
        layers = np.arange(left).repeat(len(model.reward))
        following = np.tile(model.next_state, left)
        labels = [plain((state, steps)) for steps in range(1, left + 1) for state in model.states]
        states = Labels([*model.states.names, "steps_left"], labels)
        unrolled = replace(
            model,
            states=states,
            offsets=np.append(0, np.tile(np.diff(model.offsets), left).cumsum()),
            probability=np.tile(model.probability, left),
            next_state=np.where((layers == 0) | (following < 0), -1, following + (layers - 1) * size),
            reward=np.tile(model.reward, left),
            ends=np.tile(model.ends, left) | (layers == 0),
            noise=None if model.noise is None else np.tile(model.noise, left),
            start=np.append(np.zeros((left - 1) * size), model.start),
            observed=(np.arange(left)[:, None] * seen + model.observed).ravel(),
            policy=None,
            max_steps=None,
        )
        rows = np.array([-1 if (row := self.states.find(state)) is None else row for state in model.states])
        codes = np.array([*(action_code(action, model.actions) for action in self.actions), -1])
        chosen = np.where(rows < 0, -1, codes[self.chosen[:left, rows]]).ravel()
        return unrolled, TablePolicy(states, model.actions, 1.0 * (chosen[:, None] == np.arange(len(model.actions))))
