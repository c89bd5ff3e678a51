"""Batch TD within a horizon in time: the semi-Markov process that counting fits, solved on a grid of times left.

A lump is counted with the step that leads to it. What remains of a value then rises from 0 with the time left, and
is interpolated between the points of the grid.
"""

from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.data.question import Question
from vhat.data.timing import discounted_time
from vhat.inference.batch.averages import Averages
from vhat.inference.episode_counts import EpisodeCounts
from vhat.inference.follow_up.landmark import Completions
from vhat.inference.intervals import Coupling
from vhat.inference.passes import Addition, Residuals, summarised
from vhat.inference.visits import ONE_STEP, Layout, Visits
from vhat.numerics.solver import Solver
from vhat.numerics.sparse_sum import Entries, SparseSum, key
from vhat.runtime.kernels import Codes, Flags, Floats, Integers, Words, inlined, kernel
from vhat.targets.timeline import Clock, discounted, part, parts, rounded

_MOST_POINTS, _LEAST_POINTS = 60, 6
_MOST_SUMS = 1 << 22
_ALMOST_SURE = 1 - 1e-10
"""Steps that take no time lead on with this chance, so that a loop of them leaves the equations solvable."""


class _Steps(NamedTuple):
    """The `parts` of a chunk's steps, and where they lead."""

    durations: Floats
    lumps: Floats
    accrued: Floats
    outcomes: Floats
    states: Codes
    numbers: Codes
    offsets: Integers
    ended: Flags
    final: Integers

    @classmethod
    def of(cls, chunk: Episodes, clock: Clock) -> "_Steps":
        return cls(*parts(chunk, clock), chunk.state_codes, chunk.numbers, chunk.offsets, chunk.ended, chunk.final)


