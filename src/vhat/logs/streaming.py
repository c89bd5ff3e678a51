"""A Parquet log that is too large for memory, as experience that is read a piece at a time."""

import pickle
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from vhat.core.deferred import Deferred
from vhat.core.episodes import Episodes, Onward
from vhat.core.errors import InputError, plural
from vhat.core.forks import require_polars
from vhat.core.graph import Sparse
from vhat.core.kernels import Codes
from vhat.core.labels import Labels
from vhat.core.output import replacing
from vhat.core.shards import Sharded, shard_bounds
from vhat.logs import conditions, pieces
from vhat.logs.assembly import NoSteps
from vhat.logs.labelling import distinct, tidied
from vhat.logs.pieces import Piece, each_of
from vhat.logs.reading import Reading, notes
from vhat.logs.remarks import Remarks
from vhat.logs.table import Table

MOST_ROWS_LOADED = 20_000_000
_ROOM_FOR_A_ROW = 100
"""Free bytes in the temporary folder, several times what is used, below which pieces are not kept there."""


def can_stream(tables: Sequence[Table], reading: Reading) -> bool:
    """Numbers in text are told from the whole column, and with no ids, `order` sorts the whole log."""
    roles = reading.roles
    if not all(table.is_parquet for table in tables) or sum(each.expected_rows for each in tables) <= MOST_ROWS_LOADED:
        return False
    numbers = roles.of("reward", "propensity", "outcome")
    types = [
        dtype for table in tables for dtype in table.frame.select(map(table.column, numbers)).collect_schema().dtypes()
    ]
    are_numbers = all(dtype.is_numeric() or dtype == pl.Boolean for dtype in types)
    are_local = all(map(conditions.looks_at_one_row, roles.conditions.values()))
    return are_numbers and are_local and ("episode" in roles or "order" not in roles)


class LargeLog(Deferred):
    def __init__(self, tables: Sequence[Table], reading: Reading) -> None:
        self._tables, self._reading = tables, reading
        self._stream: _Stream | None = None
        self._loaded: Episodes | None = None

    def stream(self, executor: Executor | None = None) -> "_Stream":
        require_polars()
        if self._stream is None:
            self._stream = _Stream(self._tables, self._reading, executor)
        return self._stream

    def loaded(self) -> Episodes:
        if self._loaded is None:
            require_polars()
            self._loaded = self._reading.whole(self._tables)
        return self._loaded

    def __reduce__(self) -> tuple[Any, ...]:
        return LargeLog, (self._tables, self._reading)

    def __repr__(self) -> str:
        rows = sum(table.expected_rows for table in self._tables)
        return f"A log of {plural(rows, 'row')} in {plural(len(self._tables), 'file')}, read a piece at a time"


