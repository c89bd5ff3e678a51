"""Episodes that come a piece at a time, as one `Stream`."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Self, TypeAlias

from vhat.data.episodes import Episodes
from vhat.data.labels import Labels
from vhat.data.onward import Onward
from vhat.data.shards import Sharded, shard_bounds
from vhat.data.sharing import Sharing
from vhat.logs.large.pieces import each_of
from vhat.numerics.graph import Sparse

Load: TypeAlias = Callable[[], Episodes]
"""Gives a piece's episodes under the stream's labels, on whichever machine it is sent to."""


@dataclass(eq=False, repr=False, kw_only=True)
class PiecewiseStream:
    """A whole log, or one group of it. See `Stream` for the other attributes.

    Attributes:
        loads, counts: for each piece, how to get its episodes, and how many they are.
        owner: what must stay alive for the pieces' temporary files to stay.
    """

    loads: Sequence[Load]
    counts: Sequence[int]
    owner: object
    states: Labels
    actions: Labels | None
    steps: int
    notes: tuple[str, ...]
    in_order: bool
    episode_columns: tuple[str, ...]
    time_unit: str | None
    sharing: Sharing
    onward: Onward | None = None
    model: None = None
    known_markov: bool = False
    may_have_many_cuts: bool = True

    def __len__(self) -> int:
        return sum(self.counts)

    def with_onward(self, executor: Executor | None) -> Self:
        """The same stream, after a pass that finds where each state leads."""
        jobs = [partial(_onward_counts, load) for load in self.loads]
        return replace(self, onward=Onward.of(sum(each_of(jobs, executor, "Reading the log"))))

    def parts(self) -> Iterator[Callable[[], Episodes]]:
        """For each chunk, a function that gives it."""
        yield from _parts(self._numbered(), self.onward)  # A generator keeps the stream, and so its files, alive.

    def sharded(self, executor: Executor | None) -> Sharded:
        """The same episodes, in runs of pieces that can be sent to workers."""
        numbered = self._numbered()
        bounds = shard_bounds(len(numbered), self.steps)
        return Sharded(self, [partial(_chunks, numbered[a:b], self.onward) for a, b in bounds], executor, self.sharing)

    def _numbered(self) -> list[tuple[Load, int]]:
        """Each piece, with the number of episodes that come before it."""
        return list(zip(self.loads, accumulate(self.counts, initial=0), strict=False))


def _parts(pieces: Sequence[tuple[Load, int]], onward: Onward | None) -> Iterator[Callable[[], Episodes]]:
    for load, before in pieces:
        episodes = load() if onward is None else onward.settle(load())
        yield from episodes.parts(before)


def _chunks(pieces: Sequence[tuple[Load, int]], onward: Onward | None) -> Iterator[Episodes]:
    return (part() for part in _parts(pieces, onward))


def _onward_counts(load: Load) -> Sparse:
    return load().onward_counts()
