"""A part of an answer that is worked out only if someone asks for it."""

from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar

Part = TypeVar("Part")


class Late(Generic[Part]):
    """Keeps what it needs to make the part, until it has done so. A pickle holds only the part."""

    def __init__(self, make: Callable[[], Part] | Part) -> None:
        self._make = make

    def keeping(self, kept: object) -> "Late[Part]":
        """The same part, which also keeps an object alive until it is made."""
        return Late(partial(self._get_and_release, kept)) if callable(self._make) else self

    def _get_and_release(self, kept: object) -> Part:
        return self.get()

    def get(self) -> Part:
        """The part. Once it is made, the episodes that it came from are let go."""
        part: Part = self._make() if callable(self._make) else self._make
        self._make = part
        return part

    def __reduce__(self) -> tuple[Any, ...]:
        return Late, (self.get(),)
