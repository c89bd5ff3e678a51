"""A Parquet log that is too large for memory, as experience that is read a piece at a time."""

import pickle
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from vhat.data.episodes import Episodes, Onward
from vhat.data.labels import Labels
from vhat.data.large_log import LargeLog
from vhat.data.shards import Sharded, shard_bounds
from vhat.errors import InputError, plural
from vhat.logs.episodes import terminal
from vhat.logs.episodes.assembly import NoSteps
from vhat.logs.episodes.findings import Findings
from vhat.logs.episodes.reading import Reading, notes
from vhat.logs.formats.table import Table, common_schema
from vhat.logs.large import pieces
from vhat.logs.large.pieces import Piece, each_of
from vhat.logs.spellings.labelling import distinct, union
from vhat.logs.sql import conditions
from vhat.numerics.graph import Sparse
from vhat.output.files import replacing
from vhat.runtime.forks import require_polars
from vhat.runtime.kernels import Codes

MOST_ROWS_LOADED = 20_000_000
_ROOM_FOR_A_ROW = 100
"""Free bytes in the temporary folder, several times what is used, below which pieces are not kept there."""


def can_stream(tables: Sequence[Table], reading: Reading) -> bool:
    """Numbers in text are told from the whole column, and with no ids, `order` sorts the whole log."""
    roles = reading.settings.roles
    if not all(table.is_parquet for table in tables) or sum(each.expected_rows for each in tables) <= MOST_ROWS_LOADED:
        return False
    numbers = roles.of("reward", "propensity", "outcome")
    types = [
        dtype for table in tables for dtype in table.frame.select(map(table.column, numbers)).collect_schema().dtypes()
    ]
    are_numbers = all(dtype.is_numeric() or dtype == pl.Boolean for dtype in types)
    are_local = all(map(conditions.looks_at_one_row, roles.conditions.values()))
    return are_numbers and are_local and ("episode" in roles or "order" not in roles)


class ParquetLog(LargeLog):
    def __init__(self, tables: Sequence[Table], reading: Reading) -> None:
        self._tables, self._reading = tables, reading
        self._stream: _Stream | None = None
        self._loaded: Episodes | None = None

    def stream(self, executor: Executor | None = None) -> "_Stream":
        require_polars()
        if self._stream is None:
            self._stream = _Stream(self._tables, self._reading, executor)
        return self._stream

    def load(self) -> Episodes:
        if self._loaded is None:
            require_polars()
            self._loaded = self._reading.whole(self._tables)
        return self._loaded

    def __reduce__(self) -> tuple[Any, ...]:
        return ParquetLog, (self._tables, self._reading)

    def __repr__(self) -> str:
        rows = sum(table.expected_rows for table in self._tables)
        return f"A log of {plural(rows, 'row')} in {plural(len(self._tables), 'file')}, read a piece at a time"


