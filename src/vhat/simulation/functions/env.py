"""A simulation behind Gymnasium's `reset` and `step`."""

from functools import cached_property
from typing import Any

import numpy as np

from vhat.simulation.functions.rules import rules_of
from vhat.simulation.functions.simulation import Simulation


class SimulationEnv:
    """It observes the state itself, and leaves the time limit to its caller's budget."""

    def __init__(self, simulation: Simulation) -> None:
        self.simulation = simulation
        self._rng = np.random.default_rng()
        self._state: Any = None

    @cached_property
    def observation_space(self) -> Any:
        from gymnasium.spaces import Box

        rules = rules_of(self.simulation, compiled=False)
        if rules.is_continuous:
            return Box(-np.inf, np.inf, np.shape(rules.state), np.float64)
        return Box(np.iinfo(np.int64).min, np.iinfo(np.int64).max, np.shape(rules.state), np.int64)

    @cached_property
    def action_space(self) -> Any:
        from gymnasium.spaces import Discrete

        return Discrete(self.simulation.action_count) if self.simulation.action_count else self.simulation.actions

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        self._state = self.simulation.reset(self._rng)
        return self._state, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self.simulation.action_count:
            parts = np.ravel(action).astype(float).tolist()
            action = tuple(parts) if len(parts) > 1 else parts[0]
        self._state, reward, ended = self.simulation.step(self._state, action, self._rng)
        return self._state, reward, bool(ended), False, {}
