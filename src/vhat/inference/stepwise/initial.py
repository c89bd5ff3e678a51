"""The values that learning starts from."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from vhat.data.labels import Labels
from vhat.data.probabilities import numbers
from vhat.errors import InputError, listing
from vhat.runtime.kernels import Floats

InitialValues: TypeAlias = ArrayLike | Mapping[Any, Any]


def initial_values(init: InitialValues, states: Labels, actions: Labels | None) -> Floats:
    """A (states, actions) table, with one column where only states are valued.

    In a dict, a state that is missing starts at 0, and an entry may be a dict by action.
    """
    table = np.zeros((len(states), len(actions) if actions else 1))
    if type(init) is int and not init:
        return table
    if isinstance(init, Mapping):
        rows = {code: entry for state, entry in init.items() if (code := states.find(state)) is not None}
        if init and not rows:
            raise InputError(f"init names {listing(init)}, but the states are {listing(states)}. Use those.")
        for code, entry in rows.items():
            if actions and isinstance(entry, Mapping):
                entry = [entry.get(action, 0) for action in actions]
            table[code] = _fitting(entry, [(), table.shape[1:]])
    else:
        given = _fitting(init, [(), (len(states),)] + [table.shape] * bool(actions))
        table[:] = given[:, None] if given.ndim == 1 else given
    if not np.isfinite(table).all():
        raise InputError("init holds a value that is not finite. Replace it with a guess, such as 0.")
    return table


def by_state(init: InitialValues) -> InitialValues:
    """For use before the states are known: an array is read as the values of the states 0, 1, 2, …"""
    if not isinstance(init, Mapping) and (table := numbers(init, "The values in init")).ndim:
        return dict(enumerate(table))
    return init


def known_part(init: InitialValues, states: Labels) -> InitialValues:
    """What `init` says about these states, for use while others are still to turn up."""
    if not isinstance(init, Mapping):
        return init
    return {state: value for state, value in init.items() if states.find(state) is not None}


def _fitting(values: Any, shapes: list[tuple[int, ...]]) -> Floats:
    array = numbers(values, "The values in init")
    if array.shape not in shapes:
        raise InputError(f"init has shape {array.shape}. Give a number, a dict by state, or shape {shapes[-1]}.")
    return array
