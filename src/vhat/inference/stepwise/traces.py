"""Eligibility traces that cost only as much as there are live ones."""

from typing import NamedTuple

import numpy as np

from vhat.runtime.kernels import Codes, Floats, Integers, inlined

FADED = 1e-13
"""The share of a fresh trace below which one is dropped."""


class Traces(NamedTuple):
    """``weights[k]`` is the trace of ``cells[k]`` for k below ``size[0]``, and `place` finds a cell's k."""

    cells: Codes
    weights: Floats
    place: Codes
    size: Integers

    @classmethod
    def empty(cls, size: int) -> "Traces":
        return cls(np.zeros(size, np.uint32), np.zeros(size), np.zeros(size, np.uint32), np.zeros(1, np.int64))


@inlined
def place_of(traces: Traces, cell: int) -> np.uint32:
    """Where a cell's trace is, which starts at 0 if it was not live."""
    live = traces.size[0]
    if traces.place[cell] >= live or traces.cells[traces.place[cell]] != cell:
        traces.place[cell], traces.cells[live], traces.weights[live] = live, cell, 0.0
        traces.size[0] += 1
    return traces.place[cell]


@inlined
def fade(traces: Traces, factor: float, smallest: float) -> None:
    """Multiply every trace by a factor, and drop those that fall below `smallest`."""
    cells, weights, place, size = traces
    live, faded = size[0], 0
    for k in range(live):
        weights[k] *= factor
        faded += abs(weights[k]) < smallest
    if 4 * faded > live:  # Dropping several at a time keeps the loop above free of branches.
        size[0] = 0
        for k in range(live):
            kept = size[0]
            cells[kept], weights[kept], place[cells[k]] = cells[k], weights[k], kept
            size[0] += abs(weights[kept]) >= smallest
