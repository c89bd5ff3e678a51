"""Something that episodes can be drawn from: a model, a Gymnasium environment, or both."""

import inspect
import pickle
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, takewhile
from typing import Any, Self

import numpy as np

from vhat.core.chain import Chain
from vhat.core.episodes import NOWHERE
from vhat.core.errors import InputError
from vhat.core.labels import Labels
from vhat.core.model import Model
from vhat.core.policy import FunctionPolicy, Policy, TablePolicy
from vhat.core.recording import fresh_seed
from vhat.core.threads import spread_out
from vhat.simulation.budget import Budget
from vhat.simulation.choosing import Chooser
from vhat.simulation.compiled import CompiledRun
from vhat.simulation.live import LiveRun
from vhat.simulation.model_env import ModelEnv
from vhat.simulation.spaces import Members, Vectors, is_vector, listed, part_names
from vhat.simulation.stepping import Played, play, play_many


@dataclass(frozen=True)
class Simulator:
    """Takes the compiled path wherever the model and the policy are both tables, and steps otherwise.

    `states` and `actions` are None where the space has no list of its members.
    """

    model: Model | None
    env: Any
    states: Labels | None
    actions: Labels | None
    time_limit: int | None

    @classmethod
    def of_model(cls, model: Model, env: Any = None) -> Self:
        return cls(model, env, model.states, model.actions, model.max_steps)

    @classmethod
    def of_env(cls, env: Any) -> Self:
        from vhat.simulation import toy_text

        observations, actions = _spaces(env)
        try:
            inspect.signature(env.reset).bind(seed=0)
        except TypeError:
            raise InputError(
                "The environment's reset must take a seed: reset(self, *, seed=None, options=None)."
            ) from None
        if model := toy_text.compiled(env):
            return cls.of_model(model, env)
        return cls(None, env, listed(observations, "state"), listed(actions, "action"), toy_text.time_limit(env))

    def known_model(self, purpose: str) -> Model:
        """The model, which `purpose` cannot do without."""
        if self.model is None:
            raise InputError(
                f"{purpose} needs a model, and this environment can only be stepped: it is not one of "
                "Gymnasium's toy-text environments, or a wrapper or an option changes its rules. "
                "Describe it with vhat.Model, or learn from its own episodes."
            )
        return self.model

    def starting_from(self, start: Any) -> Self:
        """The same simulator, with episodes that begin in another state or distribution."""
        return self if start is None else self.of_model(self.known_model("start").starting_from(start))

    def run(
        self,
        policy: Policy | None,
        budget: Budget,
        seed: Any,
        *,
        with_actions: bool,
        must_end: bool = False,
        executor: Executor | None = None,
    ) -> CompiledRun | LiveRun:
        """Episodes under a policy. With `must_end`, refuse one that is known to earn rewards for ever.

        An `executor` takes over the stepping, if there is any.
        """
        # One seed shared by the environment and the policy would correlate their draws.
        world_seed, policy_seed = seeds(seed)
        budget = budget.settled(self.time_limit)
        if self.model is None or isinstance(policy, FunctionPolicy):
            return self._step(policy, budget, (world_seed, policy_seed), with_actions, executor)
        chain = Chain(self.model, policy if isinstance(policy, TablePolicy) else None)
        if must_end:
            chain.require_finite_values()
        if not budget.max_steps and chain.may_never_end:
            budget = budget.for_endless_episodes()
        return CompiledRun(chain, budget, world_seed, with_actions)

    @property
    def is_continuous(self) -> bool:
        return self.env is not None and part_names(_spaces(self.env)[0], "state") is None

    def members(self) -> Members:
        """A fresh numbering of the environment's observations."""
        if self.env is None:
            return Members(self.known_model("Sampling").states.names, self.states)
        space = _spaces(self.env)[0]
        if names := part_names(space, "state"):
            return Members(self.states.names if self.states else names, listed(space, "state"), space)
        if not space.is_np_flattenable:
            raise InputError(f"Observations from {space} have no fixed size. Wrap the environment to give them one.")
        return Vectors("state", space)

    def _step(
        self,
        policy: Policy | None,
        budget: Budget,
        keys: tuple[int, int],
        with_actions: bool,
        executor: Executor | None,
    ) -> LiveRun:
        if self.env is None and Chain(self.known_model("Sampling"), None).may_never_end:
            budget = budget.for_endless_episodes()
        states, blocks = self.members(), [(0, budget)] if budget.steps or is_vector(self.env) else _blocks(budget)
        if executor is None:
            played = self.played(policy, states, blocks, keys)
        elif budget.steps or is_vector(self.env):
            raise InputError(
                "To step an environment on an executor, give a single one and a number of episodes: a vector "
                "environment, or a number of steps, is one sequence that cannot be shared out."
            )
        else:
            packed = _packed(self, policy)
            jobs = [partial(_played_apart, packed, block, keys) for block in blocks]
            played = _renumbered(spread_out(jobs, executor, "Stepping"), states)
        actions = self._action_members() if with_actions else None
        return LiveRun(played, states, actions, budget, self.model if states.known else None)

    def played(
        self, policy: Policy | None, states: Members, blocks: list[tuple[int, Budget]], keys: tuple[int, int]
    ) -> Iterator[Played]:
        """Each numbered block of episodes has seeds of its own, so it is the same wherever it is played."""
        env, space = (
            (ModelEnv(self.known_model("Sampling")), None) if self.env is None else (self.env, _spaces(self.env)[1])
        )
        for number, budget in blocks:
            chooser = Chooser(policy, states, self.actions, space, self.model, keys[1] + number)
            yield from (play_many if is_vector(env) else play)(env, chooser, states, budget, keys[0] + number)

    def _action_members(self) -> Members | None:
        if self.env is None:
            return Members(self.known_model("Sampling").actions.names, self.actions)
        space = _spaces(self.env)[1]
        if names := part_names(space, "action"):
            return Members(names, self.actions, space)
        return Vectors("action", space) if space.is_np_flattenable else None


