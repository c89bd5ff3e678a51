"""The Markov chain that counting fits, with each group's share in it, swept once for each step of a horizon."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.data.question import Question
from vhat.inference.passes import Addition, summarised
from vhat.inference.sums import Sums
from vhat.inference.visits import ONE_STEP, Layout
from vhat.numerics.graph import Sparse
from vhat.numerics.sparse_sum import Entries, SparseSum, key
from vhat.numerics.sweeps import sweeps
from vhat.runtime.kernels import Codes, Floats, Integers, Words, kernel


class Sweep(NamedTuple):
    """The values with some steps to go, and those with one step less. Influences are by [cell, group].

    The `direct` influence comes through a cell's own targets, and the rest through the values that they refer to.
    """

    values: Floats
    before: Floats
    direct: Floats
    influence: Floats


class GroupedChain:
    """One pass counts the transitions of each cell and group of units."""

    def __init__(self, experience: Experience, layout: Layout, question: Question, groups: int) -> None:
        from scipy import sparse

        self.layout, self.groups, size = layout, groups, layout.size
        (counts,), _ = summarised(experience, layout, partial(_Transitions, layout, question, groups))
        weights, totals = counts.sums.weight.reshape(size, groups), counts.sums.total.reshape(size, groups)
        self.weight = weights.sum(axis=1)
        divisor = np.maximum(self.weight, 1e-300)
        self._shares, self._rewards = weights / divisor[:, None], totals / divisor[:, None]
        self._by_group = counts.links.matrix(divisor.repeat(groups))
        self._matrix = sparse.kron(sparse.eye_array(size), np.ones((1, groups)), format="csr") @ self._by_group
        self._copied = slice(layout.states, layout.start + 1)  # These cells take no step of their own.
        self._copied_by_group = self._by_group[layout.states * groups : (layout.start + 1) * groups]
        self._copied_matrix = self._matrix[self._copied]

    def sweeps(self, horizon: int, policy: Sparse = None, extra: Floats | float = 0.0) -> Iterator[Sweep]:
        """With 0, 1, 2, … steps to go.

        For another policy, its matrix from states to pairs mixes the action values, and adds some `extra` influence.
        """
        values, influence = np.zeros(self.layout.size), np.zeros((self.layout.size, self.groups))
        return sweeps(partial(self._sweep, policy, extra), Sweep(values, values, influence, influence), horizon)

    def _sweep(self, policy: Sparse, extra: Floats | float, last: Sweep) -> Sweep:
        copied, states, pairs = self._copied, slice(self.layout.states), slice(self.layout.start + 1, None)
        parts = self._rewards + (self._by_group @ last.values).reshape(-1, self.groups)
        values = parts.sum(axis=1)
        direct = parts - self._shares * values[:, None]
        influence = direct + self._matrix @ last.influence
        if policy is not None:
            values[states], direct[states] = policy @ values[pairs], policy @ direct[pairs]
            influence[states] = policy @ influence[pairs] + extra
        parts = (self._copied_by_group @ values).reshape(-1, self.groups)
        values[copied] = parts.sum(axis=1)
        direct[copied] = parts - self._shares[copied] * values[copied, None]
        influence[copied] = direct[copied] + self._copied_matrix @ influence
        return Sweep(values, last.values, direct, influence)


class _Transitions:
    """The counts of one-step transitions, in a row for each cell and group of units."""

    def __init__(self, layout: Layout, question: Question, groups: int) -> None:
        self.layout, self.question, self.groups = layout, question, groups
        self.sums, self.links = Sums(layout.size * groups), SparseSum(layout.size * groups, layout.size)

    def read(self, chunk: Episodes) -> Addition:
        layout = self.layout
        found = layout.visits(chunk, chunk.rewards.copy(), ONE_STEP)
        leads = [(visits, chunk.going_on(), self.question.gamma) for visits in found]
        leads += [(c.at(np.zeros(layout.states)), c.sources, 1.0) for c in layout.copies(chunk, ONE_STEP)]

        def add(first_unit: int) -> None:
            for visits, sources, discount in leads:
                rows, keys = np.empty(len(sources), np.uint32), np.empty(len(sources), np.uint64)
                groups = np.arange(first_unit, first_unit + int(visits.units.max(initial=0)) + 1) % self.groups
                used = _by_group(visits.base, visits.cells, visits.units, groups, self.groups, sources, rows, keys)
                self.sums.add(visits._replace(base=0, cells=rows), first_unit)
                self.links.add(Entries(keys[:used], discount))

        return add

    def merge(self, later: Self, first_unit: int) -> None:
        rows = np.roll(np.arange(self.layout.size * self.groups).reshape(-1, self.groups), first_unit, axis=1).ravel()
        self.sums.merge(later.sums, rows)
        self.links.merge(later.links, rows)


@kernel
def _by_group(
    base: int, cells: Codes, units: Codes, group_of: Integers, groups: int, sources: Integers, rows: Codes, keys: Words
) -> int:
    """Find each visit's row, and the keys of those that lead on. Gives the number of keys."""
    used = 0
    for t in range(len(cells)):
        rows[t] = (base + cells[t]) * groups + group_of[units[t]]
        keys[used] = key(rows[t], max(sources[t], 0))
        used += sources[t] >= 0
    return used
