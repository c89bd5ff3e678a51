"""Stepping in blocks of episodes. Each has seeds of its own, so it is the same wherever it is played."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, pairwise, takewhile
from typing import Any, NamedTuple

import numpy as np

from vhat.data.episodes import NOWHERE
from vhat.data.labels import Labels
from vhat.data.model import Model
from vhat.data.policy import FunctionPolicy, Policy
from vhat.errors import InputError
from vhat.runtime.executors import spread_out
from vhat.simulation.action_sampling import Chooser
from vhat.simulation.budget import Budget
from vhat.simulation.lockstep import MOST_COPIES, copies_of, play_together
from vhat.simulation.randomness import pack, unpack
from vhat.simulation.spaces import Members, is_vector
from vhat.simulation.stepping import Played, play, play_many

_FIRST_BLOCK = 16
_MOST_EVEN_BLOCKS = 64


class Block(NamedTuple):
    """The episodes from the `first` on, as many as the `budget` allows."""

    number: int
    first: int
    budget: Budget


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

    @property
    def takes_batches(self) -> bool:
        """Whether copies are to be made for the policy. One with a memory has room only for the copies it was given."""
        is_batched = isinstance(self.policy, FunctionPolicy) and self.policy.batched and self.policy.reset is None
        return is_batched and self.make is not None and not is_vector(self.env)

    def played(self, budget: Budget, executor: Executor | None) -> Iterator[Played]:
        is_one_sequence = budget.steps or is_vector(self.env)
        firsts = _even_firsts if self.takes_batches else _growing_firsts
        blocks = [Block(0, 0, budget)] if is_one_sequence else _blocks(budget, firsts(budget.total))
        if executor is None:
            return _timed(self.play(blocks)) if len(blocks) > 1 else self.play(blocks)
        if is_one_sequence:
            raise InputError(
                "To step an environment on workers or an executor, give a single one and a number of episodes: a "
                "vector environment, or a number of steps, is one sequence that cannot be shared out."
            )
        packed = self._packed()
        jobs = [partial(_apart, packed, self.seeds, block) for block in blocks]
        return self._renumbered(spread_out(jobs, executor, "Stepping"))

    def play(self, blocks: list[Block]) -> Iterator[Played]:
        """Some blocks, one after another, in this process."""
        if not (self.takes_batches and self.make):
            loop = play_many if is_vector(self.env) else play
            for number, first, budget in blocks:
                seed = self.seeds[0] + (first if budget.is_paired else number)
                yield from loop(self.env, self._chooser(number), self.states, budget, seed)
            return
        largest = max((block.budget for block in blocks), key=lambda budget: budget.total)
        with copies_of(self.env, self.make, largest) as envs:
            for number, first, budget in blocks:
                yield from play_together(envs, self._chooser(number), self.states, budget, self.seeds[0] + first)

    def _chooser(self, block: int) -> Chooser:
        space = getattr(self.env, "single_action_space" if is_vector(self.env) else "action_space", None)
        seed = self.seeds[1] + block
        return Chooser(self.policy, self.states, self.actions, space, self.model, seed, self.keeps_propensities)

    def _packed(self) -> bytes:
        """Each job unpacks a copy of its own, even on a thread. It makes an environment that cannot be sent."""
        function = self.policy.function if isinstance(self.policy, FunctionPolicy) else None
        try:
            if not self.takes_batches:
                return pack((replace(self, make=None), {}), function)
            return pack((self, _registration(self.env)), function)
        except InputError:
            if self.make is None:
                raise
            return pack((replace(self, env=None), _registration(self.env)), function)

    def _renumbered(self, blocks: Iterator[tuple[list[Played], Any]]) -> Iterator[Played]:
        for batches, seen in blocks:
            numbers = np.array([*self.states.numbers_of(seen), NOWHERE])
            for batch in batches:
                yield replace(batch, states=numbers[batch.states].tolist(), final=numbers[batch.final].tolist())


def _growing_firsts(episodes: int) -> list[int]:
    """Blocks grow, so that a short run has several and a long one not too many."""
    return list(takewhile(lambda first: first < episodes, (_FIRST_BLOCK * k**2 for k in count())))


def _even_firsts(episodes: int) -> list[int]:
    """Blocks that fill a batch. Their number is a power of two, so that 2, 4 or 8 workers finish together."""
    blocks = 2 if episodes > _FIRST_BLOCK else 1
    while 2 * blocks <= min(episodes // MOST_COPIES, _MOST_EVEN_BLOCKS):
        blocks *= 2
    return [episodes * number // blocks for number in range(blocks)]


def _blocks(budget: Budget, firsts: list[int]) -> list[Block]:
    bounds = enumerate(pairwise([*firsts, budget.total]))
    return [Block(number, first, replace(budget, episodes=stop - first)) for number, (first, stop) in bounds]


def _timed(batches: Iterator[Played]) -> Iterator[Played]:
    began = time.perf_counter()
    for batch in batches:
        yield replace(batch, seconds=time.perf_counter() - began)
        began = time.perf_counter()


def _registration(env: Any) -> dict[str, Any]:
    """An environment's entry in Gymnasium's registry. A worker lacks those that the user's script added."""
    import gymnasium as gym

    name = getattr(getattr(getattr(env, "unwrapped", env), "spec", None), "id", None)
    return {name: gym.registry[name]} if name in gym.registry else {}


def _apart(packed: bytes, seeds: tuple[int, int], block: Block) -> tuple[list[Played], Any]:
    player, registration = unpack(packed, [*seeds, block.number])
    if registration:
        import gymnasium as gym

        gym.registry.update(registration)
    with ExitStack() as stack:
        if player.env is None:
            player = replace(player, env=player.make())
            if hasattr(player.env, "close"):
                stack.callback(player.env.close)
        return list(player.play([block])), player.states.seen()
