"""Which episodes count as one, because they are not independent of each other.

The *unit* of every interval is the episode, or the cluster if the log has clusters, or the period if it says so.
A cluster's episodes lie side by side, in one chunk. Periods are few, and their episodes may lie anywhere.
"""

from typing import NamedTuple

import numpy as np

from vhat.data.episodes import Episodes
from vhat.numerics.arrays import gathered
from vhat.runtime.kernels import Codes, Integers, frozen, segment_numbers


class Nesting(NamedTuple):
    """For visits whose episodes lie within clusters or periods.

    Attributes:
        episodes: for each visit, the number of its episode, which rises from 0 within a chunk.
        periods: for each episode, its period.
        in_clusters, by_periods: whether the visits' units are clusters, or periods.
    """

    episodes: Codes
    periods: Codes | None
    in_clusters: bool
    by_periods: bool

    @classmethod
    def of(cls, chunk: Episodes, episodes: Codes) -> "Nesting | None":
        if chunk.clusters is None and chunk.periods is None:
            return None
        return cls(episodes, chunk.periods, chunk.clusters is not None and not chunk.by_periods, chunk.by_periods)


def are_shared(chunk: Episodes) -> bool:
    """Whether a unit may hold several episodes."""
    return chunk.by_periods or chunk.clusters is not None


def of_episodes(chunk: Episodes) -> Codes:
    """For each episode, the number of its unit."""
    if chunk.by_periods:
        assert chunk.periods is not None
        return chunk.periods
    return (
        frozen(np.arange(len(chunk)), np.uint32) if chunk.clusters is None else segment_numbers(chunk.cluster_offsets)
    )


def of_steps(chunk: Episodes) -> Codes:
    """For each step, the number of its unit."""
    return at(of_episodes(chunk), chunk.numbers) if are_shared(chunk) else chunk.numbers


def count(chunk: Episodes) -> int:
    """How many numbers the units take."""
    if chunk.by_periods:
        return int(of_episodes(chunk).max()) + 1
    return len(chunk) if chunk.clusters is None else len(chunk.cluster_offsets) - 1


def at(codes: Codes, places: Integers | Codes) -> Codes:
    return frozen(gathered(codes, places), np.uint32)
