"""How much more one policy, or one group, earns than another."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from vhat.output import printing
from vhat.results import sentences
from vhat.results.estimate import Estimate
from vhat.results.intervals import Interval
from vhat.results.result import Result

if TYPE_CHECKING:
    import polars as pl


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
        words, gap = self.policy.wording, Interval(self.value, self.low, self.high)
        method = list(map(str, filter(None, [self.policy.verdict, self.policy.support])))
        notes, figures = sentences.notes(self.policy), ("value", "low", "high")
        if words.is_plain:  # More is not always better in a log, as with the time that a case takes.
            finding = "higher" if self.low > 0 else "lower" if self.high < 0 else "not clearly different"
            lead = (
                f"For a new {words.noun}, the {words.what} is {finding} under the policy than under the baseline: "
                f"the difference is {words.gap(gap)}."
            )
            shares = figures if words.kind == "chance" else ()
            return printing.Page([lead], self.table(), notes, figures=figures, percentages=shares, method=method)
        finding = "is better than" if self.low > 0 else "is worse than" if self.high < 0 else "cannot be told from"
        what = "difference in the reward per step" if words.question.average else "difference"
        lead = f"The policy {finding} the baseline: the {what} is {gap.describe(words.question.level)}."
        return printing.Page([lead, *method], self.table(), notes, figures=figures)

    def _page_on_groups(self, a: Any, b: Any) -> printing.Page:
        finding = "is higher than" if self.low > 0 else "is lower than" if self.high < 0 else "cannot be told from"
        words = self.policy.wording
        gap = words.gap(Interval(self.value, self.low, self.high))
        lead = [f"{a!r} {finding} {b!r}: the difference is {gap}."]
        if any(each.followed and each.followed.falls_short for each in (self.policy, self.baseline)):
            lead.append(
                f"Too many {words.nouns} are still open for a close comparison. Give a horizon that both reach."
            )
        notes = [note for note in self.policy.notes if note in self.baseline.notes and note != self.policy.verdict]
        return printing.Page(lead, self.table(), list(map(words.reworded, notes)), figures=("value", "low", "high"))
