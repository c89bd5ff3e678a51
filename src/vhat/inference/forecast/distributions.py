"""The distribution of the return in each leaf, and the quantiles of a case's leaves together (Meinshausen 2006)."""

import numpy as np
from numpy.typing import NDArray

from vhat.inference.follow_up.table import LagTable
from vhat.inference.forecast.futures import Futures, outlasting, whole_weights
from vhat.inference.forecast.inputs import marks
from vhat.runtime.kernels import Floats, Integers, kernel

_POINTS = 512
_MOST_DOUBT = 0.05
"""A quantile is hidden if open episodes could raise the share that lies under it by more than this."""
_ROUNDING = 1e-6


class Distributions:
    """Cumulative shares on a grid of returns, with a row for each leaf.

    The share that outlasts a leaf's follow-ups is put at the far end of what is possible.
    """

    def __init__(self, futures: Futures, bounds: tuple[float, float]) -> None:
        self._futures, self._last_bins = futures, futures.last_bins()
        self._sign = -1 if bounds[0] < 0 >= bounds[1] else 1
        least, most = sorted(self._sign * bound for bound in bounds)
        self._earned = np.clip(self._sign * futures.earned, least, most)
        self._only_grows = least >= 0
        whole = self._earned[futures.is_whole]
        # The second set of points keeps a long tail from being one bin.
        points = marks(whole, _POINTS), marks(whole[whole >= np.quantile(whole, 0.95)] if len(whole) else whole, 128)
        self._grid = np.unique(np.concatenate([*points, [most]]))
        self._points = self._grid.searchsorted(self._earned)
        self._shares: list[NDArray[np.float32]] = []
        self._hidden: list[Floats] = []
        self._floors: list[Floats] = []

    def add(self, table: LagTable, leaves: Integers, among: Integers) -> None:
        """The leaves of one more tree, whose table holds some of the moments."""
        count, size, bins = len(table.last), len(self._grid), self._last_bins[among]
        is_whole = self._futures.is_whole[among]
        weights = whole_weights(table)[leaves, bins] * is_whole
        cells = leaves * size + self._points[among]
        shares = np.bincount(cells, weights, count * size).astype(float, copy=False).reshape(count, size)
        hidden, floors = outlasting(table), np.full(count, np.inf if self._only_grows else -np.inf)
        shares[:, -1] += hidden
        is_longest = ~is_whole & (bins == table.last[leaves])
        np.minimum.at(floors, leaves[is_longest], self._earned[among[is_longest]])
        self._shares.append(shares.cumsum(axis=1).astype(np.float32))
        self._hidden.append(hidden)
        self._floors.append(floors)

    def quantiles(self, leaves: Integers, levels: Floats) -> Floats:
        """By [level, case], from `leaves` by [case, tree]. They count on through the trees, and -1 is none."""
        found = np.full((len(levels), len(leaves)), np.nan)
        shares, hidden, floors = (
            np.concatenate(self._shares),
            np.concatenate(self._hidden),
            np.concatenate(self._floors),
        )
        # Of losses, the quantile is the first return that passes the share, and not the first that reaches it.
        asked = levels - _ROUNDING if self._sign > 0 else np.minimum(1 - levels + _ROUNDING, 1 - _ROUNDING)
        _search(shares, hidden, floors, self._grid, leaves, leaves[:, 0].argsort(), asked, found)
        return self._sign * found + 0.0


@kernel
def _search(
    shares: NDArray[np.float32],
    hidden: Floats,
    floors: Floats,
    grid: Floats,
    leaves: Integers,
    order: Integers,
    levels: Floats,
    found: Floats,
) -> None:
    for case in order:
        for k in range(len(levels)):
            low, high, under, trees = 0, len(grid) - 1, 0.0, 0
            for leaf in leaves[case]:
                trees += leaf >= 0
            while low < high:
                middle, share = (low + high) // 2, 0.0
                for leaf in leaves[case]:
                    share += shares[leaf, middle] if leaf >= 0 else 0.0
                if share >= levels[k] * trees:
                    high = middle
                else:
                    low, under = middle + 1, share
            for leaf in leaves[case]:
                if leaf >= 0 and floors[leaf] < grid[low]:
                    under += hidden[leaf]
            if trees and np.isfinite(grid[low]) and under <= (levels[k] + _MOST_DOUBT) * trees:
                found[k, case] = grid[low]
