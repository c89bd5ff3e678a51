"""What `optimize` finds."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from vhat.control.optimal import optimal
from vhat.data.chain import Chain
from vhat.data.model import Model
from vhat.data.policy import FunctionPolicy, TablePolicy
from vhat.errors import InputError, plural
from vhat.methods.dp import DP
from vhat.output import export, printing
from vhat.output.files import PathLike
from vhat.results.estimate import Estimate
from vhat.results.result import Result
from vhat.runtime.kernels import Floats

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Result):
    """A policy, with the action values that it is greedy for.

    Attributes:
        policy: `evaluate` takes it, it can be called on an observation, and `policy.write(path)` saves it.
        returns: the discounted return of each training episode, as far as it went.
    """

    policy: Any
    estimate: Estimate
    returns: Floats
    model: Model | None = None

    @cached_property
    def gap(self) -> float | None:
        """How much less the policy earns from the start than the best one, where a model can tell."""
        if self.model is None:
            return None
        if not self.estimate.episode_count:
            return 0.0
        question = self.estimate.question
        try:
            best = optimal(DP(), self.model, question)[1].start.value
        except InputError:
            return None
        try:
            return max(best - DP().solve(Chain(self.model, self.policy), replace(question, of="states")).start.value, 0)
        except InputError:  # It never ends.
            return math.inf

    @property
    def notes(self) -> tuple[str, ...]:
        return self.estimate.notes

    def noting(self, *notes: str) -> Self:
        return replace(self, estimate=self.estimate.noting(*notes))

    def table(self) -> pl.DataFrame:
        """The policy's table, which loads back as a policy. Without a horizon it has each action's `value`."""
        import polars as pl

        if isinstance(self.policy, FunctionPolicy):
            return self.estimate.table().drop("low", "high", "visits")
        if not isinstance(self.policy, TablePolicy):
            return self.policy.table()
        values = pl.Series("value", self.estimate.values[np.nonzero(self.policy.probabilities)])
        return printing.side_by_side(self.policy.table().drop("probability").get_columns(), [values])

    def write(self, path: PathLike) -> None:
        """Save `table` as ``.csv``, ``.parquet`` or ``.json``. The verbs take that path as a policy."""
        export.write(self.table(), self.facts(), path, loads_back=True)

    def facts(self) -> dict[str, Any]:
        return self.estimate.facts() | {"gap": self.gap}

    def page(self) -> printing.Page:
        estimate, table = self.estimate, self.table()
        value = printing.number(estimate.start.value, printing.decimals([estimate.start.value]))
        lead = [f"The best policy by {estimate.method} ({estimate.meaning}) earns {value} from the start."]
        if estimate.episode_count:
            basis = f"{plural(estimate.episode_count, 'episode')} ({plural(estimate.step_count, 'step')})"
            lead = [f"From {basis}, {estimate.method} learned a policy that expects {value} ({estimate.meaning})."]
            if self.gap is not None:
                finding = "it is optimal" if self.gap < 1e-9 else f"it earns {self.gap:.4g} less than the best policy"
                lead.append(f"By the model, {'it may never reach an end' if self.gap == math.inf else finding}.")
        return printing.Page(lead, table, self.notes, figures=["value"] * ("value" in table.columns))
