"""Any form of `features`, bound to the states of a source."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from vhat.data.labels import Labels, plain
from vhat.data.probabilities import numbers
from vhat.errors import InputError
from vhat.features.coding import Coder
from vhat.features.kinds import Features
from vhat.runtime.kernels import Flags, Floats

MOST_ENTRIES = 500_000_000


@dataclass(frozen=True, eq=False)
class Encoder:
    """From observations to their features. `states` are needed only where `features` is an array with their rows."""

    features: Any
    parts: int
    states: Labels | None = None

    @classmethod
    def of(cls, features: Any, states: Labels) -> "Encoder":
        if isinstance(features, Encoder):
            return features
        if isinstance(features, Features):
            points = states.numbers
            low, high = (np.array([end(column) for column in points.T]) for end in (np.min, np.max))
            are_whole = np.array([_are_whole(column) for column in points.T])  # Whole numbers fill their last cell.
            features = features.spanning(low, high + are_whole)
        return cls(features, len(states.names), None if callable(features) else states)

    def __call__(self, observations: Any) -> Any:
        """A dense or a sparse matrix, with a row for each observation."""
        if isinstance(self.features, Features):
            points = observations.numbers if isinstance(observations, Labels) else as_points(observations, self.parts)
            if len(points) * self.features(points[:1]).size > MOST_ENTRIES:
                raise InputError(
                    f"These states have over {MOST_ENTRIES:,} active features in all. Use fewer of either."
                )
            return self.features(points)
        if self.states is None:
            given = [np.ravel(self.features(as_argument(each))) for each in observations]
            return _checked(numbers(given, "The features"), len(given))
        matrix = _checked(self.features, len(self.states))
        return matrix if observations is self.states else matrix[[self.states.find(each) or 0 for each in observations]]

    def coder(self) -> Coder | None:
        """The features as kernels work them out, if they are of a built-in kind."""
        return self.features.coder() if isinstance(self.features, Features) else None

    def of_one(self, example: Any) -> Callable[[Any], Any]:
        """A fast function of one observation like `example`. It gives the point for `coder`, or else the features."""
        is_array = isinstance(example, np.ndarray)
        if self.coder():
            return np.ravel if is_array else lambda observation: np.ravel(plain(observation))
        if isinstance(self.features, Features):
            return lambda observation: self([plain(observation)])[0]
        if is_array and example.dtype.kind == "f" and example.size > 1:
            return lambda observation: np.ravel(self.features(np.array(observation, np.float64).ravel()))
        return lambda observation: np.ravel(self.features(as_argument(plain(observation))))

    def weights_of_one(self, matrix: Any) -> Floats:
        """Weights that give every state the value 1, as nearly as the features in the rows of `matrix` tell."""
        from scipy.sparse.linalg import lsqr

        size = matrix.shape[1]
        if (coder := self.coder()) and not coder.tiling.tiles:
            return np.sqrt(size) * (np.arange(size) == 0)  # The first of a Fourier basis is constant.
        if coder or matrix.shape[0] == 1:
            return np.full(size, 1 / (matrix[:1].sum() or 1))
        return lsqr(matrix, np.ones(matrix.shape[0]), atol=1e-12, btol=1e-12)[0]

    def knows(self, observations: Any) -> Flags:
        """Which observations have features. An array has them only for the states that it lists."""
        if self.states is None or observations is self.states:
            return np.ones(len(observations), bool)
        return np.array([self.states.find(each) is not None for each in observations], bool)


def _are_whole(column: Floats) -> bool:
    """The first few rows rule out most measurements at little cost."""
    return all(np.array_equal(part, np.floor(part)) for part in (column[:1000], column))


def as_argument(label: Any) -> Any:
    """A state as a user's function gets it: a tuple of floats becomes an array, and any other label is unchanged."""
    return np.array(label) if isinstance(label, tuple) and isinstance(label[0], float) else label


def as_points(observations: Any, parts: int) -> Floats:
    """Observations as an array of shape (n, parts)."""
    points = numbers(observations, "Observations")
    fits = points.shape[1:] == (parts,) or (parts == 1 and points.ndim < 2)
    if not fits or not np.isfinite(points).all():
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


@dataclass(frozen=True, eq=False)
class Linear:
    """A learned function of the observation. With a column of weights for each action, it gives action values.

    `trained` marks the weights that data have touched. An observation that has none of those has no value.
    """

    encoder: Encoder
    weights: Floats
    trained: Flags | None = None

    def __call__(self, observations: Any) -> Floats:
        features = self.encoder(observations)
        values = features @ self.weights
        if self.trained is not None:
            values[abs(features) @ self.trained.astype(float) == 0] = np.nan
        values[~self.encoder.knows(observations)] = np.nan
        return values
