"""How much each cell's targets refer to the value of each other cell."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vhat.core.episodes import CHUNK_STEPS, Episodes
from vhat.core.graph import Sparse
from vhat.core.hashing import KeyIndex
from vhat.core.kernels import Codes, Flags, Floats, Integers, Words, inlined, kernel, span
from vhat.prediction.batch.visits import Copies, Visits
from vhat.prediction.traces import FADED, Traces, fade, place_of

_HALF = np.uint64(32)


class Entries(NamedTuple):
    """Weights to add to a matrix. A key packs a row and a column."""

    keys: Words
    weights: Floats | float

    @classmethod
    def at(cls, rows: NDArray[np.integer], columns: NDArray[np.integer], weights: Floats | float) -> "Entries":
        return cls((rows.astype(np.uint64) << _HALF) | columns.astype(np.uint64), weights)


class Links:
    """A sparse matrix that is summed up entry by entry."""

    def __init__(self) -> None:
        self._index, self._weights = KeyIndex(), np.zeros(0)

    def __bool__(self) -> bool:
        return self._index.size > 0

    def add(self, entries: Entries) -> None:
        numbers = self._index.number(entries.keys)
        if self._index.size > len(self._weights):
            self._weights = np.pad(self._weights, (0, 2 * self._index.size - len(self._weights)))
        _add(self._weights, numbers, np.atleast_1d(entries.weights))

    def matrix(self, shape: tuple[int, int], row_totals: Floats) -> Sparse:
        """The sums, each divided by its row's total."""
        from scipy import sparse

        keys, weights = self._index.keys, self._weights[: self._index.size]
        rows, columns = (keys >> _HALF).astype(np.int32), keys.astype(np.int32)
        matrix = sparse.csr_array((weights / row_totals[rows], (rows, columns)), shape)
        matrix.eliminate_zeros()
        return matrix


def of_copies(copies: Copies) -> Entries:
    return Entries.at(copies.cells + np.uint32(copies.base), copies.sources, 1.0)


def of_returns(chunk: Episodes, visits: Visits, gamma: float, lam: float) -> Iterator[Entries]:
    """What λ-returns refer to.

    A state k steps on has the weight (1 − λ) λ^(k−1) γ^k, and where an episode is cut after m more steps,
    its final state has (γλ)^m besides.
    """
    stops = chunk.offsets, chunk.ended, chunk.final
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
    cut = np.flatnonzero(~chunk.ended)
    return Entries.at(np.full(len(cut), cell), chunk.final[cut], gamma ** chunk.lengths[cut])


@inlined
def _key(row: int, column: int) -> np.uint64:
    return (np.uint64(row) << _HALF) | np.uint64(column)


@kernel
def _add(sums: Floats, numbers: Codes, weights: Floats) -> None:
    for i in range(len(numbers)):
        sums[numbers[i]] += weights[i] if len(weights) > 1 else weights[0]


@kernel
def _to_next(
    base: int, cells: Codes, states: Codes, offsets: Integers, ended: Flags, final: Integers, keys: Words
) -> int:
    used = np.uint64(0)
    for episode in range(len(ended)):
        first, stop = span(offsets, episode)
        for t in range(first, stop - 1):
            keys[used] = _key(base + cells[t], states[t + 1])
            used += np.uint64(1)
        keys[used] = _key(base + cells[stop - 1], final[episode])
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
            keys[used] = _key(base + cells[t], final[episode])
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
                keys[used], weights[used] = _key(base + traces.cells[k], following[t]), traces.weights[k]
                used += 1
        fade(traces, 0.0 if lasts[t] else decay, FADED)
        t += 1
    return t, used
