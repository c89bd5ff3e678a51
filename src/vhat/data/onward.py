"""The value of a cut episode's stop, where the log does not show the state that it stopped in.

Such an episode *went on* from its last known state. Its stop is worth the average of the states that others reached
from there.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from vhat.runtime.kernels import Floats, Integers

if TYPE_CHECKING:
    from vhat.data.episodes import Episodes


class Onward(NamedTuple):
    """The steps that went on from state s led to ``states[offsets[s]:offsets[s + 1]]``, in these `shares`."""

    offsets: Integers
    states: Integers
    shares: Floats

    @classmethod
    def of(cls, counts: Any) -> Onward:
        """From a sparse matrix of how often each state led on to each other."""
        shares = counts.data / np.repeat(counts.sum(axis=1), np.diff(counts.indptr))
        return cls(counts.indptr.astype(np.int64), counts.indices.astype(np.int64), shares)

    def matrix(self) -> Any:
        """The shares as a sparse matrix, from state to state."""
        from scipy import sparse

        return sparse.csr_array((self.shares, self.states, self.offsets), (len(self.offsets) - 1,) * 2)

    def settle(self, episodes: Episodes) -> Episodes:
        """An episode that went on from a state with no other step onward is taken to have stayed there."""
        if episodes.went_on is None:
            return episodes
        went_on = episodes.went_on & (np.diff(self.offsets)[episodes.final] > 0)
        return episodes if np.array_equal(went_on, episodes.went_on) else replace(episodes, went_on=went_on)


def with_onward(onward: Onward | None, values: Floats) -> Floats:
    """The states' values, followed by the mean value of what comes after each state. `Episodes.stops` indexes these."""
    if onward is None:
        return values
    sources = np.arange(len(values)).repeat(np.diff(onward.offsets))
    return np.append(values, np.bincount(sources, onward.shares * values[onward.states], len(values)))
