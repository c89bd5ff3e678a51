"""What a prediction method may ask of a source, and the question that it is to answer."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, Protocol, TypeAlias

from vhat.core.episodes import Episodes, Onward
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
