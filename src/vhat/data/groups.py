"""A log's episodes in groups, by what some columns hold on each episode's first row."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from vhat.data.episode_arrays import selected
from vhat.data.episodes import NOWHERE, Episodes
from vhat.data.labels import Labels
from vhat.data.large_log import LargeLog, Stream
from vhat.errors import InputError, listing
from vhat.runtime.kernels import Codes, Integers

MOST_GROUPS = 10_000

_STATES_PER_STEP = 8
"""With more states than this for each step, sorting the steps is cheaper than an array with a place for each state."""


@dataclass(frozen=True)
class Groups:
    """A log that is divided into groups.

    Attributes:
        labels: the groups, sorted. Blanks are the group None, which comes last.
        states, actions, notes: those of the whole log.
        parts: when called, gives each group's episodes in turn, in the order of `labels`.
            A group has only the states that it visits or stops in, but all the log's actions.
    """

    labels: Labels
    states: Labels
    actions: Labels | None
    notes: tuple[str, ...]
    parts: Callable[[], Iterator[Episodes | Stream]]


def split(
    log: Episodes | LargeLog, by: str | Sequence[str], executor: Executor | None = None, streams: bool = False
) -> Groups:
    """Divide a log's episodes by the values that the columns `by` have on their first rows.

    A group comes as settled `Episodes`, in the log's order. A large log is never loaded whole, and is read on the
    `executor`. With `streams`, a group of it that is too large to hold comes as a `Stream`.
    """
    columns = [by] if isinstance(by, str) else list(by) if isinstance(by, Sequence) else []
    if not columns or not all(isinstance(name, str) for name in columns):
        raise InputError(f"by must name one or more columns, not {by!r}.")
    columns = list(dict.fromkeys(columns))
    if isinstance(log, LargeLog):
        return log.groups(columns, executor, streams)
    labels, codes = groups_of(log, columns)
    return Groups(labels, log.states, log.actions, log.notes, partial(each_group, log, codes))


def groups_of(episodes: Episodes, columns: list[str]) -> tuple[Labels, Codes]:
    """The groups that some columns of the log make, and the code of each episode's group."""
    if not isinstance(episodes, Episodes) or episodes.origin is None or episodes.rows is None:
        raise InputError("by names a column of a log, and this source has none. Evaluate a log, or leave it out.")
    codes, labels = episodes.origin.labels(columns, selected(episodes.rows, episodes.offsets[:-1]))
    refuse_too_many(labels)
    return labels, codes


def refuse_too_many(groups: Labels) -> None:
    """Raise an error if there are over `MOST_GROUPS` groups."""
    if len(groups) > MOST_GROUPS:
        raise InputError(
            f"Grouping by {listing(groups.names)} makes at least {len(groups):,} groups, above the limit of "
            f"{MOST_GROUPS:,}. Choose a column with fewer values."
        )


def each_group(episodes: Episodes, groups: Codes) -> Iterator[Episodes]:
    """The episodes of each group in turn, settled and with only its own states. `groups` has each episode's code."""
    if isinstance(episodes.rows, range):  # Otherwise the range would be made an array for every group.
        episodes = replace(episodes, rows=selected(episodes.rows, np.arange(episodes.steps)))
    for numbers in members(groups).values():
        codes, own = renumbered(episodes.taken(numbers))
        yield replace(own, states=episodes.states.taken(codes)).settled()


def members(codes: Codes | Integers) -> dict[int, Integers]:
    """For each code that occurs, in rising order, the positions at which it does."""
    order = np.argsort(codes, kind="stable")
    counts = np.bincount(codes)
    present = np.flatnonzero(counts)
    return dict(zip(present.tolist(), np.split(order, counts[present].cumsum()[:-1]), strict=False))


def renumbered(episodes: Episodes) -> tuple[Codes, Episodes]:
    """The sorted codes of the states that some episodes visit or stop in, and the episodes with only those states.

    The new states are labelled 0, 1, 2 and so on. The cost grows with the steps, however many states go unused.
    """
    has_final = episodes.final != NOWHERE
    seen = np.append(episodes.state_codes, episodes.final[has_final].astype(np.uint32))
    if len(episodes.states) > _STATES_PER_STEP * len(seen):
        used, places = np.unique(seen, return_inverse=True)
        codes = places.astype(np.uint32)
    else:
        is_used = np.zeros(len(episodes.states), bool)
        is_used[seen] = True
        used = np.flatnonzero(is_used)
        codes = (is_used.cumsum() - 1).astype(np.uint32)[seen]
    final = episodes.final.copy()
    final[has_final] = codes[episodes.steps :]
    states = Labels(["state"], range(len(used)))
    return used.astype(np.uint32), replace(episodes, states=states, state_codes=codes[: episodes.steps], final=final)
