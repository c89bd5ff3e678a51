"""What a prediction method may ask of a source."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Protocol, TypeAlias

from vhat.data.episodes import Episodes, Onward
from vhat.data.labels import Labels
from vhat.data.model import Model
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
    def time_unit(self) -> str | None:
        """The unit of the steps' durations, if they have any."""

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
