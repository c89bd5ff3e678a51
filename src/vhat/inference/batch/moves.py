"""Batch TD(0) on a small table. Its steps repeat, so each move from state to state is counted, and entered once."""

import numpy as np

from vhat.inference import links
from vhat.inference.visits import Layout, Visits
from vhat.numerics.sparse_sum import Entries
from vhat.runtime.kernels import Codes, Floats, Integers, frozen, kernel
from vhat.targets.steps import Steps

_FEWEST_STEPS = 50_000


def repeat_often(steps: Steps, layout: Layout) -> bool:
    """Whether only states have values, all steps have one discount, and a table of all moves is small beside them."""
    is_plain = layout.size == layout.states + 1 and not np.ndim(steps.discounts)
    return is_plain and len(steps.cells) >= max(_FEWEST_STEPS, layout.size**2 / 2)


def counted(steps: Steps, start_steps: Integers, layout: Layout) -> tuple[list[Visits], list[Entries]]:
    """A visit for each move, with its count as the weight and its mean reward as the target, and their links.

    A beginning is a move from the start to the first state, which earns nothing and is not discounted.
    """
    counts, totals = np.zeros((2, layout.size**2))
    _count(steps.cells, steps.next_cells, steps.rewards, frozen(start_steps, np.int64), layout.size, counts, totals)
    made = np.flatnonzero(counts > 0)
    cells, next_cells = (frozen(each, np.uint32) for each in np.divmod(made, layout.size))
    counts, totals = counts[made], totals[made]
    discounts = np.where(cells == layout.start, 1, steps.discounts)
    moves = steps._replace(cells=cells, next_cells=next_cells, discounts=discounts, ratios=counts)
    return [Visits(0, cells, totals / counts, counts, cells[:0])], [links.of_targets(moves)]


@kernel
def _count(
    cells: Codes, next_cells: Codes, rewards: Floats, start_steps: Integers, size: int, counts: Floats, totals: Floats
) -> None:
    """The last cell stands for the start where a move leaves it, and for the end where one leads to it."""
    for t in range(len(cells)):
        move = np.uint64(cells[t] * size + next_cells[t])
        counts[move] += 1
        totals[move] += rewards[t]
    for t in start_steps:
        counts[np.uint64((size - 1) * size + cells[np.uint64(t)])] += 1
