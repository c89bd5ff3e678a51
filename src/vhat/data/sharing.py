"""How many days and clusters a log's episodes share. A large log counts them as it is surveyed, to spare a pass."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from vhat.data.episodes import Episodes


@dataclass
class Sharing:
    """The counts of some pieces of a log, which have each cluster's episodes side by side and in one piece.

    Attributes:
        days: how many episodes began on each day. It is empty if the log has no dates.
        clusters: the number of clusters. An episode that is in none counts as one.
    """

    days: Counter[float] = field(default_factory=Counter)
    clusters: int = 0

    @classmethod
    def of(cls, episodes: Episodes) -> Self:
        clusters = len(episodes) if episodes.clusters is None else len(episodes.cluster_offsets) - 1
        if episodes.start_days is None:
            return cls(clusters=clusters)
        days = np.floor(episodes.start_days[np.isfinite(episodes.start_days)])
        first = days.min() if len(days) else 0
        counts = np.bincount((days - first).astype(np.intp))
        seen = np.flatnonzero(counts)
        return cls(Counter(dict(zip((first + seen).tolist(), counts[seen].tolist(), strict=True))), clusters)

    def add(self, other: Self) -> None:
        self.days.update(other.days)
        self.clusters += other.clusters
