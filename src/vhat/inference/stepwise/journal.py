"""Where an update rule writes down what it does, while it is being traced."""

from typing import NamedTuple

import numpy as np

from vhat.runtime.kernels import Codes, Floats, Index, Integers, inlined


class Journal(NamedTuple):
    """Update k was for step ``steps[k]``. `figures` has four rows: the old value, target, new value and step size.

    ``size[0]`` counts all updates, also those for which there was no room.
    `latest` is for a rule that moves many values at once, to keep each as it was last written down.
    """

    steps: Integers
    cells: Codes
    figures: Floats
    size: Integers
    latest: Floats
    is_table: bool

    @classmethod
    def empty(cls, room: int, weights: Floats, is_table: bool) -> "Journal":
        places = np.empty(room, np.int64), np.empty(room, np.uint32)
        return cls(*places, np.empty((4, room)), np.zeros(1, np.int64), weights.copy(), is_table)


@inlined
def write(journal: Journal, t: int, cell: Index, old: float, target: float, new: float, step_size: float) -> None:
    k, figures = journal.size[0], journal.figures
    journal.size[0] += 1
    if k < len(journal.steps):
        journal.steps[k], journal.cells[k] = t, cell
        figures[0, k], figures[1, k], figures[2, k], figures[3, k] = old, target, new, step_size
