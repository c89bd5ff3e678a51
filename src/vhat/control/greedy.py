"""The greedy policy of action values that are linear in features."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vhat.control.held import Held, held
from vhat.control.semi_gradient import action_value
from vhat.data.labels import Labels, plain
from vhat.data.policy import FunctionPolicy, Policy
from vhat.errors import InputError, plural
from vhat.features.coding import Coder, Encoding, encode
from vhat.features.encoder import Linear
from vhat.runtime.kernels import Floats, Integers, bound, kernel


def greedy_policy(values: Linear, actions: Labels, batched: bool) -> FunctionPolicy:
    """The policy as a function. It takes batches if the features are built in and the states can be `batched`."""
    if batched and (coder := values.encoder.coder()):
        return Policy.from_function(
            GreedyInBatches(coder, values.weights.T.ravel(), np.array(actions.values)), batched=True
        )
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
    _own: threading.local = field(default_factory=threading.local, repr=False)

    def __call__(self, observations: Any) -> Any:
        points = np.array(observations, np.float64, order="C").reshape(len(observations), -1)
        best = np.empty(len(points), np.int64)
        if points.shape[1] != len(self.coder.low) or not self._choose(points, best):
            raise InputError(f"An observation must be {plural(len(self.coder.low), 'finite number')}. Give those.")
        return self.actions[best]

    @property
    def _choose(self) -> Callable[[Floats, Integers], bool]:
        """Each thread has its own room for a point's features."""
        if not hasattr(self._own, "choose"):
            self._own.choose = bound(_best_actions, held((Encoding.of(self.coder, 1), self.weights.copy())))
        return self._own.choose

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.coder, self.weights, self.actions)


@kernel
def _best_actions(policy: Held, points: Floats, best: Integers) -> bool:
    """Write each point's greedy action into `best`. Returns False if a point is not finite."""
    encoding, weights = policy.parts
    size = encoding.coder.size
    actions = len(weights) // size
    for i in range(len(points)):
        for part in range(points.shape[1]):
            encoding.point[part] = points[i, part]
        if not encode(encoding, 0):
            return False
        best[i], most = 0, -np.inf
        for action in range(actions):
            value = action_value(encoding.rows, 0, weights, action * size)
            if value > most:
                best[i], most = action, value
    return True
