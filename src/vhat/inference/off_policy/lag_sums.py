"""The kernels of weighted per-decision importance sampling. See `vhat.inference.off_policy.per_decision`."""

from typing import Any, NamedTuple

import numpy as np

from vhat.runtime.kernels import Codes, Flags, Floats, Integers, inlined, kernel, span

COLUMNS = 5
_WEIGHT, _TERMS, _FINISHED, _CUT, _STOPPED = range(COLUMNS)
"""At a lag: the sum of the weights, and of the weighted terms. Then the weights and the number of those that stop."""
_SCALE, _MEAN, _LATER, _LATER_IF_CUT = range(4)
"""At a lag: what normalises a weight, the mean term, and the pull on later means of a weight that stops here."""
_NEGLIGIBLE = 1e-150
"""A smaller weight could not be squared."""
_LEAST_FOLLOWED = 5
"""Fewer episodes than this cannot stand in for those that were cut."""


class LagWindows(NamedTuple):
    """Some visits, and what it takes to find the steps that follow each.

    Attributes:
        firsts, cells: each visit's step and cell.
        episodes, offsets, ended: as in `Episodes`, where the first is `numbers`.
        rows: where each cell's lags begin in a table.
        most: the most steps that count.
    """

    firsts: Integers
    cells: Codes
    episodes: Codes
    offsets: Integers
    ended: Flags
    rows: Integers
    most: int
    from_own: bool


class Means(NamedTuple):
    """What the first pass found: some figures for each cell and lag, and then for each cell."""

    by_lag: Floats
    estimates: Floats
    visits: Floats
    beyond: Floats


def means(table: Floats, rows: Integers, gamma: float, follows_up: bool) -> Means:
    """Normalise the weights at each lag."""
    found = Means(np.zeros((len(table), 4)), *np.zeros((3, len(rows) - 1)))
    _normalise(table, rows, gamma, follows_up, found)
    return found


@kernel
def find_places(
    states: Codes,
    pairs: Codes,
    folds: Codes,
    offsets: Integers,
    ended: Flags,
    stops: Integers,
    pair_count: int,
    stop_count: int,
    cuts_are_apart: bool,
    places: Codes,
) -> None:
    """Each step's columns in the tables `before` and `after` of `Guesses`."""
    end = stop_count - 1
    for t in range(len(pairs)):
        places[t, 0] = pairs[t] + folds[t] * pair_count
        places[t, 1] = states[min(t + 1, len(pairs) - 1)] + folds[t] * stop_count
    for episode in range(len(ended)):
        last = offsets[episode + 1] - 1
        part = 2 if cuts_are_apart else folds[last]
        places[last, 1] = (end if ended[episode] else stops[episode]) + part * stop_count


@kernel
def find_terms(
    pairs: Codes,
    propensities: Floats,
    rewards: Floats,
    places: Codes,
    ratios: Floats,
    before: Floats,
    after: Floats,
    gamma: float,
    steps: Floats,
) -> None:
    """Each step's ratio and term."""
    for t in range(len(pairs)):
        steps[t, 0] = ratios[pairs[t]] / propensities[t] if len(propensities) else ratios[pairs[t]]
        steps[t, 1] = rewards[t] + gamma * after[places[t, 1]] - before[places[t, 0]]


@inlined
def _window(windows: LagWindows, visit: int) -> tuple[Any, Any, Any, bool]:
    """A visit's first step and first row, how many steps count, and whether a cut interrupts them."""
    first = windows.firsts[visit]
    episode = windows.episodes[first]
    left = windows.offsets[episode + 1] - first
    is_cut = left < windows.most and not windows.ended[episode]
    return np.uint64(first), np.uint64(windows.rows[windows.cells[visit]]), np.uint64(min(left, windows.most)), is_cut


@inlined
def _term(steps: Floats, timed: Any, t: Any, lag: Any, gamma: float) -> float:
    """Step t's term. Within a horizon, the guesses in it depend on its lag."""
    if timed is None:
        return steps[t, 1]
    before, after, places, horizon = timed
    left = min(horizon - 1 - np.int64(lag), len(after) - 1)
    return steps[t, 1] + gamma * after[left, places[t, 1]] - before[left, places[t, 0]]


