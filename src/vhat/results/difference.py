"""Is the new policy better? Two estimates from the same episodes share much of their error."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from vhat.off_policy.answer import Answer
from vhat.output import printing
from vhat.results.estimate import Estimate, Interval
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

    @classmethod
    def between(cls, policy: tuple[Estimate, Answer], baseline: tuple[Estimate, Answer]) -> Difference:
        """Chance is paired by groups of episodes. What each interval allows beyond chance is not."""
        from scipy.special import stdtrit

        (new, own), (old, others) = policy, baseline
        groups = len(own.by_group)
        chance = [math.inf] * 3
        if groups == len(others.by_group) > 1:
            scale = stdtrit(groups - 1, (1 + new.question.level) / 2) * math.sqrt(groups / (groups - 1))
            chance = [
                scale * np.linalg.norm(x) for x in (own.by_group - others.by_group, own.by_group, others.by_group)
            ]

        def beyond(start: Interval, end: float, by_chance: float) -> float:
            return max(abs(end - start.value) - by_chance, 0) if math.isfinite(end + start.value) else math.inf

        value = new.start.value - old.start.value
        below = chance[0] + beyond(new.start, new.start.low, chance[1]) + beyond(old.start, old.start.high, chance[2])
        above = chance[0] + beyond(new.start, new.start.high, chance[1]) + beyond(old.start, old.start.low, chance[2])
        # Whatever the pairing, the two intervals bound the difference.
        low = np.fmax(value - below, new.start.low - old.start.high)
        high = np.fmin(value + above, new.start.high - old.start.low)
        return cls(value, float(low), float(high), new, old)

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