class TimedChain:
    """The `values` of all cells with the whole horizon left, and each group's `direct` and whole `influence`."""

    def __init__(self, experience: Experience, layout: Layout, question: Question, groups: int) -> None:
        self.layout, self._clock = layout, Clock.of(question, experience.time_unit)
        self._points = max(min(_MOST_SUMS // (layout.size * groups), _MOST_POINTS), _LEAST_POINTS)
        make = partial(_Transitions, layout, self._clock, self._points, groups)
        (counts,), _ = summarised(experience, layout, make)
        self._sweep(counts, groups)

    @property
    def completions(self) -> Completions:
        """The values of states that have been entered, by the time left."""
        return Completions(self._by_time_left, self._clock.horizon / self._points)

    def averages(self, experience: Experience, counts: EpisodeCounts, units: int, with_intervals: bool) -> Averages:
        moments = coupling = None
        if with_intervals:
            find = partial(_visits, self.layout, self._clock, self._by_time_left, self.values)
            (found,), _ = summarised(experience, self.layout, partial(Residuals, find, self.values))
            moments, coupling = found.moments, Coupling.of(self.direct, self.influence)
        return Averages(self.layout, counts, units, self.values, self._weight, moments, self.influence, coupling)

    def _sweep(self, counts: "_Transitions", groups: int) -> None:
        from scipy import sparse

        size, states, points = self.layout.size, self.layout.states, self._points
        weights, lumps = counts.totals.T.reshape(2, size, groups)
        self._weight = weights.sum(axis=1)
        divisor = np.maximum(self._weight, 1e-300)[:, None]
        shares, (finished, rates) = weights / divisor, counts.by_length.cumsum(axis=1).transpose(2, 1, 0)
        by_group = counts.links.matrix(divisor.repeat(groups))
        matrix = sparse.kron(sparse.eye_array(size), np.ones((1, groups)), format="csr") @ by_group
        at_once, at_once_by_group = matrix[:, -states:], by_group[:, -states:]
        at_once.resize(size, size)
        solver = Solver(at_once * _ALMOST_SURE)

        # The rows before the grid's first point stay 0. They stand for steps that outlast the time left.
        past, past_influence = np.zeros((2 * points + 2, states)), np.zeros((2 * points + 2, states, groups))
        for point in range(1, points + 1):
            window, time = slice(point, point + points + 2), point * self._clock.horizon / points
            earned = finished[point] + (rates[-1] - rates[point]) * discounted_time(time, self._clock.rate)
            own = earned.reshape(size, groups) / divisor + (by_group @ past[window].ravel()).reshape(size, groups)
            values = solver.solve(own.sum(axis=1))
            direct = own + (at_once_by_group @ values[:states]).reshape(size, groups) - shares * values[:, None]
            influence = solver.solve(direct + matrix @ past_influence[window].reshape(-1, groups), tolerance=1e-4)
            past[window.stop - 1], past_influence[window.stop - 1] = values[:states], influence[:states]
        self._by_time_left = past[points + 1 :]

        by_lumps = (lumps - shares * lumps.sum(axis=1, keepdims=True)) / divisor
        self.values = values + lumps.sum(axis=1) / divisor[:, 0]
        self.direct, self.influence = direct + by_lumps, influence + by_lumps
        self._add_start(counts.starts)

    def _add_start(self, starts: Floats) -> None:
        start, states = self.layout.start, self.layout.states
        self._weight[start] = starts.sum()
        shares = starts / max(starts.sum(), 1)
        self.values[start] = shares.sum(axis=1) @ self.values[:states]
        self.direct[start] = (self.values[:states] - self.values[start]) @ shares
        self.influence[start] = self.direct[start] + shares.sum(axis=1) @ self.influence[:states]


def _visits(layout: Layout, clock: Clock, by_time_left: Floats, values: Floats, chunk: Episodes) -> list[Visits]:
    targets = np.empty(chunk.steps)
    _targets(_Steps.of(chunk, clock), clock, by_time_left, targets)
    return layout.visits(chunk, targets, ONE_STEP) + [each.at(values) for each in layout.copies(chunk, ONE_STEP)]


class _Transitions:
    """Sums with a row for each cell and group of units.

    Attributes:
        totals: the number of steps, and their lumps.
        by_length: what they earn in all, and their rates, by the first point of the grid that they do not reach.
        links: their discounts, by their length and their next state. The longest come first.
    """

    def __init__(self, layout: Layout, clock: Clock, points: int, groups: int) -> None:
        self._layout, self._clock, self._groups, rows = layout, clock, groups, layout.size * groups
        self.totals, self.by_length = np.zeros((rows, 2)), np.zeros((rows, points + 2, 2))
        self.links, self.starts = SparseSum(rows, (points + 2) * layout.states), np.zeros((layout.states, groups))

    def read(self, chunk: Episodes) -> Addition:
        layout, steps, firsts = self._layout, _Steps.of(chunk, self._clock), chunk.start_steps
        found = layout.visits(chunk, chunk.rewards, ONE_STEP)

        def add(first_unit: int) -> None:
            units = found[0].units
            groups = (first_unit + np.arange(int(units.max()) + 1)) % self._groups
            for visits in found:
                keys, weights = np.empty(2 * chunk.steps, np.uint64), np.empty(2 * chunk.steps)
                sums = self.totals, self.by_length, keys, weights
                used = _count(
                    steps,
                    visits.base,
                    visits.cells,
                    groups.take(units),
                    self._groups,
                    layout.states,
                    self._clock,
                    *sums,
                )
                self.links.add(Entries(keys[:used], weights[:used]))
            places = chunk.state_codes[firsts] * np.int64(self._groups) + groups[units[firsts]]
            self.starts += np.bincount(places, minlength=self.starts.size).reshape(self.starts.shape)

        return add

    def merge(self, later: Self, first_unit: int) -> None:
        rows = np.roll(np.arange(len(self.totals)).reshape(-1, self._groups), first_unit, axis=1).ravel()
        self.totals += later.totals[rows]
        self.by_length += later.by_length[rows]
        self.starts += np.roll(later.starts, first_unit, axis=1)
        self.links.merge(later.links, rows)


@inlined
def _step(steps: _Steps, t: int, clock: Clock, points: int) -> Any:
    """A step's length in points of the grid, its rate, all that it earns, its discount, and its next state or −1."""
    episode = steps.numbers[t]
    discount, time = discounted(steps.durations[t], clock.rate)
    earned = part(steps.accrued, t, 0.0)
    rate, length = earned / time if time else 0.0, rounded(steps.durations[t] * points / clock.horizon)
    if t + 1 < steps.offsets[episode + 1]:
        return length, rate, earned + discount * part(steps.lumps, t + 1, 0.0), discount, np.int64(steps.states[t + 1])
    if steps.ended[episode]:
        return length, rate, earned + part(steps.outcomes, episode, 0.0), discount, -1
    return length, rate, earned, discount, steps.final[episode]


@kernel
def _count(
    steps: _Steps,
    base: int,
    cells: Codes,
    group_of: Integers,
    groups: int,
    states: int,
    clock: Clock,
    totals: Floats,
    by_length: Floats,
    keys: Words,
    weights: Floats,
) -> int:
    points, used = by_length.shape[1] - 2, 0
    for t in range(len(cells)):
        row = (base + cells[t]) * groups + group_of[t]
        length, rate, earned, discount, following = _step(steps, t, clock, points)
        below = int(min(length, points))
        totals[row, 0] += 1
        totals[row, 1] += part(steps.lumps, t, 0.0)
        by_length[row, below + 1, 0] += earned
        by_length[row, below + 1, 1] += rate
        column, share = (points + 1 - below) * states + following, length - below
        keys[used], weights[used] = key(row, column), discount * (1 - share)
        keys[used + 1], weights[used + 1] = key(row, column - states), discount * share
        used += 2 * ((following >= 0) & (below < points))
    return used


@kernel
def _targets(steps: _Steps, clock: Clock, by_time_left: Floats, targets: Floats) -> None:
    points, whole_time = len(by_time_left) - 1, discounted(clock.horizon, clock.rate)[1]
    for t in range(len(targets)):
        length, rate, earned, discount, following = _step(steps, t, clock, points)
        if length >= points:
            earned = rate * whole_time
        elif following >= 0:
            row, share = points - int(length), length - int(length)
            earned += discount * ((1 - share) * by_time_left[row, following] + share * by_time_left[row - 1, following])
        targets[t] = part(steps.lumps, t, 0.0) + earned
