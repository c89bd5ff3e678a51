"""What the user has said about how a log writes its numbers and dates."""

from collections.abc import Callable
from dataclasses import dataclass

from vhat.errors import choice, flag
from vhat.runtime.kernels import Flags

Refuse = Callable[[Flags, str, str], None]
"""Raises an error, with this problem and remedy, if any value is marked."""


@dataclass(frozen=True)
class Spelling:
    """None leaves a matter to be told from the whole column."""

    decimal: str | None = None
    day_first: bool | None = None

    def __post_init__(self) -> None:
        if self.decimal is not None:
            choice("decimal", self.decimal, (".", ","))
        if self.day_first is not None:
            flag("day_first", self.day_first)
