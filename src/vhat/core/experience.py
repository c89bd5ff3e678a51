"""What a prediction method may ask of a source, and the question that it is to answer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, Protocol

from vhat.core.episodes import Episodes, Onward
from vhat.core.errors import InputError, choice, count, fraction
from vhat.core.labels import MOST_STATES, Labels
from vhat.core.model import Model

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

    def chunks(self) -> Iterator[Episodes]: ...


class Edited:
    """Another experience, whose chunks pass through `edit` each time that they are read."""

    def __init__(self, source: Experience, edit: Callable[[Iterator[Episodes]], Iterator[Episodes]]) -> None:
        self.states, self.actions, self.model = source.states, source.actions, source.model
        self.onward = source.onward
        self._source, self._edit = source, edit

    def chunks(self) -> Iterator[Episodes]:
        return (chunk for chunk in self._edit(self._source.chunks()) if len(chunk))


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
