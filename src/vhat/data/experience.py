"""What a prediction method may ask of a source."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol, TypeAlias

from vhat.data.episodes import Episodes
from vhat.data.labels import Labels
from vhat.data.model import Model
from vhat.data.onward import Onward
from vhat.errors import InputError
from vhat.runtime.threads import relay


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
    def may_have_many_cuts(self) -> bool:
        """False if at most one episode can be cut."""

    @property
    def time_unit(self) -> str | None:
        """The unit of the steps' durations, if they have any."""

    def parts(self) -> Iterator[Callable[[], Episodes]]:
        """For each chunk, a function that gives it. Any thread may call one, once those before it have begun."""


Commit: TypeAlias = Callable[[], object]

MOST_STEPS = 500_000_000
"""The most steps that may be gathered in memory."""
_MOST_THREADS = 8


def read_chunks(experience: Experience, read: Callable[[Episodes], Sequence[Commit]]) -> None:
    """One pass. `read` takes several chunks at once, and the commits that it returns are called in order.

    So whatever the commits add up does not depend on the number of threads.
    """

    def job(part: Callable[[], Episodes]) -> Sequence[Commit]:
        chunk = part()
        return read(chunk) if len(chunk) else ()

    relay((partial(job, part) for part in experience.parts()), _MOST_THREADS)


def in_one_piece(experience: Experience) -> Episodes:
    """All the episodes, in memory."""
    if isinstance(experience, Episodes):
        return experience
    chunks: list[Episodes] = []

    def keep(chunk: Episodes) -> None:
        chunks.append(chunk)
        if sum(kept.steps for kept in chunks) > MOST_STEPS:
            raise too_many_steps()

    read_chunks(experience, lambda chunk: [partial(keep, chunk)])
    if not chunks:
        raise no_episodes()
    return replace(Episodes.join(chunks), first=0)


def no_episodes() -> InputError:
    return InputError("There is no episode to learn from. Give more of them, or skip fewer.")


def too_many_steps() -> InputError:
    return InputError(
        f"This keeps every step in memory, and is limited to {MOST_STEPS:,}. Work in parts with different seeds, "
        "or evaluate a policy on its own episodes, which keeps nothing."
    )
