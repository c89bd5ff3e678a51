"""A log that is too large for memory, and so is read a piece at a time."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.groups import Groups
from vhat.data.large_log import LargeLog, Stream
from vhat.errors import InputError, plural
from vhat.logs.episodes.findings import Findings
from vhat.logs.episodes.origin import LogOrigin
from vhat.logs.episodes.reading import Reading
from vhat.logs.formats.table import Table
from vhat.logs.large.from_text import have_more_rows
from vhat.logs.large.partition import Partition
from vhat.logs.large.pieces import sliced
from vhat.logs.large.survey import Survey
from vhat.logs.sql import conditions
from vhat.runtime.forks import require_polars
from vhat.runtime.kernels import Integers

MOST_ROWS_LOADED = 20_000_000


def can_stream(tables: Sequence[Table], reading: Reading) -> bool:
    """With no ids, `order` sorts the whole log. The episodes of a cluster that `cluster` names may lie anywhere."""
    roles = reading.settings.roles
    if not all(table.is_parquet or table.separator for table in tables):
        return False
    are_local = all(map(conditions.looks_at_one_row, roles.conditions.values()))
    is_divisible = are_local and "cluster" not in roles and ("episode" in roles or "order" not in roles)
    return is_divisible and have_more_rows(tables, MOST_ROWS_LOADED)


class StreamedLog(LargeLog):
    """The `LargeLog` that `vhat.read` makes. It keeps its survey, but never its episodes."""

    def __init__(self, tables: Sequence[Table], reading: Reading, with_waits: "StreamedLog | None" = None) -> None:
        """Given the same log `with_waits`, this is what `by_steps` makes of it."""
        self._tables, self._reading, self._with_waits = tables, reading, with_waits
        self._survey: Survey | None = None
        self.missing_reward = reading.settings.saved.get("missing_reward")

    def by_steps(self) -> LargeLog:
        if self._with_waits is not None or self._reading.settings.counts_waits:
            return self
        other = StreamedLog(self._tables, self._reading, self)
        other.call = self.call
        return other

    def load(self) -> Episodes:
        require_polars()
        whole = self._reading.whole(self._tables)
        return whole if self._with_waits is None else whole.by_steps()

    def stream(self, executor: Executor | None = None) -> Stream:
        return self._surveyed(executor).stream(executor)

    def pieces(self) -> Iterator[Episodes]:
        survey = self._surveyed(None)
        return (self._read(survey, slice(i, i + 1)) for i, count in enumerate(survey.sizes.counts) if count)

    def groups(self, columns: list[str], executor: Executor | None, streams: bool) -> Groups:
        survey = self._surveyed(executor)
        partition = Partition(survey, columns, executor, streams)
        whole = survey.stream(executor)
        return Groups(partition.labels, whole.states, whole.actions, whole.notes, partition.parts)

    def __getitem__(self, episodes: slice) -> Episodes:
        if not isinstance(episodes, slice) or episodes.step not in (None, 1):
            raise InputError("A large log takes a plain slice, such as log[:100]. For all its episodes, use load().")
        survey = self._surveyed(None)
        if not survey.stream().in_order:
            return self.load()[episodes]
        first, stop, _ = episodes.indices(len(self))
        if first >= stop:
            return self[:1][:0]
        counts = survey.sizes.counts
        first_part, last_part = np.cumsum(counts).searchsorted([first, stop - 1], "right")
        before = sum(counts[:first_part])
        return self._read(survey, slice(first_part, last_part + 1))[first - before : stop - before]

    def __reduce__(self) -> tuple[Any, ...]:
        return StreamedLog, (self._tables, self._reading, self._with_waits)

    def __repr__(self) -> str:
        tables = self._survey.tables if self._survey else self._tables
        rows, files = sum(table.expected_rows for table in tables), plural(len(tables), "file")
        size = f"of {plural(rows, 'row')} " if all(table.is_parquet for table in tables) else ""
        return f"A log {size}in {files}, read a piece at a time"

    def _surveyed(self, executor: Executor | None) -> Survey:
        require_polars()
        if self._survey is None and self._with_waits is not None:
            self._survey = self._with_waits._surveyed(executor).by_steps()
        if self._survey is None:
            self._survey = Survey(self._tables, self._reading, executor)
        return self._survey

    def _read(self, survey: Survey, some: slice) -> Episodes:
        """The episodes of consecutive parts, with their ids and rows, as loading the whole log would give them."""
        parts = survey.parts[some]
        tables = [table for part in parts for table in part.piece()]
        own = survey.coding.applied(parts[0].in_whole_log(parts[0].reading.episodes(tables, Findings())))
        if own.began is None and survey.sizes.hides_beginnings:
            own = replace(own, began=np.ones(len(own), bool))
        if survey.regrouping:
            own = _traced_back(own, np.concatenate([part.piece.positions() for part in parts]), survey.tables)
        assert isinstance(own.origin, LogOrigin)
        return replace(own, origin=replace(own.origin, names_files=len(self._tables) > 1), notes=self.notes)


def _traced_back(own: Episodes, positions: Integers, tables: Sequence[Table]) -> Episodes:
    """Episodes that were read from regrouped rows, with the stretch of the log that has those rows as their origin."""
    assert isinstance(own.origin, LogOrigin)
    assert own.rows is not None
    stretch = sliced(tables, int(positions.min()), int(positions.max()) + 1)
    rows = (positions - positions.min()).astype(np.uint32)
    origin = replace(own.origin, tables=stretch, ends=np.cumsum([table.expected_rows for table in stretch]))
    newcomers = own.newcomers and own.newcomers._replace(rows=rows[own.newcomers.rows])
    return replace(own, origin=origin, rows=rows[np.asarray(own.rows)], newcomers=newcomers)
