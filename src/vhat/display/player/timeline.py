"""One clock for several traces, and the moments on it that a page has room for."""

from collections.abc import Sequence

import numpy as np

from vhat.results.trace import Trace
from vhat.runtime.kernels import Integers

_STRETCHES = 5


class Timeline:
    """An episode has a tick for its start and one for each step. A tick has a moment for each update made at it.

    Where methods play episodes of their own, each episode lasts until the longest is over.

    Attributes:
        moments: their number.
        made_at: for each trace, the moment of each update.
    """

    def __init__(self, traces: Sequence[Trace]) -> None:
        self.lengths = np.zeros(max(trace.length for trace in traces), np.int64)
        for trace in traces:
            own = self.lengths[: trace.length]
            np.maximum(own, lengths_of(trace), out=own)
        self._first_ticks = np.append(0, np.cumsum(self.lengths + 1))
        ticks = [self._first_ticks[trace.updates.episode] + trace.updates.after + 1 for trace in traces]
        widths = np.ones(self._first_ticks[-1], np.int64)
        for each in ticks:
            np.maximum(widths, np.bincount(each, minlength=len(widths)), out=widths)
        self._first_moments = np.append(0, np.cumsum(widths))
        self.moments = int(self._first_moments[-1])
        self.made_at = [self._first_moments[each] + np.arange(len(each)) - each.searchsorted(each) for each in ticks]

    def when(self, moments: Integers) -> tuple[Integers, Integers]:
        """The episode of each moment, and how many of its steps have been taken."""
        ticks = self._first_moments.searchsorted(moments, "right") - 1
        episodes = self._first_ticks.searchsorted(ticks, "right") - 1
        return episodes, ticks - self._first_ticks[episodes]

    def thinned(self, most: int) -> Integers:
        """At most so many moments: the beginning, the end and a few stretches in full, and single ones in between."""
        if self.moments <= most:
            return np.arange(self.moments)
        ends = self._first_moments[self._first_ticks[1:]] - 1
        singles = np.linspace(0, self.moments - 1, most // 4).astype(np.int64)
        nearest = ends[ends.searchsorted(singles)]
        singles = np.where(nearest - singles < self.moments / len(singles), nearest, singles)
        kept = [np.arange(2 * most // 5), singles]
        for part in range(1, _STRETCHES + 1):
            last = singles[part * len(singles) // _STRETCHES - 1]
            kept.append(np.arange(max(last - most // (3 * _STRETCHES), 0), last))
        return np.unique(np.concatenate(kept))


def lengths_of(trace: Trace) -> Integers:
    """The steps of each episode, or the updates of each sweep."""
    if trace.episodes is None:
        return np.bincount(trace.updates.episode, minlength=trace.length)
    return trace.episodes.lengths
