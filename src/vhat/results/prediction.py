"""The values of observations that a user names, one or many, in whatever form."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from vhat.data.labels import Labels, plain
from vhat.errors import InputError, listing
from vhat.runtime.kernels import Floats

if TYPE_CHECKING:
    from vhat.results.estimate import Estimate

_MOST_LOOKED_UP = 10_000
"""With a function, the most states among which an observation is first looked up."""


def predicted(estimate: Estimate, observations: Any) -> Floats | float:
    """See `Estimate.predict`."""
    states = estimate.state_labels
    batch, is_one = _as_batch(observations, states)
    values = np.full((len(batch), *estimate.values.shape[1:]), np.nan)
    if estimate.function is not None and len(batch):
        values = estimate.function(batch)
    if estimate.function is None or len(states) <= _MOST_LOOKED_UP:
        codes = np.array([-1 if (code := states.find(each)) is None else code for each in batch], np.int64)
        values[codes >= 0] = estimate.values[codes[codes >= 0]]
    if not is_one:
        return values
    return values[0] if values.ndim > 1 else float(values[0])


def _as_batch(observations: Any, states: Labels) -> tuple[Any, bool]:
    """The observations as a sequence, and whether only one was given."""
    if isinstance(observations, Labels):
        return observations, False
    if hasattr(observations, "columns"):
        columns = {str(name): observations[name].to_numpy() for name in observations.columns}
        return _rows(_in_order(columns, states)), False
    if isinstance(observations, Mapping):
        parts = _in_order(observations, states)
        if len(parts) == len(states.names) and all(np.ndim(part) == 1 for part in parts):
            return _rows([np.asarray(part) for part in parts]), False
        return [plain(parts)], True
    if hasattr(observations, "to_numpy"):
        observations = observations.to_numpy()
    if _is_single(observations):
        return [plain(observations)], True
    batch = observations if isinstance(observations, Sequence | np.ndarray) else list(observations)
    if len(states.names) > 1 and len(batch) == len(states.names) and all(map(_is_single, batch)):
        return [plain(batch)], True
    if len(batch) and isinstance(batch[0], Mapping):
        return [plain(_in_order(each, states)) for each in batch], False
    return batch, False


def _is_single(value: Any) -> bool:
    return isinstance(value, str) or not hasattr(value, "__iter__") or getattr(value, "ndim", 1) == 0


def _in_order(columns: Mapping[str, Any], states: Labels) -> list[Any]:
    """The columns of the state's parts, by their names. If none bears such a name, their order must do."""
    by_name = {str(name).casefold().removeprefix("state."): column for name, column in columns.items()}
    found = [by_name[name.casefold()] for name in states.names if name.casefold() in by_name]
    if len(found) == len(states.names):
        return found
    if not found and (len(columns) == len(states.names) or any(np.ndim(each) > 1 for each in columns.values())):
        return list(columns.values())
    raise InputError(f"predict needs the columns {listing(states.names, 12)}, and got {listing(columns, 12)}.")


def _rows(columns: list[Any]) -> Any:
    """Floats stay an array. Other parts keep their own types, as those of a label do."""
    if all(column.dtype.kind == "f" for column in columns):
        return np.column_stack(columns) if len(columns) > 1 else columns[0]
    return [plain(row) for row in zip(*(column.tolist() for column in columns), strict=True)]
