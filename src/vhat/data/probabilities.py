"""Checks on the probabilities that users give."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from vhat.data.labels import Labels
from vhat.errors import InputError, listing
from vhat.runtime.kernels import Floats, Integers

TOLERANCE = 1e-5
"""How far a sum may be from 1: enough for single precision and for six printed digits."""


def numbers(values: Any, what: str) -> Floats:
    """The values as an array of floats."""
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be numbers, in rows of equal length.") from None


def without_tensor(output: Any) -> Any:
    """A policy's output as plain lists and numbers. A tensor that tracks gradients refuses to become an array."""
    return output.tolist() if hasattr(output, "tolist") else output


def normalised(probability: Floats, offsets: Integers, place: Callable[[int], str]) -> Floats:
    """Rows of probabilities, rescaled to sum to exactly 1. `place` names a row that is too far off."""
    lengths = np.diff(offsets)
    rows = np.flatnonzero(lengths)
    if len(bad := np.flatnonzero(~(probability >= 0))):
        row = int(offsets.searchsorted(bad[0], "right")) - 1
        raise InputError(f"A probability in {place(row)} is {probability[bad[0]]:g}. Make it 0 or more.")
    sums = np.add.reduceat(probability, offsets[rows])
    misses = np.abs(sums - 1)
    if len(bad := np.flatnonzero(misses > TOLERANCE)):
        raise InputError(
            f"The probabilities in {place(int(rows[bad[0]]))} sum to {sums[bad[0]]:.7g}, not 1. Rescale them."
        )
    if misses.max(initial=0) < 1e-15:  # Dividing would leave as much rounding error.
        return probability.astype(np.float64, copy=False)
    return probability / np.repeat(sums, lengths[rows])


def distribution(given: Any, states: Labels, name: str) -> Floats:
    """A probability for each state, from one state, a dict by state, or an array."""
    result = np.zeros(len(states))
    if (code := states.find(given)) is not None:
        result[code] = 1
    elif isinstance(given, Mapping):
        result[[states.code(state, name) for state in given]] = numbers(list(given.values()), name)
    elif isinstance(given, list | tuple | np.ndarray) and len(given) == len(states):
        result[:] = numbers(given, name).reshape(len(states))
    else:
        raise InputError(
            f"{name} must be a state or a distribution over the {len(states):,} states, not {given!r}. "
            f"The states are {listing(states)}."
        )
    return normalised(result, np.array([0, len(states)]), lambda _: name)
