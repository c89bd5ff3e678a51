"""A policy that depends on the number of steps left."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from vhat.data.labels import Labels, plain
from vhat.data.model import Model
from vhat.data.policy import Listed, TablePolicy, action_code, drawn, missing_entry
from vhat.errors import InputError, count
from vhat.numerics.policy_tables import one_hot
from vhat.output import printing
from vhat.runtime.kernels import Floats, Integers

if TYPE_CHECKING:
    import polars as pl

MOST_ENTRIES = 50_000_000


@dataclass(frozen=True, eq=False, repr=False)
class TimedPolicy(Listed):
    """``chosen[steps_left - 1, state]`` is the code of an action, or −1 for no entry.

    A policy that is random somewhere also has ``probabilities[steps_left - 1, state, action]``.
    `chosen` is then the likeliest action.
    """

    states: Labels
    actions: Labels
    chosen: Integers
    probabilities: Floats | None = None
    learned_from: str | None = None

    @classmethod
    def from_probabilities(
        cls, states: Labels, actions: Labels, probabilities: Floats, learned_from: str | None = None
    ) -> TimedPolicy:
        """From a (states, actions) table for each number of steps left, from 1 up."""
        tables = np.array([TablePolicy(states, actions, table).probabilities for table in probabilities])
        chosen = np.where(tables.any(axis=2), tables.argmax(axis=2), -1)
        is_random = ((tables > 0).sum(axis=2) > 1).any()
        return cls(states, actions, chosen, tables if is_random else None, learned_from)

    @property
    def horizon(self) -> int:
        return len(self.chosen)

    def __call__(self, observation: Any, steps_left: int | None = None) -> Any:
        """The action to take, by default with the whole horizon left."""
        left = self.horizon if steps_left is None else count("steps_left", steps_left, most=self.horizon)
        state = self.states.find(observation)
        if state is None or self.chosen[left - 1, state] < 0:
            raise missing_entry(plain(observation))
        if self.probabilities is not None:
            return self.actions[drawn(self.probabilities[left - 1, state])]
        return self.actions[self.chosen[left - 1, state]]

    def table(self) -> pl.DataFrame:
        """A row for each state and number of steps left: the state's columns, `steps_left` and `action`.

        A random policy has a row for each action that may be taken, with its `probability`.
        """
        import polars as pl

        if self.probabilities is None:
            states, times = np.nonzero(self.chosen.T >= 0)
            actions, chances = self.chosen[times, states], []
        else:
            states, times, actions = np.nonzero(self.probabilities.swapaxes(0, 1))
            chances = [pl.Series("probability", self.probabilities[times, states, actions])]
        figures = [pl.Series("steps_left", times + 1), *self.action_columns(actions), *chances]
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
        if self.probabilities is not None:
            tables = (TablePolicy(self.states, self.actions, table) for table in self.probabilities[:left])
            stacked = np.vstack([table.over(model.states, model.actions) for table in tables])
            return unrolled, TablePolicy(states, model.actions, stacked)
        rows = np.array([-1 if (row := self.states.find(state)) is None else row for state in model.states])
        codes = np.array([*(action_code(action, model.actions) for action in self.actions), -1])
        chosen = np.where(rows < 0, -1, codes[self.chosen[:left, rows]]).ravel()
        return unrolled, TablePolicy(states, model.actions, one_hot(chosen, len(model.actions)))
