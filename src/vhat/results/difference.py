"""How much more one policy, or one group, earns than another."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

from vhat.output import printing
from vhat.results.estimate import Estimate
from vhat.results.intervals import Interval
from vhat.results.result import Result
from vhat.results.wording import Wording

if TYPE_CHECKING:
    import polars as pl


def gap_in_words(wording: Wording, gap: Interval) -> str:
    """Such as "61 days (95% interval 23 to 99)". Chances differ by percentage points."""
    if wording.kind != "chance":
        return wording.interval(gap)
    points = Interval(100 * gap.value, 100 * gap.low, 100 * gap.high)
    return replace(wording, kind="time", unit="percentage points").interval(points)


@dataclass(frozen=True, eq=False, repr=False)
class Difference(Result):
    """How much more `policy` earns from the start than `baseline`, with a paired interval.

    Between two `groups` of a log, `policy` is the estimate of the first, and `baseline` that of the second.
    """

    value: float
    low: float
    high: float
    policy: Estimate
    baseline: Estimate
    by_scores: bool = False
    groups: tuple[Any, Any] | None = None

    @property
    def compared(self) -> dict[str, Interval]:
        """What each policy earns: from the start or, `by_scores`, under an environment's time limit."""
        names = map(repr, self.groups) if self.groups else ("policy", "baseline")
        named = dict(zip(names, (self.policy, self.baseline), strict=True))
        found = {
            name: each.measured if self.by_scores and each.measured else each.start for name, each in named.items()
        }
        return {name: Interval(each.value, each.low, each.high) for name, each in found.items()}

    def table(self) -> pl.DataFrame:
        import polars as pl

        own = Interval(self.value, self.low, self.high)
        rows = {**self.compared, "difference": own}
        return pl.DataFrame([{"start": name, **asdict(interval)} for name, interval in rows.items()])

    def facts(self) -> dict[str, Any]:
        return {
            "difference": asdict(Interval(self.value, self.low, self.high)),
            **({"groups": self.groups} if self.groups else {}),
            "policy": self.policy.facts(),
            "baseline": self.baseline.facts(),
        }

    def page(self) -> printing.Page:
        if self.groups:
            return self._page_on_groups(*self.groups)
        finding = "is better than" if self.low > 0 else "is worse than" if self.high < 0 else "cannot be told from"
        gap = Interval(self.value, self.low, self.high).describe(self.policy.question.level)
        lead = [
            f"The policy {finding} the baseline: the difference is {gap}.",
            *map(str, filter(None, [self.policy.verdict, self.policy.support])),
        ]
        notes = [note for note in self.policy.notes if note != self.policy.verdict]
        return printing.Page(lead, self.table(), notes, figures=("value", "low", "high"))

    def _page_on_groups(self, a: Any, b: Any) -> printing.Page:
        finding = "is higher than" if self.low > 0 else "is lower than" if self.high < 0 else "cannot be told from"
        gap = gap_in_words(self.policy.wording, Interval(self.value, self.low, self.high))
        lead = [f"{a!r} {finding} {b!r}: the difference is {gap}."]
        if any(each.followed and each.followed.falls_short for each in (self.policy, self.baseline)):
            lead.append("Too many episodes are still open for a close comparison. Give a horizon that both reach.")
        notes = [note for note in self.policy.notes if note in self.baseline.notes and note != self.policy.verdict]
        return printing.Page(lead, self.table(), notes, figures=("value", "low", "high"))
