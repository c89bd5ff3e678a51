"""Something that episodes can be drawn from: a model, a Gymnasium environment, or both."""

import inspect
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from vhat.data.chain import Chain
from vhat.data.labels import Labels
from vhat.data.model import Model
from vhat.data.policy import FunctionPolicy, Policy, TablePolicy
from vhat.errors import InputError
from vhat.runtime.recording import fresh_seed
from vhat.simulation.blocks import Player
from vhat.simulation.budget import Budget
from vhat.simulation.compiled import CompiledRun
from vhat.simulation.functions.env import SimulationEnv
from vhat.simulation.functions.rules import Rules, rules_of
from vhat.simulation.functions.simulation import Simulation
from vhat.simulation.live import LiveRun
from vhat.simulation.model_env import ModelEnv
from vhat.simulation.spaces import Members, Vectors, is_vector, listed, part_names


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
    simulation: Simulation | None = None

    @classmethod
    def of_model(cls, model: Model, env: Any = None) -> Self:
        return cls(model, env, model.states, model.actions, model.max_steps)

    @classmethod
    def of_simulation(cls, simulation: Simulation) -> Self:
        actions = Labels(["action"], range(simulation.action_count)) if simulation.action_count else None
        return cls(None, SimulationEnv(simulation), None, actions, simulation.max_steps, simulation)

    @classmethod
    def of_env(cls, env: Any) -> Self:
        from vhat.simulation import toy_text
        from vhat.simulation.functions.classic_control import simulation_of

        if isinstance(env, SimulationEnv):
            return cls.of_simulation(env.simulation)
        observations, actions = _spaces(env)
        try:
            inspect.signature(env.reset).bind(seed=0)
        except TypeError:
            raise InputError(
                "The environment's reset must take a seed: reset(self, *, seed=None, options=None)."
            ) from None
        if model := toy_text.compiled(env):
            return cls.of_model(model, env)
        labels = listed(observations, "state"), listed(actions, "action")
        return cls(None, env, *labels, toy_text.time_limit(env), simulation_of(env))

    def rules(self) -> Rules | None:
        """The `reset` and `step` of a simulation, compiled if they can be. `functions.rules` shows their use."""
        return None if self.simulation is None else rules_of(self.simulation)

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
        ignores_states: bool = False,
        executor: Executor | None = None,
    ) -> CompiledRun | LiveRun:
        """Episodes under a policy. With `must_end`, refuse one that is known to earn rewards for ever.

        An `executor` takes over the stepping, if there is any.
        """
        # One seed shared by the environment and the policy would correlate their draws.
        world_seed, policy_seed = seeds(seed)
        budget = budget.settled(self.time_limit)
        if self.model is None or isinstance(policy, FunctionPolicy):
            if self.env is None and Chain(self.known_model("Sampling"), None).may_never_end:
                budget = budget.for_endless_episodes()
            states, actions = self.members(), self._action_members() if with_actions else None
            both_seeds = world_seed, policy_seed
            player = Player(self.stepped(), policy, states, self.actions, self.model, both_seeds, with_actions)
            model = self.model if states.known else None
            return LiveRun(player.played(budget, executor), states, actions, budget, model, policy)
        chain = Chain(self.model, policy if isinstance(policy, TablePolicy) else None)
        if must_end:
            chain.require_finite_values()
        if not budget.max_steps and chain.may_never_end:
            budget = budget.for_endless_episodes()
        return CompiledRun(chain, budget, world_seed, with_actions)

    def stepped(self) -> Any:
        """The environment, or else the model behind the same `reset` and `step`."""
        return ModelEnv(self.known_model("Stepping")) if self.env is None else self.env

    @property
    def observation_space(self) -> Any:
        """That of an environment which has to be stepped, or else None."""
        return None if self.model else _spaces(self.env)[0]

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

    def _action_members(self) -> Members | None:
        if self.env is None:
            return Members(self.known_model("Sampling").actions.names, self.actions)
        space = _spaces(self.env)[1]
        if names := part_names(space, "action"):
            return Members(names, self.actions, space)
        return Vectors("action", space) if space.is_np_flattenable else None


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
