"""The first reading of a large log, which finds its errors, its labels, and what no one piece can tell."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from vhat.data.episodes import Episodes, selected
from vhat.data.labels import Labels
from vhat.errors import InputError
from vhat.logs.episodes import terminal
from vhat.logs.episodes.assembly import NoSteps
from vhat.logs.episodes.findings import Findings
from vhat.logs.episodes.reading import Reading, notes
from vhat.logs.formats.table import Table, common_schema
from vhat.logs.large import pieces
from vhat.logs.large.pieces import Piece, each_of
from vhat.logs.large.piecewise import PiecewiseStream
from vhat.logs.large.scratch import Kept, Scratch, keep
from vhat.logs.spellings.labelling import distinct, union
from vhat.runtime.kernels import Codes


@dataclass(frozen=True, eq=False)
class Coding:
    """The labels of a whole log."""

    states: Labels
    actions: Labels | None

    def applied(self, own: Episodes) -> Episodes:
        """A piece's episodes under these labels."""
        if not own.states.frame.equals(self.states.frame):
            own = own.relabelled(self.states, _codes(own.states, self.states))
        if own.actions and self.actions:
            own = replace(own, actions=self.actions, action_codes=_codes(own.actions, self.actions)[own.action_codes])
        return replace(own, states=self.states)

    def episodes(self, part: "Part") -> Episodes:
        """Read a part's episodes under these labels."""
        return self.applied(part.episodes()[0])


@dataclass
class Contents:
    """What some pieces hold.

    Attributes:
        counts: the number of episodes in each piece.
        hides_finals: whether some cut episode does not show where it stopped.
        hides_beginnings: whether some episode lacks its first rows.
        fault: an error. It may be due to a wrong guess about the whole log, so it waits until no guess is left.
        refusal: says that a piece has no step, which matters only if no piece has one.
    """

    findings: Findings = field(default_factory=Findings)
    counts: list[int] = field(default_factory=list)
    steps: int = 0
    states: Labels | None = None
    actions: Labels | None = None
    hides_finals: bool = False
    hides_beginnings: bool = False
    fault: InputError | None = None
    refusal: NoSteps | None = None

    def add(self, other: "Contents") -> None:
        """Take in the contents of the next piece."""
        self.findings.add(other.findings)
        self.counts += other.counts
        self.steps += other.steps
        self.states = union(self.states, other.states)
        self.actions = union(self.actions, other.actions)
        self.hides_finals |= other.hides_finals
        self.hides_beginnings |= other.hides_beginnings
        self.fault = self.fault or other.fault
        self.refusal = self.refusal or other.refusal


@dataclass(frozen=True)
class Part:
    """A piece and how to read it. Its episodes are kept at `path`, if there is one, for later passes."""

    piece: Piece
    reading: Reading
    path: Path | None

    def contents(self) -> Contents:
        """Read the piece, and keep its episodes."""
        found = Findings()
        try:
            own, first_rows = self._read(found)
        except NoSteps as nothing:
            return Contents(found, [0], refusal=nothing.with_traceback(None))
        except InputError as fault:
            return Contents(found, [0], fault=InputError(str(fault)))  # A traceback would hold on to the rows.
        keep([(own, first_rows)], self.path)
        hidden = own.went_on is not None, own.began is not None
        return Contents(found, [len(own)], own.steps, own.states, own.actions, *hidden)

    def episodes(self) -> tuple[Episodes, Codes]:
        """The episodes under the piece's own labels, and the row of the piece at which each begins."""
        if self.path and (kept := Kept(self.path, 0)).exists():
            return kept.load()
        return self._read(Findings())

    def _read(self, found: Findings) -> tuple[Episodes, Codes]:
        own = self.reading.episodes(self.piece(), found)
        return own.bare(), selected(own.rows, own.offsets[:-1]).astype(np.uint32)


class Survey:
    """A large log, checked and divided into parts.

    Attributes:
        parts: one for each piece, even a piece without episodes.
        is_regrouped: whether episodes are interleaved, so that the pieces are temporary files.
        stream: the episodes of all the parts.
    """

    def __init__(self, tables: Sequence[Table], reading: Reading, executor: Executor | None) -> None:
        roles = reading.settings.roles
        common_schema(tables, roles.used)  # Refuses files whose types disagree, which no one piece could see.
        self.tables, self.roles = tables, roles
        self.rows = sum(table.expected_rows for table in tables)
        scratch = Scratch()

        ranges = pieces.ranges(tables, replace(reading, whole_log=Findings()), executor)
        self.is_regrouped = ranges is None
        found = ranges or pieces.regrouped(tables, roles.of("episode"), roles.used, executor, scratch.folder)
        self.parts, self.contents = _read_until_agreed(found, scratch.paths(len(found), self.rows), reading, executor)
        self.coding = _checked(self.contents, reading)
        self.stream = self._stream(reading.settings.time_unit, scratch)
        if self.contents.hides_finals:
            self.stream = self.stream.with_onward(executor)

    def _stream(self, time_unit: str | None, scratch: Scratch) -> PiecewiseStream:
        contents, coding = self.contents, self.coding
        filled = [part for part, count in zip(self.parts, contents.counts, strict=True) if count]
        return PiecewiseStream(
            loads=[partial(coding.episodes, part) for part in filled],
            counts=[count for count in contents.counts if count],
            owner=scratch,
            states=coding.states,
            actions=coding.actions,
            steps=contents.steps,
            notes=notes(self.tables, contents.findings.notes, coding.states, coding.actions, contents.steps),
            in_order=not self.is_regrouped and not contents.findings.newest_first(),
            time_unit=time_unit,
        )


def _read_until_agreed(
    found: Sequence[Piece], paths: Sequence[Path | None], reading: Reading, executor: Executor | None
) -> tuple[list[Part], Contents]:
    """Read every piece, and again if together they lead to other conclusions than they went by."""
    known = Findings()
    if reading.settings.elapsed:
        known.latest = _latest_time(found, reading, executor)
    while True:
        informed = replace(reading, whole_log=known)
        parts = [Part(piece, informed, path) for piece, path in zip(found, paths, strict=True)]
        whole = Contents()
        for own in each_of([part.contents for part in parts], executor, "Reading the log"):
            whole.add(own)
        if reading.conclusions(whole.findings) == reading.conclusions(known):
            return parts, whole
        known = whole.findings


def _checked(contents: Contents, reading: Reading) -> Coding:
    """The log's labels, unless something is wrong with it."""
    if contents.fault:
        raise contents.fault
    if reading.settings.terminal is not None and contents.findings.states:
        terminal.check_spelling(reading.settings.terminal, contents.findings.states)
    if contents.states is None:
        raise contents.refusal or AssertionError
    return Coding(contents.states, contents.actions)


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
