"""Something that episodes can be drawn from: a model, a Gymnasium environment, or both."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from vhat.core.chain import Chain
from vhat.core.errors import InputError
from vhat.core.labels import Labels
from vhat.core.model import Model
from vhat.core.policy import FunctionPolicy, Policy, TablePolicy
from vhat.simulation.budget import Budget
from vhat.simulation.choosing import Chooser
from vhat.simulation.compiled import CompiledRun
from vhat.simulation.live import LiveRun
from vhat.simulation.model_env import ModelEnv
from vhat.simulation.spaces import Members, Vectors, listed, part_names
from vhat.simulation.stepping import play, play_many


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

        if model := toy_text.compiled(env):
            return cls.of_model(model, env)
        observations, actions = _spaces(env)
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
        self, policy: Policy | None, budget: Budget, seed: Any, *, with_actions: bool, must_end: bool = False
    ) -> CompiledRun | LiveRun:
        """Episodes under a policy. With `must_end`, refuse one that is known to earn rewards for ever."""
        # One seed shared by the environment and the policy would correlate their draws.
        world_seed, policy_seed = seeds(seed)
        budget = budget.settled(self.time_limit)
        if self.model is None or isinstance(policy, FunctionPolicy):
            return self._step(policy, budget, world_seed, policy_seed, with_actions)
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
        space = _spaces(self.env)[0]
        if names := part_names(space, "state"):
            return Members(self.states.names if self.states else names, listed(space, "state"), space)
        if not space.is_np_flattenable:
            raise InputError(f"Observations from {space} have no fixed size. Wrap the environment to give them one.")
        return Vectors("state", space)

    def _step(self, policy: Policy | None, budget: Budget, seed: int, policy_seed: int, with_actions: bool) -> LiveRun:
        actions: Members | None
        if self.env is None:
            model = self.known_model("Sampling")
            env, space = ModelEnv(model), None
            states, actions = (Members(labels.names, labels) for labels in (model.states, model.actions))
            if Chain(model, None).may_never_end:
                budget = budget.for_endless_episodes()
        else:
            env, states, space = self.env, self.members(), _spaces(self.env)[1]
            action_names = part_names(space, "action")
            actions = (
                Members(action_names, self.actions, space)
                if action_names
                else Vectors("action", space)
                if space.is_np_flattenable
                else None
            )
        chooser = Chooser(policy, states, self.actions, space, self.model, policy_seed)
        played = (play_many if hasattr(env, "single_action_space") else play)(env, chooser, states, budget, seed)
        return LiveRun(played, states, actions if with_actions else None, budget, self.model if states.known else None)


def _spaces(env: Any) -> tuple[Any, Any]:
    if hasattr(env, "single_action_space"):
        return env.single_observation_space, env.single_action_space
    return env.observation_space, env.action_space


def seeds(seed: Any) -> list[int]:
    try:
        return np.random.default_rng(seed).integers(1 << 62, size=2).tolist()
    except (TypeError, ValueError):
        raise InputError(f"seed must be a whole number of at least 0, not {seed!r}.") from None
