"""A large log's episodes, sorted by group into temporary files.

Consecutive groups are packed into bundles that fit in memory, and a group that does not fit is a bundle alone.
Each piece of the log saves its share of every bundle. So the log is read equally often for any number of groups.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.groups import each_group, members, renumbered
from vhat.data.labels import Labels
from vhat.data.large_log import Stream
from vhat.data.sharing import Sharing
from vhat.logs.large import pieces
from vhat.logs.large.group_columns import GroupedPart, find_groups, grouped_parts
from vhat.logs.large.pieces import Files, each_of
from vhat.logs.large.scratch import Kept, Scratch, keep
from vhat.logs.large.survey import Coding, Survey
from vhat.runtime.kernels import Codes, Flags, Integers

_PIECES_IN_A_BUNDLE_WITHOUT_ROOM = 10
"""With no room for temporary files, each bundle costs a reading of the log, so bundles are made larger."""


class Partition:
    """The groups of a large log. With `streams`, one with more steps than a piece has rows is never held whole."""

    def __init__(self, survey: Survey, columns: list[str], executor: Executor | None, streams: bool) -> None:
        self._survey, self._executor, self._scratch = survey, executor, Scratch()
        parts = grouped_parts(survey, columns, executor, self._scratch.folder)
        self.labels, steps, groups = find_groups(parts, executor)

        paths = self._scratch.paths(len(parts), survey.rows)
        capacity = pieces.PIECE_ROWS * (1 if paths[0] else _PIECES_IN_A_BUNDLE_WITHOUT_ROOM)
        is_large = steps > pieces.PIECE_ROWS
        bundles = _bundled(steps, is_large, capacity)
        self._streamed = set(bundles[is_large].tolist()) if streams else set()

        files = None if survey.stream(executor).in_order else pieces.files_of(survey.tables)
        sorters = [
            _Sorter(part, survey.coding, own, bundles[own], files, path)
            for part, own, path in zip(parts, groups, paths, strict=True)
            if part.has_episodes
        ]
        self._bundles: list[list[_Source]] = [[] for _ in range(bundles[-1] + 1)]
        saved = each_of([sorter.save for sorter in sorters], executor, "Sorting the log by group")
        for sorter, places in zip(sorters, saved, strict=True):
            for bundle, kept in places.items():
                self._bundles[bundle].append(_Source(sorter, bundle, kept))

    def parts(self) -> Iterator[Episodes | Stream]:
        """Each group's episodes in turn."""
        for bundle, sources in enumerate(self._bundles):
            if bundle in self._streamed:
                yield self._stream(sources)
            else:
                yield from each_group(*self._load(sources))

    def _load(self, sources: Sequence["_Source"]) -> tuple[Episodes, Codes]:
        """A bundle's episodes in the log's order, and the group of each."""
        whole = self._survey.stream()
        if all(source.is_kept for source in sources):
            shares = [source.share() for source in sources]
        else:
            shares = list(each_of([source.share for source in sources], self._executor, "Reading the log"))
        episodes = Episodes.join([share.episodes.relabelled(whole.states, share.states) for share in shares])
        episodes = replace(episodes, actions=whole.actions, notes=whole.notes)
        groups = np.concatenate([share.groups for share in shares])
        if whole.in_order:
            return episodes, groups
        order = np.argsort(np.concatenate([share.ranks for share in shares]), kind="stable")
        return episodes.taken(order), groups[order]

    def _stream(self, sources: Sequence["_Source"]) -> Stream:
        """The one group in a bundle."""
        whole = self._survey.stream()
        codes, counts, steps, hides_finals, sharing = np.zeros(0, np.uint32), [], 0, False, Sharing()
        for own in each_of([source.summary for source in sources], self._executor, "Reading a group"):
            codes = np.union1d(codes, own.states)
            counts.append(own.episodes)
            steps += own.steps
            hides_finals |= own.hides_finals
            sharing.add(own.sharing)
        states = whole.states.taken(codes)
        loads = [partial(source.episodes, states, codes) for source in sources]
        stream = replace(
            whole, loads=loads, counts=counts, owner=self, states=states, steps=steps, sharing=sharing, onward=None
        )
        return stream.with_onward(self._executor) if hides_finals else stream


def _bundled(steps: Integers, is_alone: Flags, capacity: int) -> Integers:
    """The bundle of each group, given its number of steps."""
    bundles = np.zeros(len(steps), np.int64)
    filled = steps[0]
    for group in range(1, len(steps)):
        is_new = is_alone[group] or is_alone[group - 1] or filled + steps[group] > capacity
        bundles[group] = bundles[group - 1] + is_new
        filled = steps[group] if is_new else filled + steps[group]
    return bundles


class _Share(NamedTuple):
    """A piece's episodes of one bundle. They carry no labels, which would be saved again with every share.

    Attributes:
        states: for each of the episodes' states, its code in the whole log.
        groups, ranks: for each episode, its group, and a key that sorts it into the log's order.
    """

    episodes: Episodes
    states: Codes
    groups: Codes
    ranks: Integers


@dataclass(frozen=True, eq=False)
class _Sorter:
    """Divides one piece into shares.

    Attributes:
        groups, bundles: for each spelling in the piece's group columns, its group and its bundle.
        files: the log's files, if the pieces do not follow the log's order.
    """

    part: GroupedPart
    coding: Coding
    groups: Codes
    bundles: Integers
    files: Files | None
    path: Path | None

    def save(self) -> dict[int, Kept | None]:
        """For each bundle that the piece has a share of, where that was saved, if it could be."""
        bundles = np.unique(self.bundles).tolist()
        places = keep(self.shares(bundles), self.path)
        return dict(zip(bundles, places, strict=True)) if places else dict.fromkeys(bundles)

    def shares(self, bundles: Sequence[int]) -> Iterator[_Share]:
        episodes, first_rows, spellings = self.part.episodes()
        episodes = replace(self.coding.applied(episodes), actions=None)
        ranks = np.zeros(len(episodes), np.int64) if self.files is None else self.part.ranks(first_rows, self.files)
        numbers = members(self.bundles[spellings])
        for bundle in bundles:
            some = numbers[bundle]
            states, own = renumbered(episodes.taken(some))
            yield _Share(own, states, self.groups[spellings[some]], ranks[some])


class _Summary(NamedTuple):
    """What a stream must know of a share before it reads it."""

    states: Codes
    episodes: int
    steps: int
    hides_finals: bool
    sharing: Sharing


@dataclass(frozen=True, eq=False)
class _Source:
    """Gives one share: from its temporary file if this machine has that, and otherwise from the log."""

    sorter: _Sorter
    bundle: int
    kept: Kept | None

    @property
    def is_kept(self) -> bool:
        return self.kept is not None and self.kept.exists()

    def share(self) -> _Share:
        return self.kept.load() if self.kept and self.is_kept else next(self.sorter.shares([self.bundle]))

    def summary(self) -> _Summary:
        share = self.share()
        own = share.episodes
        hides_finals = own.went_on is not None and bool(own.went_on.any())
        return _Summary(share.states, len(own), own.steps, hides_finals, Sharing.of(own))

    def episodes(self, states: Labels, codes: Codes) -> Episodes:
        """The share's episodes under a group's `states`, which have these `codes` in the whole log."""
        share = self.share()
        own = share.episodes.relabelled(states, codes.searchsorted(share.states).astype(np.uint32))
        return replace(own, actions=self.sorter.coding.actions)
