"""How much each cell's targets refer to the value of each other cell."""

from collections.abc import Iterator

import numpy as np

from vhat.data.episodes import CHUNK_STEPS, Episodes
from vhat.inference.batch.visits import Copies, Visits
from vhat.inference.stepwise.traces import FADED, Traces, fade, place_of
from vhat.numerics.sparse_sum import Entries, key
from vhat.runtime.kernels import Codes, Flags, Floats, Integers, Words, kernel, span


def of_copies(copies: Copies) -> Entries:
    return Entries.at(copies.cells + np.uint32(copies.base), copies.sources, 1.0)


def of_returns(chunk: Episodes, visits: Visits, gamma: float, lam: float) -> Iterator[Entries]:
    """What λ-returns refer to.

    A state k steps on has the weight (1 − λ) λ^(k−1) γ^k, and where an episode is cut after m more steps,
    its final state has (γλ)^m besides.
    """
    stops = chunk.offsets, chunk.ended, chunk.stops
    if lam == 0:
        keys = np.empty(chunk.steps, np.uint64)
        yield Entries(keys[: _to_next(visits.base, visits.cells, chunk.state_codes, *stops, keys)], gamma)
        return
    if not chunk.ended.all():
        keys, weights = np.empty(chunk.steps, np.uint64), np.empty(chunk.steps)
        used = _to_final(visits.base, visits.cells, visits.weights, *stops, gamma * lam, keys, weights)
        yield Entries(keys[:used], weights[:used])
    if lam < 1:
        traces, following, t = Traces.empty(int(visits.cells.max()) + 1), chunk.going_on(), 0
        lasts = np.zeros(chunk.steps, bool)
        lasts[chunk.offsets[1:] - 1] = True
        while t < chunk.steps:
            room = CHUNK_STEPS + len(traces.cells)
            keys, weights = np.empty(room, np.uint64), np.empty(room)
            t, used = _along_traces(visits.base, visits.cells, following, lasts, gamma * lam, traces, t, keys, weights)
            yield Entries(keys[:used], gamma * (1 - lam) * weights[:used])


def of_first_returns(chunk: Episodes, cell: int, gamma: float) -> Entries:
    """What the returns from the episodes' first steps refer to."""
    cut = np.flatnonzero(~chunk.ended if chunk.began is None else ~chunk.ended & chunk.began)
    return Entries.at(np.full(len(cut), cell), chunk.stops[cut], np.float_power(gamma, chunk.lengths[cut]))


@kernel
def _to_next(
    base: int, cells: Codes, states: Codes, offsets: Integers, ended: Flags, final: Integers, keys: Words
) -> int:
    used = np.uint64(0)
    for episode in range(len(ended)):
        first, stop = span(offsets, episode)
        for t in range(first, stop - 1):
            keys[used] = key(base + cells[t], states[t + 1])
            used += np.uint64(1)
        keys[used] = key(base + cells[stop - 1], final[episode])
        used += np.uint64(not ended[episode])
    return int(used)


@kernel
def _to_final(
    base: int,
    cells: Codes,
    counted: Floats,
    offsets: Integers,
    ended: Flags,
    final: Integers,
    decay: float,
    keys: Words,
    weights: Floats,
) -> int:
    used = np.uint64(0)
    for episode in range(len(ended)):
        reach = 0.0 if ended[episode] else decay
        t = offsets[episode + 1] - 1
        while t >= offsets[episode] and reach > 1e-20:
            keys[used] = key(base + cells[t], final[episode])
            weights[used] = reach * counted[t] if len(counted) else reach
            used += np.uint64(weights[used] > 0)
            reach *= decay
            t -= 1
    return int(used)


@kernel
def _along_traces(
    base: int,
    cells: Codes,
    following: Integers,
    lasts: Flags,
    decay: float,
    traces: Traces,
    t: int,
    keys: Words,
    weights: Floats,
) -> tuple[int, int]:
    """From step t on, link every live trace to the next state, for as long as there is room."""
    used = 0
    while t < len(cells) and used + traces.size[0] < len(keys):
        traces.weights[place_of(traces, cells[t])] += 1
        if following[t] >= 0:
            for k in range(traces.size[0]):
                keys[used], weights[used] = key(base + traces.cells[k], following[t]), traces.weights[k]
                used += 1
        fade(traces, 0.0 if lasts[t] else decay, FADED)
        t += 1
    return t, used
