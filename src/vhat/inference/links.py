"""How much each cell's targets refer to the value of each other cell."""

from collections.abc import Iterator

import numpy as np

from vhat.data.episodes import CHUNK_STEPS
from vhat.inference.stepwise.traces import FADED, Traces, fade, place_of
from vhat.inference.visits import Copies, Visits
from vhat.numerics.sparse_sum import Entries, key
from vhat.runtime.kernels import Codes, Flags, Floats, Words, kernel, per_step, span
from vhat.targets.steps import PerStep, Steps

_NEGLIGIBLE = 1e-20


def of_copies(copies: Copies) -> Entries:
    return Entries.at(copies.cells + np.uint32(copies.base), copies.sources, 1.0)


def of_targets(steps: Steps, base: int = 0) -> Entries:
    """What one-step targets refer to: each step's next cell, by its discount and its ratio."""
    keys, weights = np.empty(len(steps.cells), np.uint64), steps.discounts * steps.ratios
    kept = np.empty(np.size(weights) if np.ndim(weights) else 0)
    used = _to_next(base, steps.cells, steps.next_cells, steps.end, weights, keys, kept)
    return Entries(keys[:used], kept[:used] if np.ndim(weights) else weights)


def of_visits(steps: Steps, visits: Visits) -> Entries:
    """`of_targets`, where the steps count toward the cells of some visits, with the weights of those."""
    return of_targets(
        steps._replace(cells=visits.cells, ratios=visits.weights if len(visits.weights) else 1.0), visits.base
    )


def of_whole_returns(steps: Steps, visits: Visits) -> Entries:
    """What plain returns refer to: the stops of cut episodes, by the discount up to there."""
    keys, weights = np.empty(len(steps.cells), np.uint64), np.empty(len(steps.cells))
    used = _to_stops(visits.base, visits.cells, visits.weights, steps, keys, weights)
    return Entries(keys[:used], weights[:used])


def of_start_returns(steps: Steps, starters: slice | Flags, start: int) -> Entries:
    """The same for the returns of some whole episodes, which count toward the cell `start`."""
    lasts = steps.offsets[1:] - 1
    if np.ndim(steps.discounts):
        reaches = np.multiply.reduceat(steps.discounts, steps.offsets[:-1])
    else:
        reaches = steps.discounts ** np.diff(steps.offsets)
    stops = steps.next_cells[lasts][starters]
    is_used = (stops != steps.end) & (reaches[starters] > _NEGLIGIBLE)
    return Entries.at(np.full(is_used.sum(), start), stops[is_used], reaches[starters][is_used])


def of_lambda_returns(steps: Steps, lam: float, cells: Codes, base: int = 0) -> Iterator[Entries]:
    """What λ-returns refer to, where the steps count toward these `cells`.

    With no ratios, a cell k steps on has the weight (1 − λ) λ^(k−1) γ^k. Where an episode is cut after m more
    steps, its stop has (γλ)^m besides.
    """
    traces, t = Traces.empty(int(cells.max()) + 1), 0
    while t < len(cells):
        room = CHUNK_STEPS + 2 * len(traces.cells)
        keys, weights = np.empty(room, np.uint64), np.empty(room)
        t, used = _along_traces(base, cells, steps, lam, traces, t, keys, weights)
        yield Entries(keys[:used], weights[:used])


@kernel
def _to_next(base: int, cells: Codes, next_cells: Codes, end: int, weights: PerStep, keys: Words, kept: Floats) -> int:
    used = np.uint64(0)
    for t in range(len(cells)):
        keys[used] = key(base + cells[t], next_cells[t])
        if len(kept):
            kept[used] = per_step(weights, t)
        used += np.uint64((next_cells[t] != end) & (per_step(weights, t) > _NEGLIGIBLE))
    return int(used)


@kernel
def _to_stops(base: int, cells: Codes, counted: Floats, steps: Steps, keys: Words, weights: Floats) -> int:
    used = np.uint64(0)
    for episode in range(len(steps.offsets) - 1):
        first, t = span(steps.offsets, episode)
        stop = steps.next_cells[t - 1]
        reach = 0.0 if stop == steps.end else 1.0
        while t > first and reach > _NEGLIGIBLE:
            t -= 1
            reach *= per_step(steps.discounts, t)
            keys[used], weights[used] = key(base + cells[t], stop), reach * counted[t] if len(counted) else reach
            used += np.uint64(weights[used] > 0)
    return int(used)


@kernel
def _along_traces(
    base: int, cells: Codes, steps: Steps, lam: float, traces: Traces, t: int, keys: Words, weights: Floats
) -> tuple[int, int]:
    """From step t on, link every live trace to the next cell, for as long as there is room."""
    used = 0
    while t < len(cells) and used + 2 * (traces.size[0] + 1) <= len(keys):
        traces.weights[place_of(traces, cells[t])] += per_step(steps.ratios, t)
        after, discount = min(t + 1, len(cells) - 1), per_step(steps.discounts, t)
        decay = lam * discount * steps.continues[t] * per_step(steps.ratios, after)
        # The next step's error takes its own cell's value away again. Mostly, that is this step's next cell.
        is_same = steps.next_cells[t] == steps.cells[after]
        for cell, weight in (
            (steps.next_cells[t], discount - decay * is_same),
            (steps.cells[after], decay * (is_same - 1)),
        ):
            for k in range(traces.size[0] if weight and cell != steps.end else 0):
                keys[used], weights[used] = key(base + traces.cells[k], cell), weight * traces.weights[k]
                used += 1
        fade(traces, decay, FADED)
        t += 1
    return t, used