class _Stream:
    """Made by a survey of every piece, which finds what is wrong in the log, and what no one piece can tell."""

    model, known_markov = None, False

    def __init__(self, tables: Sequence[Table], reading: Reading, executor: Executor | None) -> None:
        settings, known = reading.settings, Findings()
        common_schema(tables, settings.roles.used)  # Refuses files whose types disagree, which no one piece could see.
        found = pieces.ranges(tables, replace(reading, whole_log=known), executor)
        self.in_order, self.time_unit = found is not None, settings.time_unit
        folder = Path(tempfile.mkdtemp(prefix="vhat-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        if found is None:
            found = pieces.regrouped(tables, reading, executor, folder)
        if settings.elapsed:
            known.latest = _latest_time(found, reading, executor)

        has_room = shutil.disk_usage(folder).free > _ROOM_FOR_A_ROW * sum(table.expected_rows for table in tables)
        paths = [folder / f"{i}.episodes" if has_room else None for i in range(len(found))]
        while True:
            parts = [
                _Part(piece, replace(reading, whole_log=known), path) for piece, path in zip(found, paths, strict=True)
            ]
            survey = _Survey.of(parts, executor)
            if reading.conclusions(survey.findings) == reading.conclusions(known):
                break
            known = survey.findings
        if survey.fault:
            raise survey.fault
        if settings.terminal is not None and survey.findings.states:
            terminal.check_spelling(settings.terminal, survey.findings.states)
        if survey.states is None:
            raise survey.refusal or AssertionError

        self._parts = [(parts[i], first) for i, first in survey.firsts.items()]
        self._episodes, self.steps, self.states, self.actions = (
            survey.episodes,
            survey.steps,
            survey.states,
            survey.actions,
        )
        self.in_order &= not known.newest_first()
        self.notes = notes(tables, survey.findings.notes, self.states, self.actions, self.steps)
        self._coding, self.onward = _Coding(self.states, self.actions), None
        if survey.hides_finals:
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
        own = replace(own, states=self.states)
        return self.onward.settle(own) if self.onward else own

    def chunks(self, some: Sequence[tuple["_Part", int]]) -> Iterator[Episodes]:
        return (chunk() for part, first in some for chunk in self.episodes(part).parts(first))

    def onward_counts(self, part: "_Part") -> Sparse:
        return self.episodes(part).onward_counts()


@dataclass
class _Survey:
    """What some pieces hold. `firsts` has the number of the first episode of each piece that has any.

    A `fault` may be due to a wrong guess about the whole log, so it waits until there is no need to guess.
    A `refusal` says that a piece has no step, which matters only if no piece has one.
    """

    findings: Findings = field(default_factory=Findings)
    episodes: int = 0
    steps: int = 0
    states: Labels | None = None
    actions: Labels | None = None
    hides_finals: bool = False
    firsts: dict[int, int] = field(default_factory=dict)
    fault: InputError | None = None
    refusal: NoSteps | None = None

    @classmethod
    def of(cls, parts: Sequence["_Part"], executor: Executor | None) -> "_Survey":
        whole = cls()
        for number, own in enumerate(each_of([part.survey for part in parts], executor, "Reading the log")):
            if own.episodes:
                whole.firsts[number] = whole.episodes
            whole.findings.add(own.findings)
            whole.episodes += own.episodes
            whole.steps += own.steps
            whole.states, whole.actions = union(whole.states, own.states), union(whole.actions, own.actions)
            whole.hides_finals |= own.hides_finals
            whole.fault, whole.refusal = whole.fault or own.fault, whole.refusal or own.refusal
        return whole


@dataclass(frozen=True)
class _Part:
    """A piece whose episodes are `kept` in a file for later passes. A machine that lacks that reads them again."""

    piece: Piece
    reading: Reading
    kept: Path | None

    def survey(self) -> _Survey:
        found = Findings()
        try:
            own = self.reading.episodes(self.piece(), found).bare()
        except NoSteps as nothing:
            return _Survey(found, refusal=nothing.with_traceback(None))
        except InputError as fault:
            return _Survey(found, fault=InputError(str(fault)))  # A traceback would hold on to the piece's rows.
        if self.kept:
            self.kept.unlink(missing_ok=True)
            with suppress(InputError), replacing(self.kept) as draft, draft.open("wb") as file:
                pickle.dump(own, file, protocol=5)
        return _Survey(found, len(own), own.steps, own.states, own.actions, own.went_on is not None)

    def episodes(self) -> Episodes:
        if self.kept and self.kept.exists():
            with self.kept.open("rb") as file:
                return pickle.load(file)
        return self.reading.episodes(self.piece(), Findings()).bare()


def _latest_time(found: Sequence[Piece], reading: Reading, executor: Executor | None) -> float:
    jobs = [partial(_time_in, piece, reading) for piece in found]
    times = list(filter(None, each_of(jobs, executor, "Reading the times")))
    if len({unit for _, unit in times}) > 1:
        column = reading.settings.roles["order"]
        raise InputError(f'Only some numbers in "{column}" look like Unix times. Save them as dates.')
    return max(times, default=(0, 0))[0]


def _time_in(piece: Piece, reading: Reading) -> tuple[float, float] | None:
    return reading.latest_time(piece())


def _codes(some: Labels, among: Labels) -> Codes:
    return distinct(pl.concat([among.frame, some.frame], how="vertical_relaxed"))[0][len(among) :].astype(np.uint32)
