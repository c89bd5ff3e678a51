"""A simulation's functions, ready to be called from a kernel, or else from Python.

A kernel takes them from the function that encloses it, and is compiled once for each `Rules.key`::

    rules = simulator.rules()  # None unless the simulator is a Simulation, or one of Gymnasium's that we model.
    reset, step, observe = rules.reset, rules.step, rules.observe

    def loop(streams, key):
        rng = restarted(streams, 0, key, episode)  # See `streams`. Any numpy.random.Generator will do too.
        state = reset(rng)
        state, reward, ended = step(state, action, rng)
        put(rows, 0, observe(state))  # See `rows`.

    loop = remembered(("loop", rules.key), lambda: jitted(loop)) if rules.is_compiled else loop
"""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numba
import numpy as np

from vhat.errors import InputError
from vhat.runtime.kernel_cache import kept
from vhat.runtime.user_functions import NotCompilable, compilable, fingerprint, jitted, remembered, specialised
from vhat.simulation.functions.rows import converted, parts_of
from vhat.simulation.functions.simulation import ObservedSimulation, Simulation
from vhat.simulation.functions.streams import GENERATOR

_TRIAL_STEPS = 200
_STATES = "A state is a number or a tuple of numbers"


@dataclass(frozen=True)
class Rules:
    """`reset` and `step` as in `Simulation`, and `observe`, which gives what a policy sees of a state.

    Attributes:
        state, observation: examples, in which each part is 0 or 0.0 by its type.
        key: identifies the compiled functions. It is None for Python's.
        fault: why the functions could not be compiled, if they could not.
        name: for one of vhat's own simulations, the name under which compiled code is `kept` on disk.
    """

    reset: Callable[..., Any]
    step: Callable[..., Any]
    observe: Callable[[Any], Any]
    state: Any
    observation: Any
    key: Hashable = None
    fault: str | None = None
    name: str | None = None

    @property
    def is_compiled(self) -> bool:
        return self.key is not None

    @property
    def is_continuous(self) -> bool:
        return any(isinstance(part, float) for part in parts_of(self.observation))

    @property
    def width(self) -> int:
        """The number of parts in an observation."""
        return len(parts_of(self.observation))

    @property
    def notes(self) -> tuple[str, ...]:
        if self.fault is None:
            return ()
        return (f"The simulation ran as Python, which is slower, since Numba cannot compile it. {self.fault}.",)


def rules_of(simulation: Simulation, compiled: bool = True) -> Rules:
    """The functions as they are now: compiled if that is wanted and possible."""
    if isinstance(simulation, ObservedSimulation) and not compiled:
        return _in_python(simulation)
    key = fingerprint((simulation.reset, simulation.step, simulation.example_action))
    found = remembered(("rules", key), lambda: _compiled_or_fault(simulation, key))
    if isinstance(found, str):
        return replace(_in_python(simulation), fault=found)
    return found if compiled else Rules(simulation.reset, simulation.step, _itself, found.state, found.state)


def _itself(state: Any) -> Any:
    return state


def _compiled_or_fault(simulation: Simulation, key: Hashable) -> Rules | str:
    try:
        return _compiled(simulation, key)
    except NotCompilable as fault:
        return str(fault)


def _state_by_types(simulation: Simulation, own_reset: Any, own_step: Any) -> Any:
    """An example of a state, in which a part is a float if the compiler finds that it can become one."""
    example, action_type = _example_of_type(specialised(own_reset, GENERATOR)), numba.typeof(simulation.example_action)
    while True:  # A part that starts as an integer may turn into a float, and then turn others.
        outcome = specialised(own_step, numba.typeof(example), action_type, GENERATOR)
        if not isinstance(outcome, numba.types.BaseTuple) or len(outcome) != 3:
            raise NotCompilable(f"step returns {outcome}, and not always a state, a reward and a flag")
        _example_of_type(numba.types.Tuple(tuple(outcome)[1:]))
        narrower, example = example, _widened(example, _example_of_type(outcome[0]))
        if repr(narrower) == repr(example):
            return example


def _compiled(simulation: Simulation, key: Hashable) -> Rules:
    own_reset, own_step = compilable(simulation.reset), compilable(simulation.step)
    if isinstance(simulation, ObservedSimulation):  # Its states are all floats, so nothing need be compiled yet.
        example = _in_python(simulation).state
    else:
        example = _state_by_types(simulation, own_reset, own_step)

    def reset(rng: Any) -> Any:
        return converted(own_reset(rng), example)

    def step(state: Any, action: Any, rng: Any) -> Any:
        following, reward, ended = own_step(state, action, rng)
        return converted(following, example), np.float64(reward), bool(ended)

    if isinstance(simulation, ObservedSimulation):
        name, observation = simulation.step.__name__.strip("_"), _example(simulation.observe(example))
        observe = kept(compilable(simulation.observe), name)
        return Rules(kept(jitted(reset), name), jitted(step), observe, example, observation, key, name=name)
    return Rules(jitted(reset), jitted(step), jitted(_itself), example, example, key)


def _example_of_type(state: Any) -> Any:
    is_tuple = isinstance(state, numba.types.BaseTuple)
    parts = tuple(state) if is_tuple else (state,)
    is_number = [isinstance(part, numba.types.Integer | numba.types.Boolean | numba.types.Float) for part in parts]
    if not parts or not all(is_number) or isinstance(state, numba.types.BaseNamedTuple):
        raise NotCompilable(f"{_STATES}, and not {state}")
    example = tuple(0.0 if isinstance(part, numba.types.Float) else 0 for part in parts)
    return example if is_tuple else example[0]


def _example(state: Any) -> Any:
    parts = parts_of(state)
    if not parts or not all(isinstance(part, Real | np.bool_) for part in parts):
        raise InputError(f"{_STATES}, not {state!r}. Return one of those from reset and from step.")
    example = tuple(0 if isinstance(part, Integral | np.bool_) else 0.0 for part in parts)
    return example if isinstance(state, tuple) else example[0]


def _widened(example: Any, other: Any) -> Any:
    if np.shape(example) != np.shape(other):
        raise InputError(
            f"reset gives a state like {example!r}, and step one like {other!r}. Give every state the same parts."
        )
    return tuple(map(sum, zip(example, other, strict=True))) if isinstance(example, tuple) else example + other


def _in_python(simulation: Simulation) -> Rules:
    """With no compiler to tell the type of a state, some trial steps show it."""
    rng = np.random.default_rng(0)
    state = simulation.reset(rng)
    example = _example(state)
    if isinstance(simulation, ObservedSimulation):
        observation = _example(simulation.observe(state))
        return Rules(simulation.reset, simulation.step, simulation.observe, example, observation)
    for _ in range(_TRIAL_STEPS):
        action = int(rng.integers(simulation.action_count)) if simulation.action_count else simulation.example_action
        outcome: Any = state, 0.0, True
        with suppress(Exception):  # The policy may never take this action here. If it does, the run will fail.
            outcome = simulation.step(state, action, rng)
        if not isinstance(outcome, tuple) or len(outcome) != 3 or not isinstance(outcome[1], Real | np.bool_):
            raise InputError(f"A Simulation's step must return (state, reward, terminated), not {outcome!r}.")
        example = _widened(example, _example(outcome[0]))
        state = simulation.reset(rng) if outcome[2] else outcome[0]
    return Rules(simulation.reset, simulation.step, _itself, example, example)
