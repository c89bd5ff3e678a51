"""The chance of each way to end."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from itertools import islice
from typing import TYPE_CHECKING, Any

from vhat.data.endings import UNNAMED
from vhat.data.episodes import Episodes
from vhat.data.labels import Labels
from vhat.data.large_log import LargeLog
from vhat.errors import InputError
from vhat.output import printing
from vhat.results.difference import Difference
from vhat.results.estimate import Estimate
from vhat.results.estimates import MOST_LISTED, Estimates

if TYPE_CHECKING:
    import polars as pl

_ONE_END = "No end shows a state, so all count as one. In a log, terminal names the states that tell them apart."


class Endings(Estimates):
    """What `evaluate` gives with `of="endings"`: a mapping from each terminal state to the chance of ending there.

    With `by`, a key is a group and then an ending, and `by_ending` has the groups' `Estimates` for each ending.
    """

    def __init__(
        self, labels: Labels, estimates: Sequence[Estimate], notes: Sequence[str], by_ending: Sequence[Estimates] = ()
    ) -> None:
        super().__init__(labels, estimates, notes)
        self.by_ending = {next(iter(each.values())).ending: each for each in by_ending}
        if all(each.ending is UNNAMED for each in estimates):
            self.notes = (*self.notes, _ONE_END)

    def difference(self, a: Any, b: Any) -> Difference:
        """One chance less another. Two endings compete for the same episodes, so their margins add up in full."""
        found = super().difference(a, b)
        if not self.by_ending or self[a].ending != self[b].ending:
            return found
        groups = self.by_ending[self[a].ending]
        first, second = (groups.groups[self._code(key) % len(groups)] for key in (a, b))
        return groups.difference(first, second)

    def steps(self, episodes: Episodes | LargeLog) -> pl.DataFrame:
        raise InputError("A table of steps is about one reward, and each ending has its own. Leave out of, or steps.")

    def _on_differences(self) -> dict[str, Any]:
        found = [(ending, groups.findings(len(self.by_ending))) for ending, groups in self.by_ending.items()]
        return {"differences": [{"ending": ending, **asdict(pair)} for ending, each in found for pair in each.pairs]}

    def summary(self) -> list[str]:
        within = f" within {span}" if (span := self._worded.span) else ""
        if self.by_ending:
            lines = []
            for ending, groups in islice(self.by_ending.items(), MOST_LISTED):
                lines.append(f"The chance of ending in {ending!r}{within}, by {', '.join(groups.groups.names)}:")
                lines += [*groups.listed(), *groups.on_differences(len(self.by_ending))]
            return lines
        lines = [f"The chance of each ending{within}, for a new {self._worded.noun}:", *self.listed()]
        seen = [(ending, each, each.followed) for ending, each in self.items() if each.followed]
        if any(measured.falls_short for _, _, measured in seen):
            reach = f"{printing.number(seen[0][2].horizon or 0, 1)} {seen[0][2].unit}"
            lines.append(
                f"Many {self._worded.nouns} were still open after the longest follow-up, {reach}. Measured up to then:"
            )
            lines += [
                f"  {ending!r}: {each.wording.interval(measured)}" for ending, each, measured in seen[:MOST_LISTED]
            ]
        return lines
