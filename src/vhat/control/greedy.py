"""The greedy policy of action values that are linear in features."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vhat.control.semi_gradient import action_value
from vhat.data.labels import Labels, plain
from vhat.data.policy import FunctionPolicy, Policy
from vhat.features.coding import Coder, Encoding, encode
from vhat.features.encoder import Linear, as_points
from vhat.runtime.kernels import Floats, Integers, frozen, kernel


def greedy_policy(values: Linear, actions: Labels, batched: bool) -> FunctionPolicy:
    """It takes a batch at a time if the features are of a built-in kind, and the source's states can be `batched`."""
    if batched and (coder := values.encoder.coder()):
        return Policy.from_function(GreedyInBatches(coder, values.weights.T.ravel(), np.array(actions.values)), batched=True)
    return Policy.from_function(Greedy(values, actions))


@dataclass(frozen=True, eq=False)
class Greedy:
    values: Linear
    actions: Labels

    def __call__(self, observation: Any) -> Any:
        return self.actions[self.values([plain(observation)]).argmax()]


@dataclass(frozen=True, eq=False)
class GreedyInBatches:
    """`weights` are laid out as a `LinearRule` has them."""

    coder: Coder
    weights: Floats
    actions: Any

    def __call__(self, observations: Any) -> Any:
        points = as_points(np.reshape(observations, (len(observations), -1)), len(self.coder.low))
        best = np.empty(len(points), np.int64)
        _best_actions(Encoding.of(self.coder, 1), frozen(self.weights, np.float64), frozen(points, np.float64), best)
        return self.actions[best]


@kernel
def _best_actions(encoding: Encoding, weights: Floats, points: Floats, best: Integers) -> None:
    size = encoding.coder.size
    actions = len(weights) // size
    for i in range(len(points)):
        for part in range(points.shape[1]):
            encoding.point[part] = points[i, part]
        encode(encoding, 0)
        best[i], most = 0, -np.inf
        for action in range(actions):
            value = action_value(encoding.rows, 0, weights, action * size)
            if value > most:
                best[i], most = action, value
