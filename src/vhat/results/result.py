"""What every result can do: print itself, and save itself."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from vhat.output import export
from vhat.output.files import PathLike
from vhat.output.printing import Page

if TYPE_CHECKING:
    import polars as pl


class Result(ABC):
    call: str | None = None
    """The call that made this result."""
    drawn_seed: int | None = None
    """The seed of that call, if it needed one and was given none."""

    @abstractmethod
    def table(self) -> pl.DataFrame:
        """The numbers, as a tidy frame."""

    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """Everything beside the table, as plain values."""

    @abstractmethod
    def page(self) -> Page:
        """A summary in sentences, the table's telling columns, and the notes."""

    def write(self, path: PathLike) -> None:
        """Save `table` as ``.csv`` or ``.parquet``, or with the rest of the answer as ``.json``."""
        export.write(self.table(), self.facts(), path)

    def __repr__(self) -> str:
        return self.page().text()

    def _repr_html_(self) -> str:
        return self.page().html()
