"""How the chance of ending falls as episodes grow old, for what lies beyond the longest follow-up.

A Weibull tail completes the Kaplan–Meier estimate (Moeschberger and Klein 1985). It is fitted to the oldest episodes
only. Its mean is always finite, and with the shape 1 it is the exponential tail.
"""

from typing import NamedTuple, Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.runtime.kernels import Floats
from vhat.targets.timeline import Clock, beginnings

_LATEST_ENDS = 0.1
"""The fit goes by the ages with this share of the ends. A quick start says nothing of how the oldest go on."""
_OLD = np.array([0.2, 0.5])
"""Those ages begin between these shares of the longest."""
_SHAPES = np.linspace(1, 0.25, 31)
"""Below these, a slight error in the shape would change the mean many times over."""
_BEYOND_CHANCE = 2.71 / 2
"""The loss of log-likelihood at a one-sided 95% bound."""
_MOST_EPISODES = 20_000
_GRID = np.append(0, np.geomspace(0.01, 1e5, 80))
"""The times at which a tail is worked out, in units of its exponential mean."""


class Ageing(NamedTuple):
    """An old episode lasts to the age t with a chance in proportion to ``exp(−scale · t ** shape)``."""

    shape: float
    scale: float

    @classmethod
    def of(cls, log: Episodes, clock: Clock) -> Self | None:
        """The shape nearest to 1 that the likelihood allows, or None if it allows 1.

        A shape that is too low by chance would cost far more than one that is too high.
        """
        lengths, ended = beginnings(log, clock)[1][log.starters], log.ended[log.starters]
        if not ended.any():
            return None
        late = np.quantile(lengths[ended], 1 - _LATEST_ENDS, method="lower")
        since = float(lengths.max(where=lengths <= np.clip(late, *_OLD * lengths.max()), initial=0))
        oldest = np.flatnonzero(lengths > since)
        oldest = np.random.default_rng(0).permutation(oldest)[:_MOST_EPISODES]
        lengths, ended = lengths[oldest], ended[oldest]
        if not since or not ended.any():
            return None
        # Where time moves in whole steps, an end lies half a step before it is recorded.
        step = np.diff(np.unique(np.append(lengths, since))).min()
        ages = (lengths - ended * step / 2) / since
        exposures = (ages ** _SHAPES[:, None] - 1).sum(axis=1)
        likelihoods = ended.sum() * np.log(_SHAPES / exposures) + (_SHAPES - 1) * np.log(ages[ended]).sum()
        best = int(np.argmax(likelihoods >= likelihoods.max() - _BEYOND_CHANCE))
        if not best:
            return None
        return cls(float(_SHAPES[best]), float(ended.sum() / exposures[best] / since ** _SHAPES[best]))

    def time_left(self, hazard: Floats, seen_at: Floats, age: Floats, most: Floats, rate: float) -> Floats:
        """The discounted time that groups of episodes have left from some `age` on, up to `most`.

        Each group had a `hazard` above 0 at the age `seen_at`. Its time runs faster or slower to match that.
        """
        speed = hazard / (self.scale * self.shape * seen_at ** (self.shape - 1))
        times = np.minimum(_GRID / (hazard + rate)[:, None], most[:, None])
        ages = age[:, None] + speed[:, None] * times
        faded = self.scale * (ages**self.shape - ages[:, :1] ** self.shape) + rate * times
        falls = np.maximum(np.diff(faded), 1e-12)
        return (np.exp(-faded[:, :-1]) * np.diff(times) * -np.expm1(-falls) / falls).sum(axis=1)
