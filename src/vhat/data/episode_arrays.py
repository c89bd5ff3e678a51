"""The arrays that `Episodes` holds: their types, and how to take a part of them or join them."""

from typing import Any

import numpy as np

from vhat.runtime.kernels import Flags, Integers

PER_STEP = {
    "state_codes": np.uint32,
    "rewards": np.float64,
    "action_codes": np.uint32,
    "propensities": np.float64,
    "durations": np.float64,
    "accrued": np.float64,
    "rows": np.uint32,
}
PER_EPISODE = {
    "ended": np.bool_,
    "final": np.int64,
    "went_on": np.bool_,
    "began": np.bool_,
    "waiting": np.bool_,
    "outcomes": np.float64,
    "start_days": np.float64,
    "clusters": np.uint32,
    "periods": np.uint32,
    "id_codes": np.uint32,
}
TYPES = PER_STEP | PER_EPISODE | {"offsets": np.int64}
USUAL_FLAGS = {"went_on": False, "began": True, "waiting": False}
"""The value that every episode has where one of these arrays is None."""


def selected(values: Any, pick: slice | Flags | Integers) -> Any:
    """``values[pick]``, also for a range, which stands in for an array that would only count the rows."""
    if isinstance(values, range) and not isinstance(pick, slice):
        values = np.arange(values.start, values.stop)
    return values[pick]


def shared_names(arrays: dict[str, Any]) -> dict[str, str]:
    """For each array that is not None, the name of the first field that holds that very array.

    With `elapsed`, the rewards, the durations and what accrued are one array, and should not become three.
    """
    names = {name: name for name, array in arrays.items() if array is not None}
    for name, other in (("durations", "rewards"), ("accrued", "durations"), ("accrued", "rewards")):
        if name in names and arrays[name] is arrays[other]:
            names[name] = other
    return names


def picked(
    arrays: dict[str, Any], episodes: slice | Flags | Integers, steps: slice | Flags | Integers
) -> dict[str, Any]:
    """Some episodes of each array in `PER_EPISODE`, and some steps of each in `PER_STEP`. Shared arrays stay shared."""
    names = shared_names(arrays)
    parts = {name: selected(arrays[name], steps if name in PER_STEP else episodes) for name in set(names.values())}
    return {name: parts[shared] for name, shared in names.items()}


def joined(parts: list[dict[str, Any]]) -> dict[str, Any]:
    """The arrays of several parts, one part after another. Flags that only some parts have are filled in."""
    whole = {}
    for name in parts[0]:
        arrays = [part[name] for part in parts]
        if name in USUAL_FLAGS and any(array is not None for array in arrays):
            usual = (np.full(len(part["ended"]), USUAL_FLAGS[name]) for part in parts)
            arrays = [default if array is None else array for array, default in zip(arrays, usual, strict=True)]
        if arrays[0] is not None:
            whole[name] = np.concatenate(arrays)
    return whole
