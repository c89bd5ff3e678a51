"""A log that is too large for memory, and the stream of episodes that methods read from it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import Executor
from typing import TYPE_CHECKING, NoReturn, Protocol, TypeVar, overload

from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.data.labels import Labels
from vhat.data.shards import Sharded
from vhat.output.files import PathLike

if TYPE_CHECKING:
    import polars as pl

    from vhat.data.groups import Groups

Other = TypeVar("Other")


class Stream(Experience, Protocol):
    """Episodes that are read from files anew for each pass, so that only a few are in memory at once.

    Attributes:
        steps: the number of steps in all.
        notes: what the reader has to say about the log.
        in_order: whether the episodes come in the order that they would have in memory.
        episode_columns: the names of the columns with the episode's id.
    """

    steps: int
    notes: tuple[str, ...]
    in_order: bool
    episode_columns: tuple[str, ...]

    def __len__(self) -> int: ...

    def sharded(self, executor: Executor | None) -> Sharded:
        """The same episodes, divided among the executor's workers, or else among threads."""


class LargeLog(ABC):
    """A log that stays in its files. `vhat.read` gives one for Parquet or CSV of over 20 million rows.

    Pass it to `evaluate` as you would `Episodes`, and it is read a piece at a time where the method allows.
    `len`, `states`, `actions`, `steps` and `notes` come from a survey, which reads through the log once, on first
    use, and reports any error in it. For arrays such as `rewards`, call `load`.
    """

    call: str | None = None
    missing_reward: str | None = None

    @abstractmethod
    def load(self) -> Episodes:
        """Read all the episodes into memory. Each call reads the files again, so keep the result."""

    @abstractmethod
    def stream(self, executor: Executor | None = None) -> Stream:
        """The episodes, a piece at a time. The first call surveys the log, on the executor if one is given."""

    @abstractmethod
    def pieces(self) -> Iterator[Episodes]:
        """The episodes with their ids, a piece at a time. Unlike the stream, this reads the files again."""

    @abstractmethod
    def groups(self, columns: list[str], executor: Executor | None, streams: bool) -> Groups:
        """The episodes by what some columns hold on their first rows. See `vhat.data.groups.split`."""

    @abstractmethod
    def __getitem__(self, episodes: slice) -> Episodes:
        """Consecutive episodes, in memory.

        Only the pieces that hold them are read, unless the log runs newest first. Then the whole log is loaded.
        """

    @abstractmethod
    def by_steps(self) -> LargeLog:
        """The same log, with every episode as `Episodes.by_steps` gives it. The two share one survey."""

    def __len__(self) -> int:
        return len(self.stream())

    @property
    def states(self) -> Labels:
        """The states of the whole log."""
        return self.stream().states

    @property
    def actions(self) -> Labels | None:
        """The actions of the whole log, if it records any."""
        return self.stream().actions

    @property
    def steps(self) -> int:
        """The number of steps in all."""
        return self.stream().steps

    @property
    def notes(self) -> tuple[str, ...]:
        """What the reader has to say about the log."""
        return self.stream().notes

    def table(self) -> pl.DataFrame:
        """Load the whole log, and give `Episodes.table`. To look at a few episodes, use ``log[:10].table()``."""
        return self.load().table()

    def write(self, path: PathLike) -> None:
        """Load the whole log, and save it as `Episodes.write` does."""
        self.load().write(path)

    if not TYPE_CHECKING:  # A type checker would take this to mean that every attribute exists.

        def __getattr__(self, name: str) -> NoReturn:
            message = f"A LargeLog has no attribute {name!r}."
            if not name.startswith("_") and (hasattr(Episodes, name) or name in Episodes.__dataclass_fields__):
                message += f" Call load() to read all its episodes into memory, as in log.load().{name}."
            raise AttributeError(message)


@overload
def in_memory(given: Episodes | LargeLog) -> Episodes: ...
@overload
def in_memory(given: Other) -> Other: ...
def in_memory(given: object) -> object:
    """A log as `Episodes` for a question in steps, loaded if it is large. Anything else stays as it is."""
    if isinstance(given, LargeLog):
        return given.by_steps().load()
    return given.by_steps() if isinstance(given, Episodes) else given
