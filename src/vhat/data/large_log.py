"""A log that is too large to read before it is needed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from concurrent.futures import Executor
from typing import Any, Protocol

from vhat.data.episodes import Episodes
from vhat.data.experience import Experience
from vhat.data.shards import Sharded


class Stream(Experience, Protocol):
    """A log that is read anew for each pass. Unless it is `in_order`, its episodes do not come as they were filed."""

    steps: int
    notes: tuple[str, ...]
    in_order: bool

    def __len__(self) -> int: ...

    def sharded(self, executor: Executor | None) -> Sharded: ...


class LargeLog(ABC):
    """Stands in for `Episodes`. What can stream does so, and anything else first loads them all."""

    call: str | None = None

    @abstractmethod
    def stream(self, executor: Executor | None = None) -> Stream:
        """The first call reads through the log, to check it and to list its states."""

    @abstractmethod
    def load(self) -> Episodes:
        """The episodes in memory."""

    def __getattr__(self, name: str) -> Any:
        if name in ("states", "actions", "steps", "notes"):
            return getattr(self.stream(), name)
        if name.startswith("_") or not (hasattr(Episodes, name) or name in Episodes.__dataclass_fields__):
            raise AttributeError(name)
        return getattr(self.load(), name)

    def __len__(self) -> int:
        return len(self.stream())

    def __getitem__(self, episodes: slice) -> Episodes:
        return self.load()[episodes]

    def __eq__(self, other: object) -> bool:
        return self.load() == in_memory(other)


def in_memory(given: Any) -> Any:
    """A large log as `Episodes`, and anything else as it is."""
    return given.load() if isinstance(given, LargeLog) else given
