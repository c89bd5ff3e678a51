"""One estimate for each value of a log's column."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from vhat.data.episodes import Episodes, selected
from vhat.data.labels import Labels
from vhat.data.large_log import in_memory
from vhat.errors import InputError, listing
from vhat.output import printing
from vhat.results.estimate import Estimate, UnknownLabel
from vhat.results.result import Result

if TYPE_CHECKING:
    import polars as pl

MOST_GROUPS = 10_000


def split(episodes: Episodes, by: str | Sequence[str]) -> tuple[Labels, Iterator[Episodes]]:
    """The values that some columns have on the episodes' first rows, and the episodes with each."""
    columns = [by] if isinstance(by, str) else list(by) if isinstance(by, Sequence) else []
    if not columns or not all(isinstance(name, str) for name in columns):
        raise InputError(f"by must name one or more columns, not {by!r}.")
    if not isinstance(episodes, Episodes) or episodes.origin is None or episodes.rows is None:
        raise InputError("by names a column of a log, and this source has none. Evaluate a log, or leave it out.")
    codes, groups = episodes.origin.labels(columns, selected(episodes.rows, episodes.offsets[:-1]))
    if len(groups) > MOST_GROUPS or len(groups) * len(episodes.states) > MOST_GROUPS**2:
        raise InputError(
            f"by={by!r} makes {len(groups):,} groups of {len(episodes.states):,} states, above the limit of "
            f"{MOST_GROUPS:,} groups and {MOST_GROUPS**2:,} values. Choose a column with fewer values."
        )
    members = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    return groups, (episodes.taken(some).settled() for some in members)


class Estimates(Result, Mapping[Any, Estimate]):
    """What `evaluate` gives with `by`: a mapping from each group to its `Estimate`. Blanks are the group None."""

    def __init__(self, groups: Labels, estimates: Sequence[Estimate], notes: Sequence[str]) -> None:
        self.groups, self._estimates, self.notes = groups, estimates, tuple(notes)

    def __getitem__(self, group: Any) -> Estimate:
        if (code := self.groups.find(group)) is None:
            raise UnknownLabel(f"There is no group {group!r}. The groups are {listing(self.groups, 12)}.")
        return self._estimates[code]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.groups)

    def __len__(self) -> int:
        return len(self.groups)

    def table(self) -> pl.DataFrame:
        """The groups' tables, one under another, with a column for the group."""
        return self._stacked([estimate.table() for estimate in self._estimates], self.groups)

    def steps(self, episodes: Episodes) -> pl.DataFrame:
        """`Estimate.steps`, with each episode judged by its own group's estimate."""
        groups, parts = split(in_memory(episodes), self.groups.names)
        return self._stacked([self[group].steps(part) for group, part in zip(groups, parts, strict=True)], groups)

    def facts(self) -> dict[str, Any]:
        return {"notes": self.notes, "groups": [{"group": group, **self[group].facts()} for group in self]}

    def page(self) -> printing.Page:
        shown = list(self.items())[: printing.MOST_ROWS]
        lead = [f"Expected return from the start, by {', '.join(self.groups.names)}:"]
        lead += [f"  {group!r}: {each.start.describe(each.question.level)}" for group, each in shown]
        notes = [
            *self.notes,
            *(f"{group!r}: {note}" for group, each in shown for note in each.notes if note not in self.notes),
        ]
        return replace(shown[0][1].page(), lead=lead, table=self.table(), notes=notes)

    def _stacked(self, tables: list[pl.DataFrame], groups: Labels) -> pl.DataFrame:
        import polars as pl

        labels = groups.frame[np.arange(len(tables)).repeat([table.height for table in tables])]
        return printing.side_by_side(labels.get_columns(), pl.concat(tables).get_columns())
