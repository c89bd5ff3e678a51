"""Gymnasium's CartPole, MountainCar and Pendulum as simulations, wherever those are true."""

import math
from typing import Any

import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv, MountainCarEnv, PendulumEnv

from vhat.simulation.functions.simulation import ObservedSimulation
from vhat.simulation.layers import time_limit
from vhat.simulation.toy_text import bare_core

_FALLEN = 12 * 2 * math.pi / 360


def _cart_reset(rng: Any) -> Any:
    return rng.uniform(-0.05, 0.05), rng.uniform(-0.05, 0.05), rng.uniform(-0.05, 0.05), rng.uniform(-0.05, 0.05)


def _cart_step(state: Any, action: int, rng: Any) -> Any:
    """Barto, Sutton and Anderson's (1983) cart of 1 kg and pole of 0.1 kg and 1 m, by Euler steps of 0.02 s."""
    place, speed, angle, spin = state
    if abs(angle) <= _FALLEN:  # Taylor's series is exact to rounding here, and takes a fraction of the time.
        x = angle * angle
        cos = 1 + x * (-1 / 2 + x * (1 / 24 + x * (-1 / 720 + x * (1 / 40_320 - x * (1 / 3_628_800)))))
        sin = angle + angle * x * (-1 / 6 + x * (1 / 120 + x * (-1 / 5040 + x * (1 / 362_880 - x * (1 / 39_916_800)))))
    else:
        cos, sin = math.cos(angle), math.sin(angle)
    push = (20.0 * action - 10.0 + 0.05 * spin * spin * sin) * (1 / 1.1)
    turning = (9.8 * sin - cos * push) / (2 / 3 - 0.05 / 1.1 * cos * cos)
    speeding = push - 0.05 / 1.1 * turning * cos
    place, angle = place + 0.02 * speed, angle + 0.02 * spin
    has_failed = abs(place) > 2.4 or abs(angle) > _FALLEN
    return (place, speed + 0.02 * speeding, angle, spin + 0.02 * turning), 1.0, has_failed


def _car_reset(rng: Any) -> Any:
    return rng.uniform(-0.6, -0.4), 0.0


def _car_step(state: Any, action: int, rng: Any) -> Any:
    """Sutton & Barto, example 10.1."""
    place, speed = state
    speed = min(max(speed + ((action - 1) * 0.001 - 0.0025 * math.cos(3 * place)), -0.07), 0.07)
    place = min(max(place + speed, -1.2), 0.6)
    if place == -1.2 and speed < 0:
        speed = 0.0
    return (place, speed), -1.0, place >= 0.5 and speed >= 0


def _pendulum_reset(rng: Any) -> Any:
    return rng.uniform(-math.pi, math.pi), rng.uniform(-1.0, 1.0)


def _pendulum_step(state: Any, torque: float, rng: Any) -> Any:
    """A rod of 1 kg and 1 m, with g = 10, by steps of 0.05 s."""
    angle, spin = state
    torque = min(max(torque, -2.0), 2.0)
    from_upright = (angle + math.pi) % (2 * math.pi) - math.pi
    cost = from_upright * from_upright + 0.1 * spin * spin + 0.001 * torque * torque
    spin = min(max(spin + (15.0 * math.sin(angle) + 3.0 * torque) * 0.05, -8.0), 8.0)
    return (angle + spin * 0.05, spin), -cost, False


def _pendulum_observe(state: Any) -> Any:
    return math.cos(state[0]), math.sin(state[0]), state[1]


def _whole_state(state: Any) -> Any:
    return state


_FUNCTIONS: dict[type, Any] = {
    CartPoleEnv: (_cart_reset, _cart_step, _whole_state),
    MountainCarEnv: (_car_reset, _car_step, _whole_state),
    PendulumEnv: (_pendulum_reset, _pendulum_step, _pendulum_observe),
}
_NOT_SETTINGS = {"state", "steps_beyond_terminated", "last_u", "spec", "_np_random", "_np_random_seed"}


def simulation_of(env: Any) -> ObservedSimulation | None:
    """The simulation of this very instance, or None where only stepping it tells the truth."""
    core = bare_core(env)
    if type(core) not in _FUNCTIONS or not _is_as_shipped(core):
        return None
    reset, step, observe = _FUNCTIONS[type(core)]
    return ObservedSimulation(reset, step, core.action_space, time_limit(env), observe=observe)


def _is_as_shipped(core: Any) -> bool:
    own, usual = vars(core), vars(type(core)())
    if own.keys() - usual.keys() - _NOT_SETTINGS:
        return False
    if any(method.__module__ != type(core).__module__ for method in (core.reset, core.step)):
        return False
    return all(np.array_equal(own.get(name), usual[name]) for name in usual.keys() - _NOT_SETTINGS)
