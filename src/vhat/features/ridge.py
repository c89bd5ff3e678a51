"""The regression that needs no other library: kernel ridge, with a linear and a Gaussian kernel.

The Gaussian kernel is approximated at some landmarks (Nyström's method; Williams and Seeger 2001), and the penalty is
chosen by generalised cross-validation (Golub, Heath and Wahba 1979).
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from vhat.data.labels import Labels
from vhat.features.encoder import Encoder
from vhat.runtime.kernels import Codes, Floats

_MOST_PARTS = 128
"""An observation with more, such as an image, is projected at random onto this many."""
_LANDMARKS = 16, 192
_MOST_ENTRIES = 30_000_000
"""With many states, there are fewer landmarks, so that all their features stay about this size."""
_MOST_ROWS = 50_000
"""More rows would hardly improve so small a model, so only some are used."""
_PENALTIES = np.geomspace(1e-4, 1e6, 31)
_FURTHEST = 8
"""In standard deviations. An outlier is moved in to here, so that it cannot bend the fit."""


@dataclass(frozen=True, eq=False)
class _Kernel:
    """From points to features whose inner products are the kernel."""

    projection: Floats | None
    centre: Floats
    scale: Floats
    landmarks: Floats
    whitening: Floats

    @classmethod
    def of(cls, points: Any) -> Self:
        rng, (count, parts) = np.random.default_rng(0), points.shape
        some = points[rng.permutation(count)[:_MOST_ROWS]]
        projection = rng.normal(size=(parts, _MOST_PARTS)) if parts > _MOST_PARTS else None
        some = _projected(some, projection)
        scale = some.std(axis=0)
        scale = np.where(scale > 0, scale, 1) * np.sqrt(some.shape[1])
        plain = cls(projection, some.mean(axis=0), scale, some[:0], some[:0, :0])
        landmarks = plain._standardised(some[: int(np.clip(_MOST_ENTRIES // count, *_LANDMARKS))])
        sizes, directions = np.linalg.eigh(_gaussian(landmarks, landmarks))
        kept = sizes > 1e-6 * sizes[-1]
        return cls(projection, plain.centre, scale, landmarks, directions[:, kept] / np.sqrt(sizes[kept]))

    def __call__(self, points: Any) -> Any:
        blocks = []
        for first in range(0, points.shape[0], _MOST_ROWS):
            block = self._standardised(_projected(points[first : first + _MOST_ROWS], self.projection))
            parts = np.ones((len(block), 1)), block, _gaussian(block, self.landmarks) @ self.whitening
            blocks.append(np.hstack(parts, dtype=np.float32))
        return np.vstack(blocks)

    def _standardised(self, points: Floats) -> Floats:
        """Two points then lie about √2 apart."""
        furthest = _FURTHEST / np.sqrt(points.shape[1])
        return ((points - self.centre) / self.scale).clip(-furthest, furthest)


def _projected(points: Any, projection: Floats | None) -> Floats:
    if projection is not None:
        return points @ projection
    return points if isinstance(points, np.ndarray) else points.toarray()


def _gaussian(points: Floats, landmarks: Floats) -> Floats:
    return np.exp(points @ landmarks.T - (points**2).sum(axis=1)[:, None] / 2 - (landmarks**2).sum(axis=1) / 2)


class _Design:
    """Some rows of features, ready to be fitted to any targets."""

    def __init__(self, features: Any) -> None:
        self.features = features.astype(np.float64)
        if len(features) < features.shape[1]:  # The rows' own inner products are the smaller matrix.
            sizes, mixes = np.linalg.eigh(self.features @ self.features.T)
            kept = sizes > 1e-12 * sizes.max(initial=0)
            self._sizes, self._directions = sizes[kept], self.features.T @ mixes[:, kept] / np.sqrt(sizes[kept])
        else:
            sizes, self._directions = np.linalg.eigh(self.features.T @ self.features)
            self._sizes = sizes.clip(0)

    def weights(self, targets: Floats) -> Floats:
        """The ridge solution, at the penalty with the best generalised cross-validation score."""
        along = targets @ self.features @ self._directions
        gains = 1 / (self._sizes + _PENALTIES[:, None])
        squares = targets @ targets - (along**2 * gains * (2 - self._sizes * gains)).sum(axis=1)
        freedom = len(targets) - (self._sizes * gains).sum(axis=1)
        # With little freedom left, the score is mostly noise.
        scores = np.where(freedom >= len(targets) / 2, squares / np.maximum(freedom, 1e-9) ** 2, np.inf)
        return self._directions @ (along * gains[scores.argmin()])


@dataclass(frozen=True, eq=False)
class Ridge:
    """A trained function of the observation. With a column of weights for each action, it gives action values."""

    encoder: Encoder
    kernel: _Kernel
    weights_by_feature: Floats
    mean: float

    def __call__(self, observations: Any) -> Floats:
        values = self.at(self.kernel(self.encoder(observations)))
        values[~self.encoder.knows(observations)] = np.nan
        return values

    def at(self, features: Any) -> Floats:
        return (features @ self.weights_by_feature.astype(np.float32)).astype(np.float64) + self.mean


class RidgeTrainer:
    """Like `Trainer`. For action values, all actions share one fit, and each action then fits its own residuals."""

    def __init__(self, encoder: Encoder, states: Labels) -> None:
        points = encoder(states)
        self._encoder, self._kernel = encoder, _Kernel.of(points)
        self._features = self._kernel(points)
        self._designs: dict[tuple[int, bytes], list[_Design]] = {}

    def trained(self, cells: Codes, targets: Floats, width: int) -> tuple[Ridge, Floats]:
        """See `Trainer.trained`."""
        rows = np.linspace(0, len(cells) - 1, min(len(cells), _MOST_ROWS)).astype(np.intp)
        cells, mean = cells[rows], float(targets[rows].mean())
        (states, actions), targets = np.divmod(cells, width or 1), targets[rows] - mean
        if (key := (width, cells.tobytes())) not in self._designs:
            subsets = [states, *(states[actions == action] for action in range(width))]
            self._designs[key] = [_Design(self._features[each]) for each in subsets]
        shared, *by_action = self._designs[key]
        weights = shared.weights(targets)
        if width:
            left = targets - shared.features @ weights
            weights = np.column_stack([weights + own.weights(left[actions == a]) for a, own in enumerate(by_action)])
        function = Ridge(self._encoder, self._kernel, weights, mean)
        return function, function.at(self._features).ravel()
