"""An honest tree (Athey and Imbens 2016): half of the episodes choose its splits, and the rest fill its leaves.

The moments of one episode are much alike, so sizes and evidence are counted in episodes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vhat.inference.forecast.inputs import BINS
from vhat.runtime.kernels import Flags, Floats, Integers, inlined, kernel

_EVIDENCE = 9.0
"""The square of the t statistic that a split must reach. That is three standard errors, since many are tried."""
_LEAST_FOLLOWED = 0.25
"""The share on each side of a split that must be well followed. The oldest moments of a cohort never are."""
_COLUMNS = 8
_COUNT, _SUM, _OTHER_SUM, _FOLLOWED, _FROM, _UNTIL = 0, 1, 2, 3, 4, 6
"""A histogram's columns. The last two have one for each half: the episodes whose lowest, or highest, bin this is."""


class Sample(NamedTuple):
    """Past moments in the order of their `episodes`, with two `targets` each. `inputs` goes on with the cases."""

    inputs: NDArray[np.uint8]
    targets: Floats
    episodes: Integers
    is_well_followed: Flags
    grows: Flags


@kernel
def leaves_of(sample: Sample, order: Integers, roots: Integers, least: int, most_leaves: int) -> Integers:
    """The leaf of each row of inputs. Root r has ``order[roots[r]:roots[r + 1]]``, which must ascend.

    Each half has at least `least` episodes on both sides of a split.
    """
    order, spare, leaves = order.copy(), np.empty_like(order), np.empty_like(order)
    nodes = [(roots[r], roots[r + 1]) for r in range(len(roots) - 1)]
    histograms, done, count = np.empty((sample.inputs.shape[1], BINS, _COLUMNS)), 0, 0
    while done < len(nodes):
        start, stop = nodes[done]
        column, edge = -1, 0
        if count + len(nodes) - done < most_leaves:
            column, edge = _best_split(sample, order[start:stop], least, histograms)
        done += 1
        if column < 0:
            for place in range(start, stop):
                leaves[order[place]] = count
            count += 1
            continue
        middle, above = start, 0
        for place in range(start, stop):
            row = order[middle] = spare[above] = order[place]
            is_below = sample.inputs[row, column] <= edge
            middle, above = middle + is_below, above + 1 - is_below
        for place in range(above):
            order[middle + place] = spare[place]
        nodes.append((start, middle))
        nodes.append((middle, stop))
    return leaves


@kernel
def _best_split(sample: Sample, rows: Integers, least: int, histograms: Floats) -> tuple[int, int]:
    """The column and the last bin on the lower side, or a column of -1."""
    best, best_column, best_edge = _EVIDENCE, -1, 0
    if rows[-1] < len(sample.grows):  # No case would ever come here.
        return best_column, best_edge
    squares, total = _fill(sample, rows, histograms), np.zeros(_COLUMNS)
    for edge in range(BINS):
        for k in range(_COLUMNS):
            total[k] += histograms[0, edge, k]
    for column in range(len(histograms)):
        below = np.zeros(_COLUMNS)
        for edge in range(BINS - 1):
            for k in range(_COLUMNS):
                below[k] += histograms[column, edge, k]
            if histograms[column, edge, _COUNT]:
                evidence = _evidence(below, total, squares, least)
                if evidence > best:
                    best, best_column, best_edge = evidence, column, edge
    return best_column, best_edge


@inlined
def _fill(sample: Sample, rows: Integers, histograms: Floats) -> float:
    """Gives the sum of the squared targets in the half that grows the tree."""
    inputs, targets, past = sample.inputs, sample.targets, len(sample.grows)
    histograms[:] = 0.0
    squares, first = 0.0, 0
    while first < len(rows) and rows[first] < past:
        episode, grows, stop = sample.episodes[rows[first]], sample.grows[rows[first]], first
        while stop < len(rows) and rows[stop] < past and sample.episodes[rows[stop]] == episode:
            squares += grows * (targets[rows[stop], 0] ** 2 + targets[rows[stop], 1] ** 2)
            stop += 1
        for column in range(len(histograms)):
            lowest, highest = BINS, 0
            for place in range(first, stop):
                row = rows[place]
                bin = int(inputs[row, column])
                lowest, highest = min(lowest, bin), max(highest, bin)
                if grows:
                    histograms[column, bin, _COUNT] += 1
                    histograms[column, bin, _FOLLOWED] += sample.is_well_followed[row]
                    histograms[column, bin, _SUM] += targets[row, 0]
                    histograms[column, bin, _OTHER_SUM] += targets[row, 1]
            histograms[column, lowest, _FROM + grows] += 1
            histograms[column, highest, _UNTIL + grows] += 1
        first = stop
    return squares


@inlined
def _evidence(below: Floats, total: Floats, squares: float, least: int) -> float:
    """The squared t statistic of the difference between the two sides, over both targets."""
    lower, upper = below[_FROM + 1], total[_UNTIL + 1] - below[_UNTIL + 1]
    if min(lower, upper, below[_FROM], total[_UNTIL] - below[_UNTIL]) < least:
        return 0.0
    count, rest, gap, within = below[_COUNT], total[_COUNT] - below[_COUNT], 0.0, squares
    if min(below[_FOLLOWED] / count, (total[_FOLLOWED] - below[_FOLLOWED]) / rest) < _LEAST_FOLLOWED:
        return 0.0
    for k in (_SUM, _OTHER_SUM):
        gap += (below[k] / count - (total[k] - below[k]) / rest) ** 2
        within -= below[k] ** 2 / count + (total[k] - below[k]) ** 2 / rest
    return float(gap / (max(within / total[_COUNT], 1e-12) * (1 / lower + 1 / upper)))
