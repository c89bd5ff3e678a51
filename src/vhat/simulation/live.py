"""Experience from an environment that has to be stepped: played once, and kept for rereading."""

import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from vhat.core.episodes import CHUNK_STEPS, NOWHERE, Episodes
from vhat.core.errors import InputError
from vhat.core.model import Model
from vhat.core.probabilities import numbers
from vhat.core.progress import progress
from vhat.simulation.budget import Budget
from vhat.simulation.spaces import Numbering
from vhat.simulation.stepping import Trajectory

_IN_MEMORY = 64 << 20
"""Bytes of a recording that may stay in memory. A longer one moves to a temporary file."""


class LiveRun:
    """A recording. Its states get their final codes only when all have been seen."""

    onward = None

    def __init__(
        self, played: Iterable[Trajectory], states: Numbering, actions: Numbering | None, budget: Budget, model: Model | None
    ) -> None:
        self.model, self.budget, self.longest_cut = model, budget, 0
        self._numbered_states, self._numbered_actions = states, actions
        self._tape = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._tape.close)
        self._places: list[int] = []
        batch, steps = [], 0
        with progress("Stepping", budget.total) as advance:
            for episode in played:
                length = len(episode.states)
                if not episode.ended and length > self.longest_cut:
                    self.longest_cut = length
                    budget.check_cut(length)
                batch.append(episode)
                steps += length
                advance(length if budget.steps else 1)
                if steps >= CHUNK_STEPS // 32:
                    self._record(batch)
                    batch, steps = [], 0
        if batch:
            self._record(batch)
        self.states, self._state_codes = states.in_order()
        self.actions, self._action_codes = actions.in_order() if actions is not None else (None, None)

    def _record(self, batch: list[Trajectory]) -> None:
        def joined(field: str) -> list[Any]:
            return list(chain.from_iterable(getattr(episode, field) for episode in batch))

        states, actions = np.array(joined("states"), np.uint32), None
        rewards = numbers(joined("rewards"), "The environment's rewards").ravel()
        if len(rewards) != len(states):
            raise InputError("The environment gives several rewards at each step. Combine them into one.")
        if len(bad := np.flatnonzero(~np.isfinite(rewards))):
            state = self._numbered_states.labels[states[bad[0]]]
            raise InputError(f"The environment paid {rewards[bad[0]]} in the state {state!r}. Make it finite.")
        if self._numbered_actions is not None:
            taken = joined("actions")
            actions = np.fromiter(map(self._numbered_actions.encoder(taken[0]), taken), np.uint32)
        offsets = np.cumsum([0, *(len(episode.states) for episode in batch)])
        ended = np.array([episode.ended for episode in batch], bool).ravel()
        final = np.array([episode.final for episode in batch])
        self._places.append(self._tape.tell())
        pickle.dump((states, rewards, offsets, ended, final, actions), self._tape)

    def chunks(self) -> Iterator[Episodes]:
        finals = np.append(self._state_codes, NOWHERE)
        for place in self._places:
            self._tape.seek(place)
            states, rewards, offsets, ended, final, actions = pickle.load(self._tape)
            if self._action_codes is not None:
                actions = self._action_codes[actions]
            yield Episodes(
                self.states, self._state_codes[states], rewards, offsets, ended, finals[final], self.actions, actions
            )
