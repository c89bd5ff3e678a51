"""`Simulation`: a simulator of the user's own."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from vhat.errors import InputError, count
from vhat.simulation.budget import LONGEST_EPISODE

_MOST_ACTIONS = 1_000_000


@dataclass(frozen=True, eq=False)
class Simulation:
    """A simulator made of two plain functions, which vhat compiles with Numba and runs on all cores.

    A state is a number or a tuple of numbers. If all are integers, states are found as they turn up. If any is a
    float, states are continuous. `rng` is a `numpy.random.Generator`, and must be the only source of chance.

    Args:
        reset: ``reset(rng)`` returns the first state.
        step: ``step(state, action, rng)`` returns the next state, the reward, and whether the episode has ended.
        actions: the number of actions, which count from 0, or a `gymnasium.spaces.Box` of continuous ones.
            `step` then gets a float, or a tuple of floats if the box has several parts.
        max_steps: a time limit, which cuts episodes without ending them.
    """

    reset: Callable[[np.random.Generator], Any]
    step: Callable[[Any, Any, np.random.Generator], tuple[Any, float, bool]]
    actions: Any = 1
    max_steps: int | None = None

    def __post_init__(self) -> None:
        _require_arguments(self.reset, "reset", "rng")
        _require_arguments(self.step, "step", "state", "action", "rng")
        object.__setattr__(self, "actions", _checked_actions(self.actions))
        if self.max_steps is not None:
            object.__setattr__(self, "max_steps", count("max_steps", self.max_steps, most=LONGEST_EPISODE))

    @property
    def action_count(self) -> int:
        """The number of actions, or 0 if they are continuous."""
        return self.actions if isinstance(self.actions, int) else 0

    @property
    def example_action(self) -> Any:
        """An action of the type that `step` gets."""
        if self.action_count:
            return 0
        parts = tuple(np.clip(0.0, self.actions.low, self.actions.high).astype(float).ravel().tolist())
        return parts if len(parts) > 1 else parts[0]


@dataclass(frozen=True, eq=False, kw_only=True)
class ObservedSimulation(Simulation):
    """A simulation of a Gymnasium environment, whose policies see ``observe(state)`` as an array of float32."""

    observe: Callable[[Any], tuple[float, ...]]


def _require_arguments(function: Any, name: str, *arguments: str) -> None:
    try:
        inspect.signature(function).bind(*arguments)
    except (TypeError, ValueError):
        raise InputError(f"A Simulation's {name} must be a function {name}({', '.join(arguments)}).") from None


def _checked_actions(actions: Any) -> Any:
    if isinstance(actions, int | float | np.number):
        return count("actions", actions, most=_MOST_ACTIONS)
    from gymnasium.spaces import Box, Discrete

    if isinstance(actions, Discrete) and actions.start == 0:
        return count("actions", actions.n, most=_MOST_ACTIONS)
    if isinstance(actions, Box) and actions.low.dtype.kind == "f" and actions.low.ndim < 2 and actions.low.size:
        return actions
    raise InputError(
        f"actions must be the number of actions, which count from 0, not {actions!r}. "
        "For continuous ones, give a flat box of floats, such as gymnasium.spaces.Box(-1.0, 1.0)."
    )