@kernel
def add(table: Floats, windows: LagWindows, steps: Floats, timed: Any, gamma: float) -> None:
    """Add the visits' weights and weighted terms to the table."""
    one = np.uint64(1)
    for visit in range(len(windows.firsts)):
        first, row, length, is_cut = _window(windows, visit)
        weight, lag = steps[first, 0] if windows.from_own else 1.0, np.uint64(0)
        while True:
            table[row + lag, _WEIGHT] += weight
            table[row + lag, _TERMS] += weight * _term(steps, timed, first + lag, lag, gamma)
            if lag + one == length or weight < _NEGLIGIBLE:
                break
            lag += one
            weight *= steps[first + lag, 0]
        table[row + lag, _CUT if is_cut else _FINISHED] += weight
        table[row + lag, _STOPPED] += 1


@kernel
def _normalise(table: Floats, rows: Integers, gamma: float, follows_up: bool, found: Means) -> None:
    by_lag, pulls = found.by_lag, np.zeros(len(table))
    for cell in range(len(rows) - 1):
        first, stop = span(rows, cell)
        for row in range(first, stop):
            found.visits[cell] += table[row, _STOPPED]
        # Each visit that is still followed stands in for this many, itself and some that were cut.
        stands_for, followed, finished, discount = 1.0, found.visits[cell], 0.0, 1.0
        for row in range(first, stop):
            total = stands_for * table[row, _WEIGHT] + finished
            if total < _NEGLIGIBLE:
                break
            mean, cut = stands_for * table[row, _TERMS] / total, table[row, _CUT]
            by_lag[row, _SCALE], by_lag[row, _MEAN] = discount * stands_for / total, mean
            pulls[row] = discount * mean / total
            found.estimates[cell] += discount * mean
            followed, discount = followed - table[row, _STOPPED], discount * gamma
            going_on = table[row, _WEIGHT] - table[row, _FINISHED] - cut
            finished += stands_for * table[row, _FINISHED]
            by_lag[row, _LATER] = stands_for
            if follows_up and followed >= _LEAST_FOLLOWED and going_on > 1e-9 * cut:
                stands_for *= 1 + cut / going_on
            else:
                by_lag[row, _LATER_IF_CUT] = stands_for
                finished += stands_for * cut
                found.beyond[cell] += follows_up * discount * stands_for * cut / total
        # A visit that has stopped goes on pulling each later mean toward 0.
        later = 0.0
        for row in range(stop - 1, first - 1, -1):
            by_lag[row, _LATER] *= later
            by_lag[row, _LATER_IF_CUT] *= later
            later += pulls[row]


@kernel
def add_parts(
    means: Means, windows: LagWindows, steps: Floats, timed: Any, gamma: float, parts: Floats, weights: Floats
) -> None:
    """Add each visit's part in the estimate to `parts`, and write its overall importance weight to `weights`.

    That weight treats discounting as a chance of ending (Sutton & Barto, eq. 5.10).
    """
    by_lag, one = means.by_lag, np.uint64(1)
    for visit in range(len(windows.firsts)):
        first, row, length, is_cut = _window(windows, visit)
        weight, lag = steps[first, 0] if windows.from_own else 1.0, np.uint64(0)
        influence, discounted, discount = 0.0, 0.0, 1.0
        while True:
            error = _term(steps, timed, first + lag, lag, gamma) - by_lag[row + lag, _MEAN]
            influence += weight * by_lag[row + lag, _SCALE] * error
            if lag + one == length or weight < _NEGLIGIBLE:
                break
            discounted, discount, lag = discounted + discount * weight, discount * gamma, lag + one
            weight *= steps[first + lag, 0]
        influence -= weight * by_lag[row + lag, _LATER_IF_CUT if is_cut else _LATER]
        cell = windows.cells[visit]
        parts[visit] += means.estimates[cell] + means.visits[cell] * influence
        weights[visit] = (1 - gamma) * discounted + discount * weight
