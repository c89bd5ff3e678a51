"""What leads from episodes back to the rows of the log that they were read from."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Protocol

from vhat.data.labels import Labels
from vhat.runtime.kernels import Codes

if TYPE_CHECKING:
    import polars as pl


class Origin(Protocol):
    """The log that some episodes were read from."""

    def labels(self, columns: list[str], rows: Codes) -> tuple[Codes, Labels]:
        """What some of its columns hold in some of its rows."""

    def row_numbers(self, rows: Codes) -> pl.DataFrame:
        """The numbers by which the user knows these rows, and their files if there are several."""


class Newcomers(NamedTuple):
    """Open episodes that have one row and no step yet: the codes of their states and ids, and their rows."""

    state_codes: Codes
    id_codes: Codes
    rows: Codes