def _blocks(budget: Budget) -> list[tuple[int, Budget]]:
    """Blocks grow, so that a short run has several and a long one not too many."""
    total = budget.total
    numbers = takewhile(lambda k: 16 * k**2 < total, count())
    return [(k, replace(budget, episodes=min(16 * (k + 1) ** 2, total) - 16 * k**2)) for k in numbers]


def _packed(world: Simulator, policy: Policy | None) -> bytes:
    """Each job unpacks a copy of its own, even on a thread."""
    import cloudpickle

    try:
        return cloudpickle.dumps((world, policy))
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"The environment or the policy cannot be sent to a worker: {error}. Leave out the executor."
        ) from None


def _played_apart(packed: bytes, block: tuple[int, Budget], keys: tuple[int, int]) -> tuple[list[Played], list[Any]]:
    world, policy = pickle.loads(packed)
    states = world.members()
    return list(world.played(policy, states, [block], keys)), states.labels


def _renumbered(blocks: Iterator[tuple[list[Played], list[Any]]], states: Members) -> Iterator[Played]:
    for batches, labels in blocks:
        numbers = np.array([*map(states.__getitem__, labels), NOWHERE])
        for batch in batches:
            yield replace(batch, states=numbers[batch.states].tolist(), final=numbers[batch.final].tolist())


def _spaces(env: Any) -> tuple[Any, Any]:
    if is_vector(env):
        return env.single_observation_space, env.single_action_space
    if any(getattr(env, name, None) is None for name in ("observation_space", "action_space")):
        raise InputError("The environment needs an observation_space and an action_space, such as Discrete(5).")
    return env.observation_space, env.action_space


def seeds(seed: Any) -> list[int]:
    try:
        return np.random.default_rng(fresh_seed() if seed is None else seed).integers(1 << 62, size=2).tolist()
    except (TypeError, ValueError):
        raise InputError(f"seed must be a whole number of at least 0, not {seed!r}.") from None
