"""Any form of `features`, bound to the states of a source."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from vhat.data.labels import Labels, plain
from vhat.data.probabilities import numbers
from vhat.errors import InputError
from vhat.features.kinds import Active, Features, all_active
from vhat.runtime.kernels import AHEAD, Codes, Floats, Integers, inlined, prefetch, span

_MOST_ENTRIES = 500_000_000


class Rows(NamedTuple):
    """A sparse matrix with a row for each state, as kernels take it."""

    offsets: Integers
    features: Codes
    amounts: Floats


@inlined
def anticipate(rows: Rows, states: Codes, t: int) -> None:
    """Start to fetch the rows of the coming steps, which lie anywhere in a large matrix."""
    if t + 2 * AHEAD < len(states):
        prefetch(rows.offsets, states[t + 2 * AHEAD])
        first, stop = span(rows.offsets, states[t + AHEAD])
        prefetch(rows.features, first)
        prefetch(rows.features, stop - 1)
        prefetch(rows.amounts, first)
        prefetch(rows.amounts, stop - 1)


@inlined
def dot(rows: Rows, state: int, weights: Floats) -> float:
    total = 0.0
    for k in range(*span(rows.offsets, state)):
        total += rows.amounts[k] * weights[rows.features[k]]
    return total


@inlined
def add(rows: Rows, state: int, weights: Floats, factor: float) -> None:
    for k in range(*span(rows.offsets, state)):
        weights[rows.features[k]] += factor * rows.amounts[k]


@dataclass(frozen=True, eq=False)
class Encoder:
    """From observations to their features. `states` are needed only where `features` is an array with their rows."""

    features: Any
    parts: int
    states: Labels | None = None

    @classmethod
    def of(cls, features: Any, states: Labels) -> "Encoder":
        if isinstance(features, Features):
            points = states.numbers
            low, high = (np.array([end(column) for column in points.T]) for end in (np.min, np.max))
            features = features.spanning(
                low, high + (points[:1000] % 1 == 0).all(axis=0)
            )  # Whole numbers fill their last cell.
        return cls(features, len(states.names), None if callable(features) else states)

    def __call__(self, observations: Any) -> Any:
        """A dense or a sparse matrix, with a row for each observation."""
        if isinstance(self.features, Features):
            points = observations.numbers if isinstance(observations, Labels) else as_points(observations, self.parts)
            if len(points) * self.features(points[:1]).size > _MOST_ENTRIES:
                raise InputError(
                    f"These states have over {_MOST_ENTRIES:,} active features in all. Use fewer of either."
                )
            return self.features(points)
        if self.states is None:
            given = [
                np.array(each) if isinstance(each, tuple) and isinstance(each[0], float) else each
                for each in observations
            ]
            return _checked(numbers([np.ravel(self.features(each)) for each in given], "The features"), len(given))
        matrix = _checked(self.features, len(self.states))
        return (
            matrix
            if observations is self.states
            else matrix[[self.states.code(each, "predict") for each in observations]]
        )

    def active(self, observation: Any) -> Active:
        """The features of one observation."""
        if isinstance(self.features, Features):
            flat = observation.ravel() if isinstance(observation, np.ndarray) else plain(observation)
            return self.features.active(as_points([flat], self.parts)[0])
        row = self([plain(observation)])
        return all_active(np.array(row[0])) if isinstance(row, np.ndarray) else (row.indices.astype(np.int32), row.data)

    def batch(self, observations: Any) -> tuple[Any, bool]:
        """Observations as a sequence, and whether only one was given."""
        one = np.ndim(observations) == 0 or (self.parts > 1 and np.ndim(observations) == 1)
        return ([plain(observations)] if one else observations), one


def as_points(observations: Any, parts: int) -> Floats:
    points = numbers(observations, "Observations")
    if points.shape[1:] not in [(parts,)] + [()] * (parts == 1) or not np.isfinite(points).all():
        raise InputError(f"Observations must be finite, with shape (n, {parts}), not {points.shape}.")
    return points.reshape(-1, parts)


def _checked(matrix: Any, states: int) -> Any:
    from scipy import sparse

    matrix = sparse.csr_array(matrix, dtype=np.float64) if sparse.issparse(matrix) else numbers(matrix, "The features")
    if matrix.ndim != 2 or matrix.shape[0] != states or not matrix.shape[1]:
        raise InputError(
            f"features has shape {matrix.shape}. Give a row for each of the {states:,} states, in their order."
        )
    if not np.isfinite(matrix.data if sparse.issparse(matrix) else matrix).all():
        raise InputError("A feature is not finite. Replace it with a number.")
    return matrix


class Basis:
    """`matrix` has the features of each state. With none given, they are one-hot."""

    def __init__(self, features: Any, states: Labels) -> None:
        if features is None:
            from scipy import sparse

            features = sparse.eye_array(len(states))
        self.encoder = Encoder.of(features, states)
        self.matrix = self.encoder(states)
        self.size = self.matrix.shape[1]

    @cached_property
    def rows(self) -> Rows:
        from scipy import sparse

        matrix = sparse.csr_array(self.matrix)
        return Rows(
            matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False).view(np.uint32), matrix.data
        )

    def initial(self, init: Any) -> Floats:
        """Weights from `init`: those themselves, or one value that states should start near."""
        given = numbers(init, "With features, the values in init")
        if given.shape not in ((), (self.size,)) or not np.isfinite(given).all():
            raise InputError(
                f"With features, init is one value or {self.size:,} finite weights, not of shape {given.shape}."
            )
        if given.ndim or not given:
            return np.array(np.broadcast_to(given, self.size))
        sums = np.asarray(self.matrix.sum(axis=1))
        return np.full(self.size, given * sums.sum() / max((sums**2).sum(), 1e-300))


@dataclass(frozen=True, eq=False)
class Linear:
    """A learned function of the observation. With a column of weights for each action, it gives action values."""

    encoder: Encoder
    weights: Floats

    def __call__(self, observations: Any) -> Any:
        batch, one = self.encoder.batch(observations)
        values = self.encoder(batch) @ self.weights
        return values[0] if one else values
