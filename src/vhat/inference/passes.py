"""One pass over the experience: here, or shard by shard on other machines."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol, Self, TypeAlias

from vhat.data.episodes import Episodes
from vhat.data.experience import Commit, Experience, read_chunks
from vhat.data.shards import Shard, Sharded
from vhat.inference.group_sums import GroupResiduals
from vhat.inference.sums import Moments
from vhat.inference.visits import Layout, Visits
from vhat.runtime.executors import spread_out
from vhat.runtime.kernels import Floats

Addition: TypeAlias = Callable[[int], None]
"""Adds one chunk's share to a summary, given the number of its first unit."""


class Summary(Protocol):
    """What a pass keeps of the episodes. It starts empty."""

    def read(self, chunk: Episodes) -> Addition:
        """Do the work that need not wait for earlier chunks."""

    def merge(self, later: Self, first_unit: int) -> None:
        """Add the summary of a later shard, which counted its units from 0."""


def summarised(experience: Experience, layout: Layout, *makers: Callable[[], Summary]) -> tuple[list[Any], int]:
    """A summary from each maker, all in one pass, and the number of units."""
    whole = _Pass(layout, makers)
    if isinstance(experience, Sharded):
        jobs = [partial(_of_shard, shard, layout, makers) for shard in experience.shards]
        for later in spread_out(jobs, experience.executor, "Summing up"):
            whole.merge(later)
    else:
        read_chunks(experience, whole.read)
    return whole.summaries, whole.units


def groups_for(units: int, cells: int) -> int:
    """How many groups of units to keep sums for: as many as stay cheap.

    The numbers are prime, so that a rhythm in the episodes, such as home and away, does not line up.
    """
    return min(units, 127 if cells <= 1 << 13 else 61 if cells <= 1 << 15 else 31 if cells <= 1 << 17 else 17)


class Residuals:
    """How the targets that `find` gives vary: their `moments`, and their sums by `groups` beyond some values."""

    def __init__(
        self,
        find: Callable[[Episodes], Sequence[Visits]] | None,
        values: Floats,
        groups: int = 0,
        with_moments: bool = True,
    ) -> None:
        self._find = find
        self.moments = Moments(len(values) * with_moments)
        self.by_group = GroupResiduals(values, groups)
        self._kept: list[Any] = [self.moments] * with_moments + [self.by_group] * bool(groups)

    def read(self, chunk: Episodes) -> Addition:
        assert self._find is not None
        return partial(self.add, self._find(chunk))

    def add(self, found: Sequence[Visits], first_unit: int) -> None:
        for sums in self._kept:
            for visits in found:
                sums.add(visits, first_unit)

    def merge(self, later: Self, first_unit: int) -> None:
        self.moments.merge(later.moments)
        self.by_group.merge(later.by_group, first_unit)


class _Pass:
    def __init__(self, layout: Layout, makers: Sequence[Callable[[], Summary]]) -> None:
        self.layout, self.summaries, self.units = layout, [make() for make in makers], 0
        self.by_periods = False

    def read(self, chunk: Episodes) -> list[Commit]:
        first_unit = 0

        def count() -> None:
            nonlocal first_unit
            first_unit = self._count(self.layout.unit_count(chunk), chunk.by_periods)

        def numbered(add: Addition) -> Commit:
            return lambda: add(first_unit)

        return [count, *(numbered(summary.read(chunk)) for summary in self.summaries)]

    def merge(self, later: Self) -> None:
        first_unit = self._count(later.units, later.by_periods)
        for own, theirs in zip(self.summaries, later.summaries, strict=True):
            own.merge(theirs, first_unit)

    def _count(self, units: int, by_periods: bool) -> int:
        """Count some more units, and give the number of the first. Periods have the same numbers in every chunk."""
        self.by_periods |= by_periods
        first_unit = 0 if self.by_periods else self.units
        self.units = max(self.units, first_unit + units)
        return first_unit


def _of_shard(shard: Shard, layout: Layout, makers: Sequence[Callable[[], Summary]]) -> _Pass:
    own = _Pass(layout, makers)
    for chunk in filter(None, shard()):
        for commit in own.read(chunk):
            commit()
    return own
