"""One file, sheet or frame, opened but not yet loaded."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from vhat.core.errors import InputError
from vhat.logs import names

HEADER_ROWS = 100
"""How far down the header may be."""

SURPLUS = "\0surplus"
"""In a text table, the column after the last one. A value there means that a row has too many fields."""


@dataclass(frozen=True)
class Table:
    """`header` has the user's name for each of the first columns of `frame`.

    `first_row` is the number that the user's own tools show for the first row of data.
    """

    name: str
    frame: pl.LazyFrame
    header: Sequence[str]
    first_row: int
    separator: str | None = None
    notes: tuple[str, ...] = ()

    def column(self, name: str) -> pl.Expr:
        """The column that a name means, under that name."""
        return pl.nth(names.require(name, self.header, self.name)).alias(name)

    def load(self, *columns: pl.Expr) -> pl.DataFrame:
        """These columns, from rows that all fit the header."""
        with explained(self.name):
            if not self.separator:
                return self.frame.select(columns).collect()
            frame = self.frame.select(*columns, pl.col(SURPLUS).is_not_null()).collect()
            if frame[SURPLUS].any():
                surplus = self.frame.select(SURPLUS).collect().to_series().str.strip_chars()
                if (rows := (surplus != "").arg_true()).len():
                    raise InputError(
                        f"{self.name}, row {rows[0] + self.first_row}: there are more fields than the header's "
                        f"{len(self.header)}. Put quotes around values that contain {self.separator!r}."
                    )
        return frame.drop(SURPLUS)


def best_header(candidates: Sequence[Sequence[str]], wanted: Collection[str]) -> int:
    """The first of the rows that hold the most wanted names or, if none holds any, the most cells."""
    scores = [names.header_score(cells, wanted) for cells in candidates]
    if not any(scores):
        scores = [sum(map(bool, cells)) for cells in candidates]
    return scores.index(max(scores))


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn the ways in which reading can fail into one error."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each decompressor and parser has errors of its own.
        cause = str(getattr(error, "strerror", None) or error).strip().split("\n")[0][:200].rstrip(".")
        if isinstance(error, UnicodeError) or "utf-8" in cause.lower():
            remedy = 'Give its encoding, such as encoding="cp1252", or save it as UTF-8.'
        elif "malformed" in cause or "could not parse" in cause:
            remedy = 'Look for a stray quotation mark: inside a quoted value, write it twice ("").'
        else:
            remedy = "Check that the file is whole and readable, and that its name ends in its true format."
        raise InputError(f"Cannot read {name}: {cause}. {remedy}") from None
