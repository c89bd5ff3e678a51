"""The first rows of a table, and what their names and contents hint at."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from vhat.errors import InputError
from vhat.logs.cells.columns import Raw
from vhat.logs.cells.rows import Rows
from vhat.logs.cells.values import truths
from vhat.logs.episodes.contents import Contents, words_in
from vhat.logs.formats.table import Table, explained
from vhat.logs.spellings.settings import Spelling
from vhat.runtime.kernels import Flags, Floats, Integers

_MOST_ROWS, _MOST_CELLS, _MOST_COLUMNS = 20_000, 300_000, 200


@dataclass(frozen=True, eq=False)
class Seen:
    """The top of a column. `truths` has 1, 0 or NaN for each row if the column holds flags, and is None if not."""

    name: str
    cells: pl.Series
    kind: str
    numbers: Floats
    truths: Floats | None

    @cached_property
    def words(self) -> list[str]:
        return words_in(self.name)

    @cached_property
    def codes(self) -> Integers:
        return np.unique(self.numbers, return_inverse=True)[1]

    @cached_property
    def texts(self) -> NDArray[np.object_]:
        return self.cells.cast(str).str.strip_chars().fill_null("").to_numpy()

    @cached_property
    def count(self) -> int:
        """How many different values it has."""
        return int(self.codes.max()) + 1

    @cached_property
    def is_full(self) -> bool:
        return bool(np.isnan(self.numbers).mean() < 0.01)

    @cached_property
    def is_discrete(self) -> bool:
        is_whole = self.kind != "date" and not (np.nan_to_num(self.numbers) % 1).any()
        return self.kind == "text" or is_whole

    def is_called(self, words: Iterable[str]) -> bool:
        """Whether its name has one of these words, or its plural."""
        return any(word in self.words or f"{word}s" in self.words for word in words)

    def label(self, code: int) -> str:
        return str(self.texts[(self.codes == code).argmax()])


def glance(table: Table) -> list[Seen]:
    """The columns that hold single values. Only the first rows are read, however long the table is."""
    wanted = []
    for name in filter(None, table.header[:_MOST_COLUMNS]):
        with suppress(InputError):
            wanted.append(table.column(name))
    if not wanted:
        return []
    with explained(table.name):
        head = table.frame.select(wanted).head(min(_MOST_ROWS, _MOST_CELLS // len(wanted))).collect()
    found = [seen for cells in head if len(cells) and (seen := _seen(cells, table))]
    is_filled = np.atleast_1d(~np.isnan([each.numbers for each in found]).all(axis=0))
    if np.all(is_filled):
        return found
    return [seen for each in found if (seen := _seen(each.cells.filter(is_filled), table))]


def named(columns: Iterable[Seen], *words: str) -> list[Seen]:
    """The columns whose names have one of these words. An earlier word comes first, and then a shorter name."""
    columns = sorted(columns, key=lambda each: len(each.words))
    return list(dict.fromkeys(each for word in words for each in columns if each.is_called([word])))


def changes(columns: Sequence[Seen]) -> Flags:
    """For each row but the last, whether the next differs in any of these columns."""
    return np.any([np.diff(each.codes) != 0 for each in columns], axis=0)


def _seen(cells: pl.Series, table: Table) -> Seen | None:
    """Any reading of dates and numbers will do here. Reading the log asks, if it is in doubt."""
    for spelling in (Spelling(None, None), Spelling(".", True), Spelling(",", False)):
        with suppress(InputError):
            _, kind, numbers = Contents.of(cells, table, spelling)
            if np.isnan(numbers).all():
                return None
            flags = truths(Rows({cells.name: Raw([cells])}, [table], np.array([len(cells)])), cells.name)
            return Seen(cells.name, cells, kind, numbers, None if (flags < 0).any() else flags)
    return None
