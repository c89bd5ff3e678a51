"""Rough inverses of I − M, from cheap to nearly exact, that speed up an iterative solver.

Each rests on a pair of triangular factors. M is non-negative, so leaving entries out of them never makes a pivot
smaller (Meijerink & van der Vorst 1977).
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np

from vhat.numerics.aggregation import coarse_inverse
from vhat.numerics.graph import Sparse
from vhat.numerics.orderings import successors_first
from vhat.runtime.kernels import Floats, Index, Integers, inlined, kernel

Inverse: TypeAlias = Callable[[Floats], Floats]

_FILLS = 8, 32, 128, 512, 2048
"""How many new entries a row of an incomplete factor may gain."""
_MOST_ENTRIES = 2e8
_WORK_IN_A_CALL = 2e7
"""Python sees Ctrl-C only between calls of a kernel."""


def preconditioners(matrix: Sparse) -> Iterator[Inverse]:
    """Each pair of factors alone, and then with a correction for the levels of weakly joined clusters."""
    coarse = None
    for sweep in _sweeps(matrix):
        yield sweep
        coarse = coarse or coarse_inverse(matrix)
        yield partial(_corrected, matrix, sweep, coarse)


def _corrected(matrix: Sparse, sweep: Inverse, coarse: Inverse, b: Floats) -> Floats:
    x = sweep(b)
    for inverse in (coarse, sweep):
        x += inverse(b - x + matrix @ x)
    return x


def _sweeps(matrix: Sparse) -> Iterator[Inverse]:
    """Symmetric Gauss–Seidel, and then incomplete LU with more and more fill, for as long as that fits in memory."""
    from scipy import sparse

    leaving = 1 - matrix.diagonal()
    _require_pivots(leaving)
    moves = sparse.diags_array(1 / leaving) @ (matrix - sparse.diags_array(matrix.diagonal()))
    order = successors_first(moves)
    moves, identity = moves.tocsr()[order][:, order], sparse.eye_array(len(order))

    def inverse(lower: Sparse, upper: Sparse) -> Inverse:
        return partial(_swept, order, leaving[order, None], _substitution(lower), _substitution(upper))

    yield inverse(identity - sparse.tril(moves), identity - sparse.triu(moves))
    for fill in _FILLS:
        if fill * len(order) > _MOST_ENTRIES:
            return
        factors = _incomplete_factors(moves, fill)
        yield inverse(sparse.tril(factors), identity + sparse.triu(factors, 1))


def _swept(order: Integers, leaving: Floats, forward: Inverse, backward: Inverse, b: Floats) -> Floats:
    x = np.empty_like(b)
    x[order] = backward(forward(b[order] / leaving))
    return x


def _substitution(triangle: Sparse) -> Inverse:
    """A triangular matrix is its own factor, so this fills nothing in."""
    from scipy.sparse.linalg import splu

    as_it_is = {"SymmetricMode": True, "Equil": False}
    return splu(triangle.tocsc(), "NATURAL", diag_pivot_thresh=0, relax=1, panel_size=1, options=as_it_is).solve


def _require_pivots(pivots: Floats) -> None:
    if not (pivots > 0).all():
        raise RuntimeError("The matrix is singular.")


def _incomplete_factors(moves: Sparse, fill: int) -> Sparse:
    """L and U in one matrix, after Saad's ILUT (1994). The diagonal is L's, and that of U is 1."""
    from scipy import sparse

    size = moves.shape[0]
    given = moves.indptr.astype(np.int64), moves.indices.astype(np.int32), moves.data
    room = moves.nnz + size * (3 * fill + 1)
    offsets, columns, entries = np.zeros(size + 1, np.int64), np.empty(room, np.int32), np.empty(room)
    diagonals, row, heap = np.zeros(size, np.int64), np.zeros(size), np.zeros(size, np.int64)
    marks = np.full((2, size), -1)
    done = 0
    while done < size:
        done = _eliminate(given, (offsets, columns, entries), diagonals, row, heap, marks, fill, done)
    _require_pivots(entries[diagonals])
    return sparse.csr_array((entries[: offsets[-1]], columns[: offsets[-1]], offsets), moves.shape)


@kernel
def _eliminate(
    moves: Sparse, factors: Sparse, diagonals: Integers, row: Floats, heap: Integers, marks: Integers, fill: int, i: int
) -> int:
    """Factor some rows from the i-th on, and give the number of the next.

    In equation i, each earlier unknown is replaced by its row of U, which refers only to later ones. `row` has the
    equation's weights, and `heap` the unknowns that are yet to be dealt with. Small new weights are dropped.
    """
    (starts, targets, weights), (offsets, columns, entries) = moves, factors
    in_row, in_moves = marks[0], marks[1]
    negligible, work = 1 / (fill * fill * fill), 0
    while i < len(row) and work < _WORK_IN_A_CALL:
        waiting: Index = np.int64(0)
        top = offsets[i]
        row[i], in_row[i] = 0.0, i
        for k in range(starts[i], starts[i + 1]):
            j = targets[k]
            row[j], in_row[j], in_moves[j] = weights[k], i, i
            waiting = _push(heap, waiting, j)

        spare = 2 * fill
        while waiting and heap[0] < i:
            earlier = heap[0]
            waiting = _pop(heap, waiting)
            if in_moves[earlier] != i:
                if row[earlier] < negligible or not spare:
                    continue
                spare -= 1
            columns[top], entries[top] = earlier, -row[earlier]
            top += 1
            for k in range(diagonals[earlier] + 1, min(offsets[earlier + 1], diagonals[earlier] + 1 + fill)):
                j = columns[k]
                if in_row[j] != i:
                    row[j], in_row[j] = 0.0, i
                    waiting = _push(heap, waiting, j)
                row[j] -= row[earlier] * entries[k]
            work += fill

        pivot = 1 - row[i]
        diagonals[i], columns[top], entries[top] = top, i, pivot
        top += 1
        # The largest weights go first, since only those are passed on to later rows.
        for k in range(min(fill, waiting)):
            largest = k
            for other in range(k + 1, waiting):
                if row[heap[other]] > row[heap[largest]]:
                    largest = other
            heap[k], heap[largest] = heap[largest], heap[k]
            work += waiting
        for k in range(waiting):
            j = heap[k]
            if in_moves[j] == i or (k < fill and row[j] >= negligible * pivot):
                columns[top], entries[top] = j, -row[j] / pivot
                top += 1
        i += 1
        offsets[i] = top
    return i


@inlined
def _push(heap: Integers, size: int, item: int) -> int:
    """Add an item to a binary heap, and give the new size. Python's `heapq` takes seconds to compile."""
    place = size
    while place and heap[(place - 1) >> 1] > item:
        heap[place] = heap[(place - 1) >> 1]
        place = (place - 1) >> 1
    heap[place] = item
    return size + 1


@inlined
def _pop(heap: Integers, size: int) -> int:
    """Remove the smallest item from a binary heap, and give the new size."""
    size -= 1
    place, child, item = 0, 1, heap[size]
    while child < size:
        if child + 1 < size and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= item:
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = item
    return size
