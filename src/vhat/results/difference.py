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

    def table(self) -> pl.DataFrame:
        import polars as pl

        own = Interval(self.value, self.low, self.high)
        rows = {"policy": self.policy.start, "baseline": self.baseline.start, "difference": own}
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
        lead = [f"The policy {finding} the baseline: the difference is {gap}.", *self.policy.summary()[2:]]
        notes = [note for note in self.policy.notes if note != self.policy.verdict]
        return printing.Page(lead, self.table(), notes, figures=("value", "low", "high"))