class _Stream:
    """Made by a survey of every piece, which finds what is wrong in the log, and what no one piece can tell."""

    model, known_markov = None, False

    def __init__(self, tables: Sequence[Table], reading: Reading, executor: Executor | None) -> None:
        partly = replace(reading, is_whole=False)
        found = pieces.ranges(tables, partly, executor)
        self.in_order, self.timed = found is not None, bool(reading.elapsed)
        folder = Path(tempfile.mkdtemp(prefix="vhat-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        if found is None:
            found = pieces.regrouped(tables, partly, executor, folder)
        if self.timed:
            partly = replace(partly, until=_export_time(found, partly, executor))

        has_room = shutil.disk_usage(folder).free > _ROOM_FOR_A_ROW * sum(table.expected_rows for table in tables)
        parts = [_Part(piece, partly, folder / f"{i}.episodes" if has_room else None) for i, piece in enumerate(found)]
        self._parts: list[tuple[_Part, int]] = []
        self._episodes = self.steps = 0
        remarks, states, actions, hides_finals, refusal = Remarks(), _Union(), _Union(), False, None
        surveys = each_of([part.survey for part in parts], executor, "Reading the log")
        for part, survey in zip(parts, surveys, strict=True):
            remarks.update(survey.remarks)
            if isinstance(survey, NoSteps):
                refusal = survey
                continue
            self._parts.append((part, self._episodes))
            self._episodes, self.steps = self._episodes + survey.episodes, self.steps + survey.steps
            states.add(survey.states)
            actions.add(survey.actions)
            hides_finals |= survey.hides_finals
        if refusal and not self._parts:
            raise refusal

        self.states, self.actions = states.labels(), actions.labels() if "action" in reading.roles else None
        reading.terminal_mask(self.states)
        self.notes = notes(tables, remarks, self.states, self.actions, self.steps)
        self._coding, self.onward = _Coding(self.states, self.actions), None
        if hides_finals:
            jobs = [partial(self._coding.onward_counts, part) for part, _ in self._parts]
            self.onward = Onward.of(sum(each_of(jobs, executor, "Reading the log")))
            self._coding = replace(self._coding, onward=self.onward)

    def __len__(self) -> int:
        return self._episodes

    def parts(self) -> Iterator[Callable[[], Episodes]]:
        return (chunk for part, first in self._parts for chunk in self._coding.episodes(part).parts(first))

    def sharded(self, executor: Executor | None) -> Sharded:
        bounds = shard_bounds(len(self._parts), self.steps)
        return Sharded(self, [partial(self._coding.chunks, self._parts[a:b]) for a, b in bounds], executor)


@dataclass(frozen=True, eq=False)
class _Coding:
    """Gives a piece's episodes under the labels of the whole log."""

    states: Labels
    actions: Labels | None
    onward: Onward | None = None

    def episodes(self, part: "_Part") -> Episodes:
        own = part.episodes()
        if not own.states.frame.equals(self.states.frame):
            own = own.relabelled(self.states, _codes(own.states, self.states))
        if own.actions and self.actions:
            own = replace(own, actions=self.actions, action_codes=_codes(own.actions, self.actions)[own.action_codes])
        return replace(own, states=self.states, final=self.onward.settled(own.final) if self.onward else own.final)

    def chunks(self, some: Sequence[tuple["_Part", int]]) -> Iterator[Episodes]:
        return (chunk() for part, first in some for chunk in self.episodes(part).parts(first))

    def onward_counts(self, part: "_Part") -> Sparse:
        return self.episodes(part).onward_counts()


class _Survey(NamedTuple):
    episodes: int
    steps: int
    states: Labels
    actions: Labels | None
    hides_finals: bool
    remarks: Remarks


@dataclass(frozen=True)
class _Part:
    """A piece whose episodes are `kept` in a file for later passes. A machine that lacks that reads them again."""

    piece: Piece
    reading: Reading
    kept: Path | None

    def survey(self) -> _Survey | NoSteps:
        remarks = Remarks()
        try:
            own = self.reading.episodes(self.piece(), remarks).bare()
        except NoSteps as nothing:
            return nothing
        if self.kept:
            with suppress(InputError), replacing(self.kept) as draft, draft.open("wb") as file:
                pickle.dump(own, file, protocol=5)
        return _Survey(len(own), own.steps, own.states, own.actions, bool(own.final.max() >= len(own.states)), remarks)

    def episodes(self) -> Episodes:
        if self.kept and self.kept.exists():
            with self.kept.open("rb") as file:
                return pickle.load(file)
        return self.reading.episodes(self.piece()).bare()


def _export_time(found: Sequence[Piece], reading: Reading, executor: Executor | None) -> float:
    jobs = [partial(_time_in, piece, reading) for piece in found]
    times = list(filter(None, each_of(jobs, executor, "Reading the times")))
    if len({unit for _, _, unit in times}) > 1:
        raise InputError(f'Only some numbers in "{reading.roles["order"]}" look like Unix times. Save them as dates.')
    return max(times, default=(0, 0, 0))[1]


def _time_in(piece: Piece, reading: Reading) -> tuple[float, float, float] | None:
    try:
        return reading.export_time(piece())
    except NoSteps:
        return None


class _Union:
    """The labels of all pieces. One piece may have read as integers what another shows to be text."""

    def __init__(self) -> None:
        self._frames: list[pl.DataFrame] = []

    def add(self, labels: Labels | None) -> None:
        if labels:
            _, seen = distinct(pl.concat([*self._frames, labels.frame], how="vertical_relaxed"))
            self._frames = [seen]

    def labels(self) -> Labels:
        _, frame = tidied(self._frames[0], in_order=True)
        return Labels(frame.columns, frame)


def _codes(some: Labels, among: Labels) -> Codes:
    return distinct(pl.concat([among.frame, some.frame], how="vertical_relaxed"))[0][len(among) :].astype(np.uint32)
