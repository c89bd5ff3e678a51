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
"""What None stands for."""


def selected(values: Any, pick: slice | Flags | Integers) -> Any:
    """``values[pick]``, also for a range, which stands in for an array that would only count the rows."""
    return (
        np.arange(values.start, values.stop) if isinstance(values, range) and not isinstance(pick, slice) else values
    )[pick]


def firsts_alike(arrays: dict[str, Any]) -> dict[str, str]:
    """For each array that is there, the first name under which it is held.

    With `elapsed`, the rewards, the durations and what accrued are one array, and should not become three.
    """
    firsts = {name: name for name, array in arrays.items() if array is not None}
    for name, other in (("durations", "rewards"), ("accrued", "durations"), ("accrued", "rewards")):
        if name in firsts and arrays[name] is arrays[other]:
            firsts[name] = other
    return firsts
