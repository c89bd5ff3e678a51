"""Stepping in blocks of episodes. Each has seeds of its own, so it is the same wherever it is played."""

import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, takewhile
from typing import Any

import numpy as np

from vhat.data.episodes import NOWHERE
from vhat.data.labels import Labels
from vhat.data.model import Model
from vhat.data.policy import FunctionPolicy, Policy
from vhat.errors import InputError
from vhat.runtime.executors import packed, spread_out
from vhat.simulation.action_sampling import Chooser
from vhat.simulation.budget import Budget
from vhat.simulation.spaces import Members, is_vector
from vhat.simulation.stepping import Played, play, play_many

_FIRST_BLOCK = 16


@dataclass(frozen=True)
class Player:
    """An environment and a policy. `states` numbers the observations as they turn up."""

    env: Any
    policy: Policy | None
    states: Members
    actions: Labels | None
    model: Model | None
    seeds: tuple[int, int]
    with_actions: bool
    make: Callable[[], Any] | None = None
    """Makes another copy of the environment. It is None if the user gave an instance."""

    @property
    def keeps_propensities(self) -> bool:
        """Only a function's must be kept step by step: called again, it might give others."""
        gives_them = isinstance(self.policy, FunctionPolicy) and self.policy.probabilities
        return self.with_actions and gives_them and len(self.actions or ()) > 1

    def played(self, budget: Budget, executor: Executor | None) -> Iterator[Played]:
        is_one_sequence = budget.steps or is_vector(self.env)
        blocks = list(enumerate([budget] if is_one_sequence else _blocks(budget)))
        if executor is None:
            return (batch for block in blocks for batch in self.block(*block))
        if is_one_sequence:
            raise InputError(
                "To step an environment on an executor, give a single one and a number of episodes: a vector "
                "environment, or a number of steps, is one sequence that cannot be shared out."
            )
        packed = self._packed()
        return self._renumbered(spread_out([partial(_apart, packed, *block) for block in blocks], executor, "Stepping"))

    def block(self, number: int, budget: Budget) -> Iterator[Played]:
        world_seed, policy_seed = (seed + number for seed in self.seeds)
        space = getattr(self.env, "single_action_space" if is_vector(self.env) else "action_space", None)
        chooser = Chooser(
            self.policy, self.states, self.actions, space, self.model, policy_seed, self.keeps_propensities
        )
        return (play_many if is_vector(self.env) else play)(self.env, chooser, self.states, budget, world_seed)

    def _packed(self) -> bytes:
        """Each job unpacks a copy of its own, even on a thread."""
        return packed(self, "The environment or the policy")

    def _renumbered(self, blocks: Iterator[tuple[list[Played], Any]]) -> Iterator[Played]:
        for batches, seen in blocks:
            numbers = np.array([*self.states.numbers_of(seen), NOWHERE])
            for batch in batches:
                yield replace(batch, states=numbers[batch.states].tolist(), final=numbers[batch.final].tolist())


def _blocks(budget: Budget) -> list[Budget]:
    """Blocks grow, so that a short run has several and a long one not too many."""
    firsts = list(takewhile(lambda first: first < budget.total, (_FIRST_BLOCK * k**2 for k in count())))
    return [replace(budget, episodes=size) for size in np.diff([*firsts, budget.total]).tolist()]


def _apart(packed: bytes, number: int, budget: Budget) -> tuple[list[Played], Any]:
    player = pickle.loads(packed)
    return list(player.block(number, budget)), player.states.seen()
