"""A long line, crossed in random jumps."""

from functools import cache

import numpy as np

from vhat.data.labels import Labels
from vhat.data.model import Model


@cache
def long_walk() -> Model:
    """The 1000-state walk (Example 9.1), with jumps of up to 100 places, whose own features are ten groups."""
    jumps = np.concatenate([-np.arange(1, 101), np.arange(1, 101)])
    to = (np.arange(1000)[:, None] + jumps).ravel()
    outside = (to < 0) | (to >= 1000)
    return Model(
        states=Labels(["state"], range(1, 1001)),
        actions=Labels(["action"], ["left", "right"]),
        offsets=np.arange(2001) * 100,
        probability=np.full(len(to), 0.01),
        next_state=np.where(outside, -1, to),
        reward=np.where(outside, np.sign(to), 0.0),
        ends=outside,
        start=(np.arange(1, 1001) == 500).astype(np.float64),
        observed=np.arange(1000),
        features=np.eye(10).repeat(100, axis=0),
    )
