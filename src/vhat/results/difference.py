"""How much more one policy earns than another."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from vhat.output import printing
from vhat.results.estimate import Estimate
from vhat.results.intervals import Interval
from vhat.results.result import Result

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, repr=False)
class Difference(Result):
    """How much more `policy` earns from the start than `baseline`, with a paired interval."""

    value: float
    low: float
    high: float
    policy: Estimate
    baseline: Estimate
    by_scores: bool = False

    @property
    def compared(self) -> dict[str, Interval]:
        """What each policy earns: from the start or, `by_scores`, under an environment's time limit."""
        named = {"policy": self.policy, "baseline": self.baseline}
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
            "policy": self.policy.facts(),
            "baseline": self.baseline.facts(),
        }

    def page(self) -> printing.Page:
        finding = "is better than" if self.low > 0 else "is worse than" if self.high < 0 else "cannot be told from"
        gap = Interval(self.value, self.low, self.high).describe(self.policy.question.level)
        lead = [
            f"The policy {finding} the baseline: the difference is {gap}.",
            *map(str, filter(None, [self.policy.verdict, self.policy.support])),
        ]
        notes = [note for note in self.policy.notes if note != self.policy.verdict]
        return printing.Page(lead, self.table(), notes, figures=("value", "low", "high"))
