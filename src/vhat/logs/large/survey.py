"""The first reading of a large log, which finds its errors, its labels, and what no one piece can tell."""

from collections.abc import Sequence
from concurrent.futures import Executor
from copy import copy
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np
import polars as pl

from vhat.data.episode_arrays import selected
from vhat.data.episodes import Episodes
from vhat.data.labels import Labels
from vhat.data.sharing import Sharing
from vhat.errors import InputError
from vhat.logs.episodes import terminal
from vhat.logs.episodes.assembly import NoSteps, only_stops
from vhat.logs.episodes.clusters import are_workers
from vhat.logs.episodes.findings import Findings
from vhat.logs.episodes.follow_up import ask_if_on_study_time
from vhat.logs.episodes.reading import Reading
from vhat.logs.formats.table import Table, common_schema
from vhat.logs.large import pieces
from vhat.logs.large.from_text import as_parquet
from vhat.logs.large.notation import with_notation
from vhat.logs.large.pieces import Piece, each_of
from vhat.logs.large.piecewise import PiecewiseStream
from vhat.logs.large.regrouping import DIGEST, Regrouping, with_digest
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
        elif own.actions is not None:  # Every row of the piece only waits, and has no action.
            own = replace(own, actions=self.actions)
        return replace(own, states=self.states)

    def episodes(self, part: "Part") -> Episodes:
        """Read a part's episodes under these labels."""
        return self.applied(part.episodes()[0])


@dataclass
class Sizes:
    """How much some pieces hold.

    Attributes:
        counts: the number of episodes in each piece.
        hides_finals: whether some cut episode does not show where it stopped.
        hides_beginnings: whether some episode lacks its first rows.
    """

    counts: list[int] = field(default_factory=list)
    steps: int = 0
    hides_finals: bool = False
    hides_beginnings: bool = False
    sharing: Sharing = field(default_factory=Sharing)

    @classmethod
    def of(cls, own: Episodes | None) -> "Sizes":
        """For one piece, which may have no episodes."""
        if own is None:
            return cls([0])
        return cls([len(own)], own.steps, own.went_on is not None, own.began is not None, Sharing.of(own))

    def add(self, other: "Sizes") -> None:
        self.counts += other.counts
        self.steps += other.steps
        self.hides_finals |= other.hides_finals
        self.hides_beginnings |= other.hides_beginnings
        self.sharing.add(other.sharing)


@dataclass
class Contents:
    """What some pieces hold.

    Attributes:
        sizes, sizes_by_steps: of the episodes as they are read, and as `Episodes.by_steps` gives them.
        ids: the number of ids in each piece.
        fault: an error. It may be due to a wrong guess about the whole log, so it waits until no guess is left.
        refusal: says that a piece has no step, which matters only if no piece has one.
    """

    findings: Findings = field(default_factory=Findings)
    sizes: Sizes = field(default_factory=Sizes)
    sizes_by_steps: Sizes = field(default_factory=Sizes)
    ids: list[int] = field(default_factory=list)
    states: Labels | None = None
    actions: Labels | None = None
    time_unit: str | None = None
    fault: InputError | None = None
    refusal: NoSteps | None = None

    def add(self, other: "Contents") -> None:
        """Take in the contents of the next piece."""
        self.findings.add(other.findings)
        self.sizes.add(other.sizes)
        self.sizes_by_steps.add(other.sizes_by_steps)
        self.ids.append(other.findings.counts["ids"])
        self.states = union(self.states, other.states)
        self.actions = union(self.actions, other.actions)
        self.time_unit = self.time_unit or other.time_unit
        self.fault = self.fault or other.fault
        self.refusal = self.refusal or other.refusal


