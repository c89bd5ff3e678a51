"""Experience from an environment that has to be stepped: played once, and kept for rereading."""

import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from vhat.data.episodes import NOWHERE, Episodes
from vhat.data.labels import Labels
from vhat.data.model import Model
from vhat.data.policy import Policy, TablePolicy
from vhat.data.probabilities import numbers
from vhat.errors import InputError
from vhat.runtime.kernels import Codes, Flags, Floats, Integers
from vhat.runtime.progress import progress
from vhat.runtime.threads import cores
from vhat.simulation.budget import Budget
from vhat.simulation.spaces import Members, OneState, member_count
from vhat.simulation.stepping import Played

_IN_MEMORY = 64 << 20
"""Bytes of a recording that may stay in memory. A longer one moves to a temporary file."""
_SLOW_SECONDS = 5.0
"""Stepping for this long on one process is worth the start of some workers."""


class LiveRun:
    """A recording. Its states get their final codes only when all have been seen."""

    onward, known_markov, time_unit, may_have_many_cuts = None, False, None, True

    def __init__(
        self,
        played: Iterable[Played],
        states: Members,
        actions: Members | None,
        budget: Budget,
        model: Model | None,
        policy: Policy | None,
    ) -> None:
        self.model, self.budget, self._policy = model, budget, policy
        self._numbered_states, self._numbered_actions = states, actions
        self._tape = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._tape.close)
        self._places: list[tuple[int, int]] = []
        self._episodes, self._seconds = 0, 0.0
        with progress("Stepping", budget.total) as advance:
            for batch in played:
                self._record(batch)
                advance(len(batch.states if budget.steps else batch.stops))
        self.states, self._state_codes = states.in_order()
        self.actions: Labels | None = None
        self._action_codes: Codes | None = None
        if actions is not None:
            self.actions, self._action_codes = actions.in_order()

    @property
    def notes(self) -> tuple[str, ...]:
        """A suggestion, if workers would have saved time."""
        if self._seconds < _SLOW_SECONDS or cores() < 2:
            return ()
        return (f"The environment was stepped on one core. workers={cores()} would share that among processes.",)

    def _record(self, batch: Played) -> None:
        self._seconds += batch.seconds
        states, actions = np.fromiter(batch.states, np.uint32), None
        rewards = numbers(batch.rewards, "The environment's rewards").ravel()
        if len(rewards) != len(states):
            raise InputError("The environment gives several rewards at each step. Combine them into one.")
        if len(bad := np.flatnonzero(~np.isfinite(rewards))):
            state = self._numbered_states.label(int(states[bad[0]]))
            raise InputError(f"The environment paid {rewards[bad[0]]} in the state {state!r}. Make it finite.")
        if self._numbered_actions is not None:
            encode = self._numbered_actions.encoder(batch.actions[0])
            actions = np.fromiter(map(encode, batch.actions), np.uint32)
        offsets = np.array([0, *batch.stops])
        ended = np.array(batch.ended, bool).ravel()
        final = np.array(batch.final)
        self.budget.check_cut(int(np.diff(offsets)[~ended].max(initial=0)))
        self._places.append((self._tape.tell(), self._episodes))
        self._episodes += len(ended)
        propensities = np.array(batch.propensities) if batch.propensities else None
        pickle.dump((states, rewards, offsets, ended, final, actions, propensities), self._tape)

    def with_propensities(self, log: Episodes) -> Episodes:
        """All of this run's episodes, with the probability of each action if the policy tells it.

        Those of a function are there already, since they were recorded as it gave them.
        """
        if self._numbered_actions is None or log.actions is None:
            return log
        if isinstance(self._policy, TablePolicy) and isinstance(self._numbered_states, OneState):
            return log
        if isinstance(self._policy, TablePolicy) and len(log.actions) > 1:
            are_visited = log.are_visited()
            table = self._policy.over(log.states.taken(np.flatnonzero(are_visited).astype(np.uint32)), log.actions)
            rows = are_visited.cumsum() - 1
            return replace(log, propensities=table[rows[log.state_codes], log.action_codes])
        count = member_count(self._numbered_actions.space) or 1
        if self._policy is None and 0 < 1 / count < 1:  # In a vast space the share rounds to 0.
            return replace(log, propensities=np.full(log.steps, 1 / count))
        return log

    def seen_only(self) -> Self:
        """The run with only the states that its episodes met, if its space lists far more."""
        if self.model is not None or len(self.states) < 10_000 + 2 * len(self._state_codes):
            return self
        own = copy(self)
        seen, codes = np.unique(self._state_codes, return_inverse=True)
        own.states = Labels(self.states.names, [self.states[code] for code in seen])
        own._state_codes = codes.astype(np.uint32)
        return own

    def parts(self) -> Iterator[Callable[[], Episodes]]:
        for place, first in self._places:
            self._tape.seek(place)
            yield partial(self._chunk, first, *pickle.load(self._tape))

    def _chunk(
        self,
        first: int,
        states: Codes,
        rewards: Floats,
        offsets: Integers,
        ended: Flags,
        final: Integers,
        actions: Codes,
        propensities: Floats | None,
    ) -> Episodes:
        final = np.where(final < 0, NOWHERE, self._state_codes[final].astype(np.int64))
        taken = None if self._action_codes is None else self._action_codes[actions]
        return Episodes(
            self.states,
            self._state_codes[states],
            rewards,
            offsets,
            ended,
            final,
            self.actions,
            taken,
            propensities,
            first=first,
        )
