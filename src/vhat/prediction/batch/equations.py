"""The linear equations of a batch method: each cell's value is the average of its targets."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Protocol

import numpy as np

from vhat.core.episodes import Episodes
from vhat.core.experience import Experience, read_chunks
from vhat.core.graph import Sparse, leading_to
from vhat.core.kernels import Flags, Floats
from vhat.core.sparse_sum import Entries, SparseSum
from vhat.core.targets import lambda_returns
from vhat.prediction.batch import links
from vhat.prediction.batch.sums import Moments, Sums
from vhat.prediction.batch.visits import Layout, Rule, Visits
from vhat.prediction.census import Census

Commit = Callable[[int], None]
"""Adds one chunk's share to some sums, given the number of its first unit."""


class Tally(Protocol):
    def add(self, visits: Visits, first_unit: int) -> None: ...


def read_through(
    experience: Experience,
    layout: Layout,
    readers: Sequence[Callable[[Episodes], Commit]],
    census: Census | None = None,
) -> int:
    """One pass over the experience for all of these readers. Returns the number of units."""
    units = 0

    def read(chunk: Episodes) -> list[Callable[[], None]]:
        first_unit = 0

        def count() -> None:
            nonlocal units, first_unit
            first_unit, units = units, units + (int(layout.units(chunk)[-1]) + 1 if layout.block else len(chunk))
            if census:
                census.add(chunk)

        def numbered(commit: Commit) -> Callable[[], None]:
            return lambda: commit(first_unit)

        return [count, *(numbered(reader(chunk)) for reader in readers)]

    read_chunks(experience, read)
    return units


def committing(
    found: Sequence[Visits],
    tallies: Sequence[Tally],
    entries: Iterable[Entries] = (),
    into: SparseSum | None = None,
) -> Commit:
    """The commit that adds visits to some tallies, and entries to some links."""

    def commit(first_unit: int) -> None:
        for tally in tallies:
            for visits in found:
                tally.add(visits, first_unit)
        if into is not None:
            for each in entries:
                into.add(each)

    return commit


class Equations:
    """values = sums.means() + matrix @ values, where `sums` are of the targets with all values at 0."""

    def __init__(self, layout: Layout, gamma: float, rule: Rule, with_moments: bool = False) -> None:
        self.layout, self.gamma, self.rule = layout, gamma, rule
        self.sums = Moments(layout.size) if with_moments else Sums(layout.size)
        self.links = SparseSum(layout.size, layout.start)
        self._zeros = np.zeros(layout.size)

    def visits(self, chunk: Episodes, values: Floats) -> list[Visits]:
        """All the visits of a chunk, with their targets under these values."""
        returns = lambda_returns(chunk, values, self.gamma, self.rule.lam)
        copies = self.layout.copies(chunk, self.rule)
        return self.layout.visits(chunk, returns, self.rule) + [each.at(values) for each in copies]

    def read(self, chunk: Episodes) -> Commit:
        layout, rule = self.layout, self.rule
        found = layout.visits(chunk, lambda_returns(chunk, self._zeros, self.gamma, rule.lam), rule)
        copies = layout.copies(chunk, rule)

        def entries() -> Iterable[Entries]:
            for visits in found:
                if visits.base != layout.start:
                    yield from links.of_returns(chunk, visits, self.gamma, rule.lam)
                elif not chunk.ended.all():
                    yield links.of_first_returns(chunk, layout.start, self.gamma)
            yield from map(links.of_copies, copies)

        # Traces give many entries for each step, so those are made only as they are added.
        made = entries() if 0 < rule.lam < 1 else list(entries())
        return committing(found + [each.at(self._zeros) for each in copies], [self.sums], made, self.links)

    @cached_property
    def matrix(self) -> Sparse:
        return self.links.matrix(self.sums.weight, columns=self.layout.size)

    @cached_property
    def exits(self) -> Flags:
        """Without discounting, the cells of which some target reaches the end of an episode."""
        return (self.sums.weight > 0) & (self.matrix.sum(axis=1) < 1 - 1e-11)

    @cached_property
    def endless(self) -> Flags:
        """The cells with data whose targets lead only to each other, which leaves them undetermined."""
        if self.gamma < 1 or not self.links:
            return np.zeros(self.layout.size, bool)
        return (self.sums.weight > 0) & ~leading_to(self.matrix, self.exits)
