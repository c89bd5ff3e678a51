"""Weighted per-decision importance sampling: a weighted mean for each number of steps ahead.

For each cell, the weights of its first visits are normalised anew at each step ahead, so they cannot
overflow. An episode that has finished keeps its last weight, and earns nothing.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Commit, read_chunks
from vhat.inference import units
from vhat.inference.off_policy.policies import Policies
from vhat.inference.off_policy.weights import FirstVisits, cell_count, first_visits
from vhat.inference.sums import Moments
from vhat.inference.visits import EQUAL
from vhat.numerics.arrays import gathered, grouped
from vhat.runtime.kernels import AHEAD, Codes, Flags, Floats, Integers, frozen, inlined, kernel, prefetch
from vhat.runtime.threads import together

_VISITS_AT_A_TIME = 1 << 18


class Guesses(NamedTuple):
    """What a model expects of each step. Its term is then its reward, plus the value `after` it, less that `before`.

    Both tables have a row for each number of steps left after the step, and the last row serves for more.
    `places` gives each step's columns in the two.
    """

    before: Floats
    after: Floats
    places: Callable[[Episodes], tuple[Codes, Codes]]

    @classmethod
    def at_cuts(cls, at_stops: Floats) -> "Guesses":
        """Only what completes cut episodes. The last column of `at_stops` is for the end."""

        def places(chunk: Episodes) -> tuple[Codes, Codes]:
            following = np.full(chunk.steps, at_stops.shape[1] - 1, np.uint32)
            following[chunk.offsets[1:][~chunk.ended] - 1] = chunk.stops[~chunk.ended]
            return np.zeros(chunk.steps, np.uint32), following

        return cls(np.zeros((len(at_stops), 1)), at_stops, places)


def per_decision(
    policies: Policies,
    guesses: Guesses,
    baseline: Callable[[Episodes, FirstVisits], Floats] | None = None,
    wanted: Flags | None = None,
) -> tuple[Moments, Floats]:
    """Moments of one number per first visit, and those numbers for the start.

    A cell's numbers have its estimate as their mean, and its variance as that of their mean. A `baseline` is
    added to each without a weight. Only the `wanted` cells and the start are estimated.
    """
    log, size = policies.log, cell_count(policies)
    horizon, gamma = policies.question.horizon, policies.question.gamma
    steps, columns = np.empty((log.steps, 2)), np.empty((log.steps if horizon else 0, 2), np.uint32)
    found: list[Any] = []

    def read(chunk: Episodes) -> list[Commit]:
        first, kinds = log.offsets[chunk.first], []
        rows, (before, after), terms = slice(first, first + chunk.steps), guesses.places(chunk), chunk.rewards
        if horizon:
            columns[rows, 0], columns[rows, 1] = before, after
        else:
            terms = terms + gamma * gathered(guesses.after[0], after) - gathered(guesses.before[0], before)
        steps[rows, 0], steps[rows, 1] = policies.ratios(chunk), terms
        for visits in first_visits(policies, chunk):
            if wanted is not None and (visits.cells[:1] < size - 1).any():
                visits = FirstVisits(
                    visits.steps[wanted[visits.cells]], visits.cells[wanted[visits.cells]], visits.from_own
                )
            left = chunk.offsets[1:].take(chunk.numbers.take(visits.steps)) - visits.steps
            left = np.minimum(left, horizon) if horizon else left
            own = baseline(chunk, visits) if baseline else np.zeros(len(left))
            kinds.append((visits.cells, np.column_stack([first + visits.steps, left]).astype(np.uint32), own))
        return [partial(found.append, kinds)]

    read_chunks(log, read)
    moments, jobs, results = Moments(size, policies.has_heavy_rewards), [], []
    for kind, from_own in enumerate((policies.question.of == "states", True)):
        cells, places, parts = (np.concatenate(each) for each in zip(*(kinds[kind] for kinds in found), strict=True))
        order = grouped(cells, size)
        order = np.arange(len(cells), dtype=np.uint32) if order is None else order
        bounds = np.append(0, np.bincount(cells).cumsum())
        blocks = np.append(bounds.searchsorted(np.arange(0, len(cells), _VISITS_AT_A_TIME)), len(bounds) - 1)
        timed = (guesses.before, guesses.after, columns, horizon) if horizon else None
        settings = steps, timed, places, order, gamma, from_own, parts
        jobs += [partial(_estimate, bounds[a : b + 1], *settings) for a, b in pairwise(np.unique(blocks))]
        results.append(policies.visits(frozen(cells, np.uint32), parts, EQUAL, units.at(log.numbers, places[:, 0])))
    together(jobs[::-1], threaded=log.steps > _VISITS_AT_A_TIME)
    for visits in results:
        moments.add(visits, 0)
    return moments, results[-1].targets


@inlined
def _term(steps: Floats, timed: Any, t: int, ahead: int, gamma: float) -> float:
    """Step t's term. Within a horizon, the guesses in it depend on how far `ahead` of the visit it lies."""
    if timed is None:
        return steps[t, 1]
    before, after, columns, horizon = timed
    left = min(horizon - 1 - ahead, len(after) - 1)
    return steps[t, 1] + gamma * after[left, columns[t, 1]] - before[left, columns[t, 0]]


@kernel
def _estimate(
    bounds: Integers,
    steps: Floats,
    timed: Any,
    places: Codes,
    order: Codes,
    gamma: float,
    from_own: bool,
    parts: Floats,
) -> None:
    """`steps` has each step's ratio and term, and `places` each visit's step and the steps left from there."""
    for cell in range(len(bounds) - 1):
        visits = order[bounds[cell] : bounds[cell + 1]]
        n, longest = len(visits), 0
        at, left, live = np.empty(n, np.uint32), np.empty(n, np.uint32), np.empty(n, np.uint32)
        weight, influence = np.empty(n), np.empty(n)
        for i in range(n):
            at[i], left[i], live[i], weight[i], influence[i] = places[visits[i], 0], places[visits[i], 1], i, 1.0, 0.0
            longest = max(longest, left[i])

        means, scales = np.zeros(longest + 1), np.zeros(longest + 1)
        estimate, finished, discount, alive, k = 0.0, 0.0, 1.0, n, 0
        while alive and discount > 1e-16:
            total, earned = finished, 0.0
            for j in range(alive):
                if j + AHEAD < alive:
                    prefetch(steps, 2 * (at[live[j + AHEAD]] + k))
                i = live[j]
                weight[i] *= steps[at[i] + k, 0] if k or from_own else 1.0
                total += weight[i]
                earned += weight[i] * _term(steps, timed, at[i] + k, k, gamma)
            if not total:
                break
            scale, mean, kept = 1 / total, earned / total, 0
            means[k], scales[k], finished = discount * mean, scale, finished * scale
            for j in range(alive):
                i = live[j]
                weight[i] *= scale
                influence[i] += discount * weight[i] * (_term(steps, timed, at[i] + k, k, gamma) - mean)
                finished += weight[i] * (left[i] == k + 1)
                live[kept] = i
                kept += (left[i] > k + 1) & (weight[i] > 0)
            estimate, discount, alive, k = estimate + means[k], discount * gamma, kept, k + 1

        # A finished episode goes on pulling each later mean toward 0.
        for ahead in range(k - 1, -1, -1):
            means[ahead] = (means[ahead] + means[ahead + 1]) * scales[ahead]
        for i in range(n):
            later = weight[i] * means[left[i]] if weight[i] else 0.0
            parts[visits[i]] += estimate + n * (influence[i] - later)