@dataclass(frozen=True)
class Part:
    """A piece and how to read it. Its episodes are kept at `path`, if there is one, for later passes.

    Attributes:
        first_cluster: how many clusters the pieces before it have. None if the log has no clusters.
        are_lone_transitions: what the whole log's rows were found to be.
        is_by_steps: whether it gives its episodes as `Episodes.by_steps` does.
    """

    piece: Piece
    reading: Reading
    path: Path | None
    first_cluster: int | None = None
    are_lone_transitions: bool = False
    is_by_steps: bool = False

    def contents(self) -> Contents:
        """Read the piece, and keep its episodes."""
        found, none = Findings(), Sizes.of(None)
        try:
            own, first_rows = self._read(found)
        except NoSteps as nothing:
            return Contents(found, none, none, refusal=nothing.with_traceback(None))
        except InputError as fault:
            return Contents(found, none, none, fault=InputError(str(fault)))  # A traceback would hold on to the rows.
        keep([(own, first_rows)], self.path)
        sizes = Sizes.of(own), Sizes.of(own.by_steps())
        return Contents(found, *sizes, states=own.states, actions=own.actions, time_unit=own.time_unit)

    def episodes(self) -> tuple[Episodes, Codes]:
        """The episodes under the piece's own labels, and the row of the piece at which each begins."""
        is_kept = self.path and (kept := Kept(self.path, 0)).exists()
        own, first_rows = kept.load() if is_kept else self._read(Findings())
        if self.is_by_steps and not own.counts_waits and own.waiting is not None:
            first_rows = first_rows[own.lengths > own.waiting]
        return self.in_whole_log(own), first_rows

    def in_whole_log(self, own: Episodes) -> Episodes:
        """Episodes that begin with this piece's, with what only the whole log can settle."""
        clusters = None
        if self.first_cluster is not None:
            clusters = np.arange(len(own), dtype=np.uint32) if own.clusters is None else own.clusters
            clusters = clusters + np.uint32(self.first_cluster)
        are_markov = self.are_lone_transitions or self.reading.settings.saved.get("are_markov", False)
        own = replace(own, clusters=clusters, are_markov=are_markov)
        return own.by_steps() if self.is_by_steps else own

    def _read(self, found: Findings) -> tuple[Episodes, Codes]:
        own = self.reading.episodes(self.piece(), found)
        return own.bare(), selected(own.rows, own.offsets[:-1]).astype(np.uint32)


class Survey:
    """A large log, checked and divided into parts.

    Attributes:
        tables: the log's files, with a copy in place of each CSV file.
        parts: one for each piece, even a piece without episodes.
        regrouping: which rows make each piece, if episodes are interleaved.
        sizes: how much the parts hold.
    """

    def __init__(self, tables: Sequence[Table], reading: Reading, executor: Executor | None) -> None:
        roles = reading.settings.roles
        common_schema(tables, roles.used)  # Refuses files whose types disagree, which no one piece could see.
        tables, reading = with_notation(as_parquet(tables, executor), reading)
        self.tables, self.roles, self._reading = tables, roles, reading
        self.rows = sum(table.expected_rows for table in tables)
        self._scratch = scratch = Scratch()

        self.regrouping: Regrouping | None = None
        found = pieces.ranges(tables, replace(reading, whole_log=Findings()), executor)
        if found is None:
            self.regrouping = Regrouping(tables, roles.of("episode"), executor, scratch.folder)
            found = self.regrouping.pieces(tables, roles.used, executor, scratch.folder)
        known, paths = _known_at_first(tables, reading, executor), scratch.paths(len(found), self.rows)
        parts, self.contents = _read_until_agreed(found, paths, reading, known, executor)
        if self.regrouping and _needs_other_columns(tables, roles.used, self.contents.findings):
            digested = [with_digest(table, roles.used) for table in tables]
            found = self.regrouping.pieces(digested, [*roles.used, DIGEST], executor, scratch.folder)
            parts, self.contents = _read_until_agreed(found, paths, reading, self.contents.findings, executor)
        self.coding = _checked(self.contents, reading, tables[0].name)
        self.parts, self.sizes = _informed(parts, self.contents), self.contents.sizes
        self._stream: PiecewiseStream | None = None

    def by_steps(self) -> "Survey":
        """The same, with every episode as `Episodes.by_steps` gives it."""
        if self.contents.sizes_by_steps.steps == self.sizes.steps:
            return self
        other = copy(self)
        other.parts = [replace(part, is_by_steps=True) for part in self.parts]
        other.sizes, other._stream = self.contents.sizes_by_steps, None
        return other

    def stream(self, executor: Executor | None = None) -> PiecewiseStream:
        """The episodes of all the parts. The first call may need a pass to find where states lead."""
        if self._stream is None:
            stream = self._without_onward()
            self._stream = stream.with_onward(executor) if self.sizes.hides_finals else stream
        return self._stream

    def _without_onward(self) -> PiecewiseStream:
        findings, sizes, coding = self.contents.findings, self.sizes, self.coding
        filled = [part for part, count in zip(self.parts, sizes.counts, strict=True) if count]
        return PiecewiseStream(
            loads=[partial(coding.episodes, part) for part in filled],
            counts=[count for count in sizes.counts if count],
            owner=self._scratch,
            states=coding.states,
            actions=coding.actions,
            steps=sizes.steps,
            notes=self._reading.notes(self.tables, findings, coding.states, coding.actions, self.contents.sizes.steps),
            in_order=not findings.newest_first(),
            episode_columns=tuple(self.roles.of("episode")),
            time_unit=self.contents.time_unit,
            sharing=sizes.sharing if filled[0].first_cluster is not None else replace(sizes.sharing, clusters=0),
        )


