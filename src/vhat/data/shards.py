"""Experience that is divided for other machines, or edited as it is read."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import pairwise
from typing import TypeAlias

from vhat.data.episodes import CHUNK_STEPS, Episodes
from vhat.data.experience import Experience, in_one_piece
from vhat.data.labels import Labels
from vhat.data.model import Model
from vhat.data.sharing import Sharing


class View:
    """What is known of another experience, with other chunks."""

    may_have_many_cuts = True

    def __init__(self, source: Experience, parts: Callable[[], Iterator[Callable[[], Episodes]]]) -> None:
        self.states, self.actions, self.model = source.states, source.actions, source.model
        self.onward, self.known_markov, self.time_unit = source.onward, source.known_markov, source.time_unit
        self._parts = parts

    def parts(self) -> Iterator[Callable[[], Episodes]]:
        return self._parts()


class NoEpisodes:
    """A model, as an experience that is empty."""

    onward, time_unit, may_have_many_cuts = None, None, False

    def __init__(self, model: Model) -> None:
        self.states, self.actions, self.model = model.states, model.actions, model
        self.known_markov = model.fully_observed

    def parts(self) -> Iterator[Callable[[], Episodes]]:
        return iter(())


class Kept(View):
    """A simulator's episodes in memory, with what the simulator knows."""

    def __init__(self, log: Episodes, model: Model | None, known_markov: bool) -> None:
        super().__init__(log, log.parts)
        self.log, self.model, self.known_markov = log, model, known_markov
        self.may_have_many_cuts = log.may_have_many_cuts


Shard: TypeAlias = Callable[[], Iterator[Episodes]]
"""Gives the chunks of some consecutive episodes, on whichever machine it is sent to."""

MOST_SHARDS = 64


class Sharded(View):
    """Experience whose `shards` a batch method sums up apart, on an `executor` or else on threads.

    `sharing` has the days and clusters of a log that is not in memory.
    """

    def __init__(
        self, source: Experience, shards: Sequence[Shard], executor: Executor | None, sharing: Sharing | None = None
    ) -> None:
        super().__init__(source, source.parts)
        self.sharing, self.may_have_many_cuts = sharing or Sharing(), source.may_have_many_cuts
        self.source, self.shards, self.executor = source, shards, executor


def shard_bounds(items: int, steps: float) -> list[tuple[int, int]]:
    """Even ranges of some items with this many steps in all. Each is worth sending, whatever the number of workers."""
    shards = max(min(math.ceil(math.sqrt(steps / CHUNK_STEPS / 2)), MOST_SHARDS, items), 1)
    shards += shards % 2 if 1 < shards < items else 0
    return list(pairwise(items * i // shards for i in range(shards + 1)))


def sharded(source: Episodes | Kept, executor: Executor | None) -> Sharded:
    """Episodes in memory, to be sent out."""
    log = source.log if isinstance(source, Kept) else source
    bare = log.bare()
    stops = sorted({log.next_break(stop) for _, stop in shard_bounds(len(log), log.steps)})
    shards = [partial(_chunks_of, bare[first:stop], first) for first, stop in pairwise([0, *stops])]
    return Sharded(source, shards, executor)


def held(experience: Experience) -> Episodes | None:
    """The episodes, if they are all in memory as they are."""
    source = experience.source if isinstance(experience, Sharded) else experience
    return source.log if isinstance(source, Kept) else source if isinstance(source, Episodes) else None


def in_memory_log(experience: Experience) -> Episodes:
    """All the episodes, which are gathered unless they are `held`."""
    log = held(experience)
    return in_one_piece(experience) if log is None else log


def changed(experience: Experience, change: Callable[[Episodes], Episodes]) -> Experience:
    """The experience with a change to its whole log, or to each chunk if the log is not in memory."""
    log = held(experience)
    return edited(experience, change) if log is None else with_log(experience, change(log))


def sharing_of(experience: Experience) -> Sharing:
    """The days and clusters of a log. A simulator's episodes have neither."""
    if (log := held(experience)) is not None:
        return Sharing.of(log)
    return experience.sharing if isinstance(experience, Sharded) else Sharing()


def with_log(experience: Experience, log: Episodes) -> Experience:
    """An experience whose episodes are `held`, with these in their place."""
    source = experience.source if isinstance(experience, Sharded) else experience
    changed = Kept(log, source.model, source.known_markov) if isinstance(source, Kept) else log
    return sharded(changed, experience.executor) if isinstance(experience, Sharded) else changed


def _chunks_of(episodes: Episodes, first: int) -> Iterator[Episodes]:
    return (part() for part in episodes.parts(first))


def edited(source: Experience, edit: Callable[[Episodes], Episodes], actions: Labels | None = None) -> Experience:
    """Another experience, whose chunks pass through `edit` each time that they are read. It may add `actions`."""

    def after(part: Callable[[], Episodes]) -> Episodes:
        chunk = part()
        return edit(chunk) if len(chunk) else chunk

    view = View(source, lambda: (partial(after, part) for part in source.parts()))
    view.actions = actions or source.actions
    if isinstance(source, Sharded):
        return Sharded(
            view, [partial(_edited_shard, shard, edit) for shard in source.shards], source.executor, source.sharing
        )
    return view


def _edited_shard(shard: Shard, edit: Callable[[Episodes], Episodes]) -> Iterator[Episodes]:
    return map(edit, filter(None, shard()))
