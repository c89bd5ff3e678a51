"""A simulation as one compiled function with a fixed signature, which the loops call by its address.

The loops therefore hold none of the user's code. They are kept on disk, and only this function is compiled anew.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types

from vhat.errors import InputError
from vhat.runtime.kernel_cache import kept
from vhat.runtime.kernels import Floats, Integers
from vhat.runtime.user_functions import NotCompilable, compilable, fingerprint, jitted, remembered, specialised
from vhat.simulation.functions.rows import converted, fetched, parts_of, put
from vhat.simulation.functions.rules import Rules
from vhat.simulation.functions.streams import GENERATOR

RESET = -1
"""The action that begins an episode."""
_SIGNATURE = types.Tuple((types.float64, types.boolean))(GENERATOR, types.int64, types.voidptr, types.voidptr)


class Position(NamedTuple):
    """Where a simulation is. `state` has one row of its parts, which are the bits of floats if it is continuous.

    `point` is what features are worked out from, and is empty for a table.
    """

    state: Integers
    point: Floats


@dataclass(frozen=True)
class Mover:
    """``move(rng, action, state, point)`` gives the reward and whether the episode has ended.

    It takes the addresses of a `Position`'s arrays, and changes those.
    """

    rules: Rules
    move: Any

    @classmethod
    def of(cls, rules: Rules, features: Any = None, width: int = 0) -> "Mover":
        """Compile a simulation. Each move also writes `width` numbers: the output of `features`, or the observation.

        Raises `NotCompilable` if Numba cannot compile `features`.
        """
        key = "move", rules.key, fingerprint(features), width
        return cls(rules, remembered(key, lambda: _compiled(rules, features, width)))

    def position(self, point: Floats) -> Position:
        return Position(np.zeros((1, len(parts_of(self.rules.state))), np.int64), point)

    def state(self, position: Position) -> Any:
        return fetched(position.state.view(_state_type(self.rules)), 0, self.rules.state)

    def calling(self, loop: Any, *settings: Any) -> Callable[..., Any]:
        """Like `kernels.bound`, for a kernel that takes `move` and then these settings as its first arguments."""
        entry = None

        def call(*arguments: Any) -> Any:
            nonlocal entry
            entry = entry or loop.compile((types.FunctionType(_SIGNATURE), *map(numba.typeof, (*settings, *arguments))))
            return entry(self.move, *settings, *arguments)

        return call


def _state_type(rules: Rules) -> Any:
    return np.float64 if rules.is_continuous else np.int64


def _compiled(rules: Rules, features: Any, width: int) -> Any:
    reset, step, example, kind = rules.reset, rules.step, rules.state, _state_type(rules)
    parts, describe = len(parts_of(example)), _point_writer(rules, features, width)

    def move(rng: Any, action: int, state_address: Any, point_address: Any) -> tuple[float, bool]:
        stored = numba.carray(state_address, (1, parts), kind)
        if action == RESET:
            state, reward, ended = reset(rng), 0.0, False
        else:
            state, reward, ended = step(fetched(stored, 0, example), action, rng)
        put(stored, 0, state)
        if not ended:
            describe(state, numba.carray(point_address, (1, width), np.float64))
        return reward, ended

    name = f"{rules.name}_{width}" if rules.name and features is None else None
    compiled = kept(numba.njit(nogil=True)(move), name)  # Unlike `jitted`, this gives it an address.
    compiled.compile(_SIGNATURE)
    return compiled


def _point_writer(rules: Rules, features: Any, width: int) -> Any:
    """A compiled function that writes a state's point."""
    observe = rules.observe
    if not width:
        return jitted(lambda state, point: None)
    if features is None:
        return jitted(lambda state, point: put(point, 0, observe(state)))
    own, floats, given = compilable(features), (0.0,) * rules.width, observe
    if isinstance(rules.observation, tuple) and isinstance(rules.observation[0], float):  # As an `Encoder` gives it.
        given = jitted(lambda state: np.array(converted(observe(state), floats)))
    result = specialised(own, specialised(given, numba.typeof(rules.state)))

    def describe(state: Any, point: Any) -> None:
        amounts = np.asarray(own(given(state)))
        if amounts.size != width:
            raise InputError("The features of two states differ in number. Give as many for every state.")
        for k, amount in enumerate(amounts.flat):
            point[0, k] = amount

    compiled = jitted(describe)
    try:
        specialised(compiled, numba.typeof(rules.state), types.float64[:, ::1])
    except NotCompilable:
        raise NotCompilable(f"It returns {result}, and not an array of numbers") from None
    return compiled
