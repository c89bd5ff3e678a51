"""One estimate for each value of a log's column."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.groups import each_group, groups_of
from vhat.data.labels import Labels
from vhat.data.large_log import LargeLog, in_memory
from vhat.errors import listing
from vhat.output import printing
from vhat.results.estimate import Estimate, UnknownLabel
from vhat.results.result import Result

if TYPE_CHECKING:
    import polars as pl


class Estimates(Result, Mapping[Any, Estimate]):
    """What `evaluate` gives with `by`: a mapping from each group to its `Estimate`. Blanks are the group None.

    Each group's estimate has only the states that its episodes visit or stop in.
    """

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

    def noting(self, *notes: str) -> Estimates:
        return Estimates(self.groups, self._estimates, (*self.notes, *notes))

    def table(self) -> pl.DataFrame:
        """The groups' tables, one under another, with a column for the group. A group lists only its own states."""
        return self._stacked([estimate.table() for estimate in self._estimates], self.groups)

    def steps(self, episodes: Episodes | LargeLog) -> pl.DataFrame:
        """`Estimate.steps`, with each episode judged by its own group's estimate. A large log is loaded whole.

        A state that the group's estimate does not have gets NaN.
        """
        episodes = in_memory(episodes)
        groups, codes = groups_of(episodes, list(self.groups.names))
        estimates, parts = [self[group] for group in groups], list(each_group(episodes, codes))
        are_known = [any(state in each for state in part.states) for each, part in zip(estimates, parts, strict=True)]
        is_another_log = not any(are_known)  # Then `Estimate.steps` refuses it.
        tables = [
            (estimate if is_known or is_another_log else _blank(estimate, part.states)).steps(part)
            for estimate, part, is_known in zip(estimates, parts, are_known, strict=True)
        ]
        return self._stacked(tables, groups)

    def facts(self) -> dict[str, Any]:
        return {"notes": self.notes, "groups": [{"group": group, **self[group].facts()} for group in self]}

    def page(self) -> printing.Page:
        shown = list(islice(self.items(), printing.MOST_ROWS))
        lead = [f"Expected return from the start, by {', '.join(self.groups.names)}:"]
        lead += [f"  {group!r}: {each.start.describe(each.question.level)}" for group, each in shown]
        notes = [
            *self.notes,
            *(f"{group!r}: {note}" for group, each in shown for note in each.notes if note not in self.notes),
        ]
        return printing.Page(lead, self.table(), notes, figures=("value", "low", "high"))

    def _stacked(self, tables: list[pl.DataFrame], groups: Labels) -> pl.DataFrame:
        import polars as pl

        labels = groups.frame[np.arange(len(tables)).repeat([table.height for table in tables])]
        return printing.side_by_side(labels.get_columns(), pl.concat(tables, rechunk=True).get_columns())


def _blank(estimate: Estimate, states: Labels) -> Estimate:
    """The same question about other states, on which there are no data."""
    unknown = np.full((len(states), *estimate.values.shape[1:]), np.nan)
    visits = np.zeros(unknown.shape, np.int64)
    return replace(estimate, state_labels=states, values=unknown, low=unknown, high=unknown, visits=visits)
