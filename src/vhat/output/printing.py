"""Results as readable text for a terminal and as HTML for a notebook."""

from __future__ import annotations

import math
import shutil
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

from vhat.output.console import printable

if TYPE_CHECKING:
    import polars as pl

MOST_ROWS = 40
_MOST_COLUMNS = 24


@dataclass(frozen=True)
class Page:
    """Sentences, a table, and notes below it. `rows` is the full count if `table` is only the top."""

    lead: Sequence[str]
    table: pl.DataFrame
    notes: Sequence[str] = ()
    rows: int | None = None
    figures: Sequence[str] = ()
    """The columns to round, which share their number of decimals. Any `low` and `high` among them set that."""

    hidden_columns: int = 0
    method: Sequence[str] = ()
    """Sentences on how the answer was worked out, which go below the table."""
    percentages: Sequence[str] = ()
    """The figures that are chances, and are shown as percentages."""

    def __post_init__(self) -> None:
        if self.table.width > _MOST_COLUMNS:  # As when each pixel of an image has one.
            names = self.table.columns
            object.__setattr__(self, "hidden_columns", len(names) - 10)
            object.__setattr__(self, "table", self.table[names[:4] + names[-6:]])

    def text(self, most_rows: int | None = MOST_ROWS) -> str:
        """The page in plain text."""
        columns, omitted = self.cells(most_rows)
        columns, omitted = [list(map(printable, cells)) for cells in columns], list(map(printable, omitted))
        aligned = []
        for cells, dtype in zip(columns, self.table.dtypes, strict=True):
            width = max(map(len, cells))
            aligned.append([cell.rjust(width) if dtype.is_numeric() else cell.ljust(width) for cell in cells])
        rows = ["  ".join(row).rstrip() for row in zip(*aligned, strict=True)]
        table = (rows + omitted) * bool(self.table.height)
        blocks = [map(wrapped, self.lead), table, map(wrapped, self.method), map(wrapped, self.notes)]
        return "\n\n".join(filter(None, map("\n".join, blocks)))

    def html(self) -> str:
        """The page in HTML, where labels stay text."""
        columns, omitted = self.cells(MOST_ROWS)
        header, *body = zip(*columns, strict=True)

        def tagged(tag: str, texts: Sequence[str]) -> str:
            return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)

        rows = "".join(f"<tr>{tagged('td', row)}</tr>" for row in body)
        table = f"<table><thead><tr>{tagged('th', header)}</tr></thead><tbody>{rows}</tbody></table>"
        return f"<div>{tagged('p', self.lead)}{table}{tagged('p', [*omitted, *self.method, *self.notes])}</div>"

    def cells(self, most_rows: int | None) -> tuple[list[list[str]], list[str]]:
        """Each column's name and cells as text, and a line on the rows that were left out."""
        shown = self.table if most_rows is None else self.table.head(most_rows)
        places = self._places(shown) if self.figures else 0
        columns = [
            [_cell(column.name)]
            + [
                self._figure(column.name, value, places) if column.name in self.figures else _cell(value)
                for value in column
            ]
            for column in shown
        ]
        more = (self.rows or self.table.height) - shown.height
        omitted = [f"… and {more:,} more rows"] * (more > 0)
        return columns, omitted + [f"… and {self.hidden_columns:,} more columns"] * (self.hidden_columns > 0)

    def _places(self, shown: pl.DataFrame) -> int:
        """As many decimals as three in four of the intervals need. With no intervals, the values get four digits."""
        values = shown[self.figures[0]].to_list()
        if not {"low", "high"} <= {*self.figures} & {*shown.columns}:
            return decimals(values)
        rows = zip(values, shown["low"], shown["high"], strict=True)
        needed = sorted(justified(value, low, high) for value, low, high in rows if low < high)
        return max(0, needed[3 * len(needed) // 4]) if needed else decimals(values)

    def _figure(self, column: str, value: float, places: int) -> str:
        if column in ("low", "high") and math.isinf(value):
            return "no limit"
        if column in self.percentages and math.isfinite(value):
            return f"{number(100 * value, max(places - 2, 0))}%"
        return number(value, places)


def side_by_side(labels: list[pl.Series], figures: list[pl.Series]) -> pl.DataFrame:
    """One table of the user's columns and ours. A name of theirs that is taken gets an underscore."""
    import polars as pl

    taken = {column.name for column in figures}
    renamed = []
    for column in labels:
        name = column.name
        while name in taken:
            name += "_"
        taken.add(name)
        renamed.append(column.alias(name))
    return pl.DataFrame(renamed + figures)


def without_rows(table: pl.DataFrame, dropped: Any) -> pl.DataFrame:
    """The table less the rows that a NumPy mask marks. Unlike `filter`, this does not hang in a forked process."""
    import polars as pl

    kept = (~dropped).nonzero()[0]
    return pl.DataFrame([column[kept] for column in table]) if dropped.any() else table


def wrapped(sentence: str) -> str:
    """A sentence folded to the terminal's width. An example command at its end stays whole, to be pasted."""
    width = min(shutil.get_terminal_size((100, 0)).columns, 110)
    words, mark, command = printable(sentence).partition("For example: vhat")
    folded = textwrap.fill(words, width, break_long_words=False, break_on_hyphens=False)
    return f"{folded} For example:\nvhat{command}" if mark else folded


def decimals(values: Sequence[float]) -> int:
    """Enough decimal places to show a typical one of these values to four digits."""
    sizes = sorted(abs(value) for value in values if value and math.isfinite(value))
    return max(0, 3 + _first_digit(sizes[len(sizes) // 2])) if sizes else 1


def justified(value: float, low: float, high: float) -> int:
    """The decimal places that show an interval's width to two digits. They are negative for tens or hundreds.

    With one end infinite, the other sets the width. With no width, they show the value to three digits.
    A value keeps two digits of its own, or one if it is far smaller than the width, unless it may then be 0.
    """
    reaches = [reach for reach in (value - low, high - value) if math.isfinite(reach)]
    width = 2 * sum(reaches) / max(len(reaches), 1)
    if not width > 1e-9 * abs(value):
        return max(0, decimals([value]) - 1)
    places = _first_digit(width) + 1
    if value and width < 100 * abs(value) and (low >= 0 or high <= 0 or abs(value) > width / 10):
        return max(places, _first_digit(value) + 1)
    return max(places, _first_digit(value)) if value and (low >= 0 or high <= 0) else places


def _first_digit(value: float) -> int:
    """The decimal place of a number's first digit: 2 for 0.03, and -2 for 300."""
    return -math.floor(math.log10(abs(value)))


def label(value: Any) -> str:
    """A user's label within a sentence."""
    return f"({', '.join(map(_cell, value))})" if isinstance(value, tuple) else _cell(value)


def number(value: float, places: int) -> str:
    """A rounded figure, with a dash for one that is not known."""
    if math.isnan(value):
        return "–"
    if places < 0:
        value, places = round(value, places), 0
    return f"{value:z,.{places}f}" if places <= 9 and abs(value) < 1e15 else f"{value:z.4g}"


def signed(value: float, places: int) -> str:
    """A rounded figure that keeps one digit rather than pass for 0, where its sign is the finding."""
    if value and math.isfinite(value) and not round(value, places):
        places = _first_digit(value)
    return number(value, places)


def _cell(value: Any) -> str:
    text = "" if value is None else str(value)
    if isinstance(value, float) and len(text) > 15:  # Such as a continuous state.
        return f"{value:.6g}"
    return text if text.isprintable() else repr(text)  # A label must not steer the terminal.
