"""The chance of an ending is the value of a reward of 1 for ending there."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vhat.data.episodes import NOWHERE, Episodes
from vhat.data.labels import Labels
from vhat.data.large_log import Stream
from vhat.data.model import Model
from vhat.data.shards import Sharded, View, edited
from vhat.runtime.kernels import Integers

UNNAMED = "end"
"""What results call an end that shows no state."""


@dataclass(frozen=True)
class Ending:
    """A terminal state, or None for an end that shows no state."""

    state: Any

    @property
    def name(self) -> Any:
        return UNNAMED if self.state is None else self.state

    def code_among(self, states: Labels) -> int | None:
        return NOWHERE if self.state is None else states.find(self.state)

    def paid_in(self, log: Episodes | Stream) -> Episodes | Stream:
        """The log with this ending as its only reward."""
        return self.paid(log) if isinstance(log, Episodes) else _PaidStream(log, self)

    def paid(self, chunk: Episodes) -> Episodes:
        """A chunk with this ending as its only reward."""
        outcomes = (chunk.ended & (chunk.final == self.code_among(chunk.states))).astype(float)
        rewards = np.zeros(chunk.steps)
        rewards[chunk.last_steps] = outcomes
        at_ends = None if chunk.durations is None else outcomes
        return replace(chunk, rewards=rewards, outcomes=at_ends, accrued=None, reward_unit=None)

    def paid_by(self, model: Model) -> Model:
        """The model with this ending as its only reward."""
        is_it = model.ends & (finals_of(model) == self.code_among(model.states))
        return replace(model, reward=is_it.astype(float), noise=None)


def finals_of(model: Model) -> Integers:
    """For each of a model's outcomes, the state that is seen next, or `NOWHERE`."""
    return np.append(model.observed, NOWHERE)[model.next_state]


class _PaidStream(View):
    def __init__(self, stream: Stream, ending: Ending) -> None:
        super().__init__(stream, edited(stream, ending.paid).parts)
        self.steps, self.notes, self.in_order = stream.steps, stream.notes, stream.in_order
        self._stream, self._ending, self.episode_columns = stream, ending, stream.episode_columns

    def __len__(self) -> int:
        return len(self._stream)

    def sharded(self, executor: Executor | None) -> Sharded:
        found = edited(self._stream.sharded(executor), self._ending.paid)
        assert isinstance(found, Sharded)
        return found