def _needs_other_columns(tables: Sequence[Table], used: Sequence[str], found: Findings) -> bool:
    """Rows that are empty or are duplicates in the columns in use may not be so in the others."""
    has_others = any(len(table.header) > len(set(used)) for table in tables)
    return has_others and bool(found.counts["empty_rows"] or found.counts["duplicates"])


def _informed(parts: Sequence[Part], contents: Contents) -> list[Part]:
    """The parts, told what only the whole log shows. No id has episodes in two of them."""
    ids = sum(contents.ids)
    has_clusters = ids < sum(contents.sizes.counts) and not are_workers(ids, contents.findings.tallies)
    are_lone = contents.findings.are_lone_transitions()
    return [
        replace(part, first_cluster=before if has_clusters else None, are_lone_transitions=are_lone)
        for part, before in zip(parts, accumulate(contents.ids, initial=0), strict=False)
    ]


def _read_until_agreed(
    found: Sequence[Piece], paths: Sequence[Path | None], reading: Reading, known: Findings, executor: Executor | None
) -> tuple[list[Part], Contents]:
    """Read every piece, and again if together they lead to other conclusions than they went by."""
    while True:
        informed = replace(reading, whole_log=known)
        parts = [Part(piece, informed, path) for piece, path in zip(found, paths, strict=True)]
        whole = Contents()
        for own in each_of([part.contents for part in parts], executor, "Reading the log"):
            whole.add(own)
        if reading.conclusions(whole.findings) == reading.conclusions(known):
            return parts, whole
        known = whole.findings


def _checked(contents: Contents, reading: Reading, name: str) -> Coding:
    """The log's labels, unless something is wrong with it."""
    if contents.fault:
        raise contents.fault
    if reading.settings.terminal is not None and contents.findings.states:
        terminal.check_spelling(reading.settings.terminal, contents.findings.states)
    if contents.states is None:
        raise contents.refusal or AssertionError
    if not contents.sizes_by_steps.steps:
        raise only_stops(name)
    ask_if_on_study_time(contents.findings, name)
    return Coding(contents.states, contents.actions)


def _known_at_first(tables: Sequence[Table], reading: Reading, executor: Executor | None) -> Findings:
    known = Findings()
    if _may_have_clock(tables, reading):
        latest = _latest_time(tables, reading, executor)
        known.latest = None if reading.settings.has_as_of else latest
    return known


def _may_have_clock(tables: Sequence[Table], reading: Reading) -> bool:
    """Whether a pass for the latest time is likely to spare a second reading of the whole log."""
    settings = reading.settings
    if (column := settings.clock_column) is None:
        return False
    are_numbers = common_schema(tables, [column])[column].is_numeric()
    return bool(settings.time_unit) or (not settings.has_as_of and not are_numbers)


def _latest_time(tables: Sequence[Table], reading: Reading, executor: Executor | None) -> Fraction | None:
    jobs = [partial(reading.latest_time, block) for block in pieces.blocks(tables)]
    times = list(filter(None, each_of(jobs, executor, "Reading the times")))
    if len({unit for _, unit in times}) > 1:
        column = reading.settings.roles["order"]
        raise InputError(f'Only some numbers in "{column}" look like Unix times. Save them as dates.')
    return max((time for time, _ in times), default=None)


def _codes(some: Labels, among: Labels) -> Codes:
    return distinct(pl.concat([among.frame, some.frame], how="vertical_relaxed"))[0][len(among) :].astype(np.uint32)
