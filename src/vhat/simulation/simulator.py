"""Something that episodes can be drawn from: a model, a Gymnasium environment, or both."""

import inspect
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np

from vhat.data.chain import Chain
from vhat.data.labels import Labels
from vhat.data.model import Model
from vhat.data.policy import FunctionPolicy, Policy, TablePolicy
from vhat.errors import InputError
from vhat.runtime.recording import fresh_seed
from vhat.simulation.blocks import Player
from vhat.simulation.budget import Budget
from vhat.simulation.compiled import ChainRun, CompiledRun
from vhat.simulation.functions.env import SimulationEnv
from vhat.simulation.functions.rules import Rules, rules_of
from vhat.simulation.functions.run import KeptRun, run_of
from vhat.simulation.functions.sampler import Sampler
from vhat.simulation.functions.simulation import Simulation
from vhat.simulation.functions.starts import starting_from
from vhat.simulation.live import LiveRun
from vhat.simulation.model_env import ModelEnv
from vhat.simulation.spaces import Members, OneState, Vectors, is_vector, listed, part_names

Run: TypeAlias = CompiledRun | KeptRun | LiveRun

_SHORT_RUN = 20_000


@dataclass(frozen=True)
class Simulator:
    """Takes the compiled path wherever the model and the policy are both tables, and steps otherwise.

    `states` and `actions` are None where the space has no list of its members. `simulation` has the two functions
    that are the environment, if it has such. `make` makes another copy of an environment that vhat made itself.
    """

    model: Model | None
    env: Any
    states: Labels | None
    actions: Labels | None
    time_limit: int | None
    simulation: Simulation | None = None
    make: Callable[[], Any] | None = None

    @classmethod
    def of_model(cls, model: Model, env: Any = None, make: Callable[[], Any] | None = None) -> Self:
        return cls(model, env, model.states, model.actions, model.max_steps, make=make)

    @classmethod
    def of_simulation(cls, simulation: Simulation) -> Self:
        actions = Labels(["action"], range(simulation.action_count)) if simulation.action_count else None
        return cls(None, SimulationEnv(simulation), None, actions, simulation.max_steps, simulation)

    @classmethod
    def of_env(cls, env: Any, make: Callable[[], Any] | None = None) -> Self:
        from vhat.simulation import toy_text
        from vhat.simulation.functions.classic_control import simulation_of
        from vhat.simulation.layers import time_limit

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
            return cls.of_model(model, env, make)
        labels = listed(observations, "state"), listed(actions, "action")
        return cls(None, env, *labels, time_limit(env), simulation_of(env), make)

    def rules(self) -> Rules | None:
        """The `reset` and `step` of a simulation, compiled if they can be. `functions.rules` shows their use."""
        return None if self.simulation is None else rules_of(self.simulation)

    def known_model(self, purpose: str) -> Model:
        """The model, which `purpose` cannot do without."""
        if isinstance(self.env, SimulationEnv):
            raise InputError(
                f"{purpose} needs a model, and a Simulation gives no probabilities. "
                "Describe it with vhat.Model, or learn from its own episodes."
            )
        if self.model is None:
            raise InputError(
                f"{purpose} needs a model, and this environment can only be stepped: it is not one of "
                "Gymnasium's toy-text environments, or a wrapper or an option changes its rules. "
                "Describe it with vhat.Model, or learn from its own episodes."
            )
        return self.model

    def starting_from(self, start: Any) -> Self:
        """The same simulator, with episodes that begin in another state or distribution."""
        if start is not None and isinstance(self.env, SimulationEnv):
            return self.of_simulation(starting_from(self.env.simulation, start))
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
    ) -> Run:
        """Episodes under a policy. With `must_end`, refuse one that is known to earn rewards for ever.

        An `executor` takes over the stepping, if there is any. With `ignores_states`, no observation is recorded
        and the run has one state, unless it is drawn from a model, whose states cost nothing.
        """
        # One seed shared by the environment and the policy would correlate their draws.
        world_seed, policy_seed = seeds(seed)
        both_seeds = world_seed, policy_seed
        budget = budget.settled(self.time_limit)
        if self.simulation is not None and self._suits_its_functions(policy):
            compiles = self._is_worth_compiling(policy, budget)
            sampler = Sampler(self.simulation, policy, both_seeds, budget, not ignores_states, with_actions, compiles)
            return run_of(sampler, self.members().names, executor)
        if self.model is None or isinstance(policy, FunctionPolicy):
            if self.env is None and Chain(self.known_model("Sampling"), None).may_never_end:
                budget = budget.for_endless_episodes()
            states = OneState(self.env and _spaces(self.env)[0]) if ignores_states else self.members()
            actions = self.action_members() if with_actions else None
            env = self.stepped()
            player = Player(env, policy, states, self.actions, self.model, both_seeds, with_actions, self.make)
            model = self.model if states.known else None
            return LiveRun(player.played(budget, executor), states, actions, budget, model, policy)
        chain = Chain(self.model, policy if isinstance(policy, TablePolicy) else None)
        if must_end:
            chain.require_finite_values()
        if not budget.max_steps and chain.may_never_end:
            budget = budget.for_endless_episodes()
        return ChainRun(chain, budget, world_seed, with_actions)

    def _suits_its_functions(self, policy: Policy | None) -> bool:
        """A function may look into an instance of the user's, or have memory for only one, so that is stepped."""
        if isinstance(self.env, SimulationEnv) or policy is None:
            return True
        if not isinstance(policy, FunctionPolicy):
            return False
        return policy.compiled or (policy.reset is None if policy.batched else self.make is not None)

    def _is_worth_compiling(self, policy: Policy | None, budget: Budget) -> bool:
        """Our own functions give the same episodes as Python, which finishes a short run before Numba would begin."""
        if isinstance(self.env, SimulationEnv) or (isinstance(policy, FunctionPolicy) and policy.compiled):
            return True
        return (budget.steps or budget.total * budget.limit) > _SHORT_RUN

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

    def action_members(self) -> Members | None:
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
