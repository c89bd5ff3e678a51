"""Compiled forms of a few calls that simulators often make and Numba lacks. Each gives what Python would."""

from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, overload_method, register_jitable


@cache
def fill_gaps() -> None:
    """Teach them to Numba, for the whole process. Only calls that it would have refused are affected."""
    overload(float)(_float_of_a_boolean)
    overload(np.clip)(_clip_of_a_number)
    overload_method(types.NumPyRandomGeneratorType, "choice", strict=False)(_choice)


def _float_of_a_boolean(x):  # type: ignore[no-untyped-def]
    return (lambda x: 1.0 if x else 0.0) if isinstance(x, types.Boolean) else None


def _clip_of_a_number(a, a_min, a_max):  # type: ignore[no-untyped-def]
    if all(isinstance(each, types.Integer | types.Float) for each in (a, a_min, a_max)):
        return lambda a, a_min, a_max: min(max(a, a_min), a_max)
    return None


def _choice(rng: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    """One draw from a number of options, or from a sequence of them."""
    if not _is_left_out(size):
        return None
    if isinstance(a, types.Integer):
        if _is_left_out(p):
            return lambda rng, a, size=None, replace=True, p=None: rng.integers(0, a)
        return lambda rng, a, size=None, replace=True, p=None: _place(p, a, rng.random())
    return lambda rng, a, size=None, replace=True, p=None: a[rng.choice(len(a), p=p)]


def _is_left_out(argument: Any) -> bool:
    return argument is None or isinstance(argument, types.NoneType | types.Omitted)


@register_jitable  # type: ignore[untyped-decorator]
def _place(chances: Any, count: int, point: float) -> int:
    """Where a uniform point falls among the cumulative chances."""
    total = 0.0
    for k in range(len(chances)):
        total += chances[k] if chances[k] >= 0 else np.nan
    if len(chances) != count or not abs(total - 1) < 1.5e-8:
        raise ValueError("p must hold a probability for each option")
    below, place = 0.0, 0
    for k in range(count - 1):
        below += chances[k]
        place += 1 if below / total <= point else 0
    return place
