"""One estimate for each value of a log's column."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import asdict, replace
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from vhat.data.episodes import Episodes
from vhat.data.groups import each_group, groups_of
from vhat.data.labels import Labels
from vhat.data.large_log import LargeLog, in_memory
from vhat.errors import UnknownLabel, listing
from vhat.output import printing
from vhat.results import sentences
from vhat.results.difference import Difference
from vhat.results.estimate import Estimate
from vhat.results.findings import Findings, Gap
from vhat.results.intervals import Interval
from vhat.results.result import Result
from vhat.results.wording import Wording, quantile_name

if TYPE_CHECKING:
    import polars as pl

MOST_LISTED = 12


class Estimates(Result, Mapping[Any, Estimate]):
    """What `evaluate` gives with `by`: a mapping from each group to its `Estimate`. Blanks are the group None.

    Each group's estimate has only the states that its episodes visit or stop in.

    Attributes:
        within_reach: where the data do not reach as far as the question, the same groups over a stretch that they
            have measured. The summary then compares those.
    """

    within_reach: Estimates | None = None

    def __init__(
        self,
        groups: Labels,
        estimates: Sequence[Estimate],
        notes: Sequence[str],
        gaps: Callable[[int, int], Gap] | None = None,
    ) -> None:
        self.groups, self._estimates, self.notes, self._gaps = groups, estimates, tuple(notes), gaps

    def __getitem__(self, group: Any) -> Estimate:
        return self._estimates[self._code(group)]

    def _code(self, group: Any) -> int:
        if (code := self.groups.find(group)) is None:
            raise UnknownLabel(f"There is no group {group!r}. The groups are {listing(self.groups, 12)}.")
        return code

    def __iter__(self) -> Iterator[Any]:
        return iter(self.groups)

    def __len__(self) -> int:
        return len(self.groups)

    def noting(self, *notes: str) -> Estimates:
        noted = copy(self)
        noted.notes = (*self.notes, *notes)
        return noted

    def difference(self, a: Any, b: Any) -> Difference:
        """Group a's start minus group b's. The interval allows for clusters and days that both have episodes in."""
        first, second = self._code(a), self._code(b)
        gap, names = self._gap(first, second).interval, (self.groups[first], self.groups[second])
        return Difference(gap.value, gap.low, gap.high, self[a], self[b], groups=names)

    def findings(self, families: int = 1) -> Findings:
        """Which groups differ, allowing for their number, and for this many `families` of such comparisons."""
        compared = self.within_reach or self
        return Findings.of(list(self.groups), compared._estimates, compared._gap, families)

    def _gap(self, first: int, second: int) -> Gap:
        """Whatever two estimates share, their own intervals bound their difference."""
        if self._gaps:
            return self._gaps(first, second)
        a, b = self._estimates[first].start, self._estimates[second].start
        return Gap(Interval(a.value - b.value, a.low - b.high, a.high - b.low), np.inf)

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
        groups = [{"group": group, **each.facts()} for group, each in zip(self.groups, self._estimates, strict=True)]
        return {"notes": self.notes, "groups": groups, **self._on_differences()}

    def _on_differences(self) -> dict[str, Any]:
        stretch = self.within_reach._estimates[0].question.words if self.within_reach else None
        return {"differences": [asdict(pair) for pair in self.findings().pairs], "compared_over": stretch}

    def summary(self) -> list[str]:
        """Each group's start, and which groups differ, in sentences. Of two groups, their difference comes first."""
        what = "reward per step in the long run" if self._worded.question.average else self._worded.what
        heading = f"For a new {self._worded.noun}, the {what}, by {', '.join(self.groups.names)}:"
        differences = self.on_differences()
        if len(self) == 2 and differences and not self.within_reach:
            return [f"{what[0].upper()}{what[1:]}: {differences[0]}", heading, *self.listed()]
        return [heading, *self.listed(), *differences]

    @property
    def _worded(self) -> Wording:
        """That of the largest group, which shows best what the rewards are."""
        return max(self._estimates, key=lambda each: each.episode_count).wording

    def listed(self) -> list[str]:
        """A line for each group or, if they are many, for the highest and the lowest."""

        def line(code: int) -> str:
            each = self._estimates[code]
            quantiles = [
                f"{quantile_name(share)} {'unknown' if np.isnan(q.value) else each.wording.number(q.value, q)}"
                for share, q in each.quantiles.items()
            ]
            return "; ".join([f"  {self.groups[code]!r}: {each.wording.interval(each.start)}", *quantiles])

        if len(self) <= MOST_LISTED:
            return [line(code) for code in range(len(self))]
        values = np.array([each.start.value for each in self._estimates])
        order = np.argsort(-values, kind="stable")[: max(np.isfinite(values).sum(), 1)].tolist()
        highest, lowest = order[: MOST_LISTED // 3], order[MOST_LISTED // 3 :][-MOST_LISTED // 3 :]
        others = f"  … {len(self) - len(highest) - len(lowest):,} more are in the table …"
        return [*map(line, highest), others, *map(line, lowest)]

    def on_differences(self, families: int = 1) -> list[str]:
        """Which groups differ, in sentences."""
        lines = self.findings(families).sentences(self._worded.gap)
        if not (lines and self.within_reach):
            return lines
        words = self.within_reach._worded
        reason = f"Too many {words.nouns} are still open to compare those. Over the first {words.span}, as measured:"
        return [reason, *self.within_reach.listed(), *lines]

    def page(self) -> printing.Page:
        shown = list(islice(zip(self.groups, self._estimates, strict=True), MOST_LISTED))
        first, words = shown[0][1], shown[0][1].wording
        shared = [note for note in first.notes if len(self) > 1 and all(note in e.notes for e in self._estimates)]
        notes = list(dict.fromkeys([*self.notes, *shared]))
        notes += [f"{group!r}: {note}" for group, each in shown for note in each.notes if note not in notes]
        verdicts = {text for group, each in shown for text in (each.verdict, f"{group!r}: {each.verdict}")}
        are_chances = all(each.wording.kind == "chance" for _, each in shown)
        method = [note for note in notes if note in verdicts]
        if words.is_plain and not (first.support or first.function):
            method = sentences.on_groups(self)
        return printing.Page(
            self.summary(),
            self._stacked([sentences.shown_table(each) for each in self._estimates], self.groups),
            [words.reworded(note) for note in notes if note not in verdicts],
            figures=("value", "low", "high", *map(quantile_name, first.quantiles)),
            percentages=("value", "low", "high") if are_chances else (),
            method=method,
        )

    def _stacked(self, tables: list[pl.DataFrame], groups: Labels) -> pl.DataFrame:
        import polars as pl

        labels = groups.frame[np.arange(len(tables)).repeat([table.height for table in tables])]
        return printing.side_by_side(labels.get_columns(), pl.concat(tables, rechunk=True).get_columns())


def _blank(estimate: Estimate, states: Labels) -> Estimate:
    """The same question about other states, on which there are no data."""
    unknown = np.full((len(states), *estimate.values.shape[1:]), np.nan)
    visits = np.zeros(unknown.shape, np.int64)
    return replace(
        estimate, state_labels=states, values=unknown, low=unknown, high=unknown, visits=visits, state_quantiles={}
    )
