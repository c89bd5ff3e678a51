"""What a prediction method may ask of a source, and the question that it is to answer."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Literal, Protocol, TypeAlias

from vhat.core.episodes import CHUNK_STEPS, Episodes, Onward
from vhat.core.errors import InputError, choice, count, fraction
from vhat.core.labels import MOST_STATES, Labels
from vhat.core.model import Model
from vhat.core.threads import relay

LONGEST_HORIZON = 100_000


class Experience(Protocol):
    """Episodes that can be read any number of times, a chunk at a time. `Episodes` is the simplest case."""

    @property
    def states(self) -> Labels: ...

    @property
    def actions(self) -> Labels | None: ...

    @property
    def model(self) -> Model | None:
        """The model that the episodes were drawn from, if one is known."""

    @property
    def onward(self) -> Onward | None:
        """Where states lead, if some cut episodes do not show where they stopped."""

    @property
    def known_markov(self) -> bool:
        """Whether it is certain that only the state matters for what follows."""

    @property
    def timed(self) -> bool:
        """Whether the rewards are elapsed times."""

    def parts(self) -> Iterator[Callable[[], Episodes]]:
        """For each chunk, a function that gives it. Any thread may call one, once those before it have begun."""


Commit: TypeAlias = Callable[[], object]

_MOST_THREADS = 8


def read_chunks(experience: Experience, read: Callable[[Episodes], Sequence[Commit]]) -> None:
    """One pass. `read` takes several chunks at once, and the commits that it returns are called in order.

    So whatever the commits add up does not depend on the number of threads.
    """

    def job(part: Callable[[], Episodes]) -> Sequence[Commit]:
        chunk = part()
        return read(chunk) if len(chunk) else ()

    relay((partial(job, part) for part in experience.parts()), _MOST_THREADS)


class View:
    """What is known of another experience, with other chunks."""

    def __init__(self, source: Experience, parts: Callable[[], Iterator[Callable[[], Episodes]]]) -> None:
        self.states, self.actions, self.model = source.states, source.actions, source.model
        self.onward, self.known_markov, self.timed = source.onward, source.known_markov, source.timed
        self._parts = parts

    def parts(self) -> Iterator[Callable[[], Episodes]]:
        return self._parts()


Shard: TypeAlias = Callable[[], Iterator[Episodes]]
"""Gives the chunks of some consecutive episodes, on whichever machine it is sent to."""

MOST_SHARDS = 64


class Sharded(View):
    """Experience whose `shards` a batch method sums up apart, on an `executor` or else on threads."""

    def __init__(self, source: Experience, shards: Sequence[Shard], executor: Executor | None) -> None:
        super().__init__(source, source.parts)
        self.shards, self.executor = shards, executor


def shard_bounds(items: int, steps: float) -> list[tuple[int, int]]:
    """Even ranges of some items with this many steps in all. Each is worth sending, whatever the number of workers."""
    shards = max(min(math.ceil(math.sqrt(steps / CHUNK_STEPS / 2)), MOST_SHARDS, items), 1)
    shards += shards % 2 if 1 < shards < items else 0
    return list(pairwise(items * i // shards for i in range(shards + 1)))


def sharded(log: Episodes, executor: Executor) -> Sharded:
    """Episodes in memory, to be sent out."""
    bare = log.bare()
    shards = [partial(_chunks_of, bare[first:stop], first) for first, stop in shard_bounds(len(log), log.steps)]
    return Sharded(log, shards, executor)


def _chunks_of(episodes: Episodes, first: int) -> Iterator[Episodes]:
    return (part() for part in episodes.parts(first))


def edited(source: Experience, edit: Callable[[Episodes], Episodes]) -> Experience:
    """Another experience, whose chunks pass through `edit` each time that they are read."""

    def after(part: Callable[[], Episodes]) -> Episodes:
        chunk = part()
        return edit(chunk) if len(chunk) else chunk

    view = View(source, lambda: (partial(after, part) for part in source.parts()))
    if isinstance(source, Sharded):
        return Sharded(view, [partial(_edited_shard, shard, edit) for shard in source.shards], source.executor)
    return view


def _edited_shard(shard: Shard, edit: Callable[[Episodes], Episodes]) -> Iterator[Episodes]:
    return map(edit, filter(None, shard()))


@dataclass(frozen=True)
class Question:
    """Which values are wanted: of states or of actions, how far ahead, and how surely."""

    gamma: float = 1.0
    horizon: int | None = None
    of: Literal["states", "actions"] = "states"
    level: float = 0.95

    def __post_init__(self) -> None:
        object.__setattr__(self, "gamma", fraction("gamma", self.gamma))
        if self.horizon is not None:
            object.__setattr__(self, "horizon", count("horizon", self.horizon, most=LONGEST_HORIZON))
        choice("of", self.of, ("states", "actions"))
        fraction("level", self.level, zero=False, one=False)

    @property
    def needs_an_end(self) -> bool:
        """Whether only the end of an episode keeps its return finite."""
        return self.gamma == 1 and self.horizon is None

    @property
    def reach(self) -> float:
        """About how many steps a return looks ahead, unless its episode ends."""
        return min(self.horizon or math.inf, 1 / (1 - self.gamma) if self.gamma < 1 else math.inf)

    def actions_of(self, source: Experience | Model) -> Labels | None:
        """The actions that get values of their own, or None where states are valued."""
        if self.of == "states":
            return None
        if source.actions is None:
            raise InputError('Action values need actions, and there are none. Name their column with "action".')
        if len(source.states) * len(source.actions) > MOST_STATES:
            raise InputError(
                f"{len(source.states):,} states with {len(source.actions):,} actions exceed the limit of "
                f"{MOST_STATES:,} action values. Group the states or the actions into fewer."
            )
        return source.actions
