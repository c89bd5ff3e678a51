"""What `optimize` finds."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from vhat.control.optimal import optimal
from vhat.data.chain import Chain
from vhat.data.model import Model
from vhat.data.policy import FunctionPolicy, TablePolicy, with_origin
from vhat.data.question import Question
from vhat.errors import InputError, plural
from vhat.methods.dp import DP
from vhat.output import export, printing
from vhat.output.files import PathLike
from vhat.results import sentences
from vhat.results.estimate import Estimate
from vhat.results.intervals import Interval
from vhat.results.result import Result
from vhat.runtime.kernels import Floats

if TYPE_CHECKING:
    import polars as pl

_FOR_LESS_TIME = 'read the log with rate="-1" and a time_unit, in place of elapsed.'


class Worth(NamedTuple):
    """What a policy earns from the start, and in a few words how that is known."""

    value: Interval
    basis: str = "by the model"
    notes: tuple[str, ...] = ()

    @classmethod
    def unknown(cls, reason: str) -> Worth:
        return cls(Interval(math.nan, -math.inf, math.inf), "", (reason,))


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Result):
    """A policy, what it earns, and the action values that it was chosen by.

    Attributes:
        policy: `evaluate` takes it, it can be called on an observation, and `policy.write(path)` saves it.
        returns: the discounted return of each training episode, as far as it went.
        judge: works out `value` on first use, where no model tells it.
        is_optimal: whether planning has proven the policy to be the best.
    """

    policy: Any
    estimate: Estimate
    returns: Floats
    model: Model | None = None
    judge: Callable[[], Worth] | None = None
    is_optimal: bool = False

    @property
    def value(self) -> Interval:
        """What the policy really earns from the start: exact from a model, else from episodes it was not learned from.

        It is worked out on first use. A live environment is then played again.
        """
        return self._worth.value

    @cached_property
    def _worth(self) -> Worth:
        if self.judge is not None:
            return self.judge()
        if self.model is None or self.is_optimal:
            planned = self.estimate.start.value
            return Worth(Interval(planned, planned, planned))
        return exact_worth(self.model, self.policy, self.estimate.question)

    def __getstate__(self) -> dict[str, Any]:
        """With the value in place of the log or the environment that it comes from."""
        return vars(self) | {"_worth": self._worth, "judge": None}

    @cached_property
    def gap(self) -> float | None:
        """How much less the policy earns from the start than the best one, where a model can tell."""
        if self.model is None:
            return None
        if self.is_optimal:
            return 0.0
        question = self.estimate.question
        try:
            best = optimal(DP(), self.model, question)[1].start.value
        except InputError:
            return None
        return math.inf if math.isnan(self.value.value) else max(best - self.value.value, 0)

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self._worth.notes, *self.estimate.notes)

    def noting(self, *notes: str) -> Self:
        noted = replace(self, estimate=self.estimate.noting(*notes))
        if "_worth" in vars(self):
            vars(noted)["_worth"] = self._worth
        return noted

    def table(self) -> pl.DataFrame:
        """The policy's table, which loads back as a policy. Without a horizon it has each action's `value`.

        It has a `probability` too, if the policy is random in some state.
        """
        import polars as pl

        if isinstance(self.policy, FunctionPolicy):
            return self.estimate.table().drop("low", "high", "visits")
        if not isinstance(self.policy, TablePolicy):
            return self.policy.table()
        values = pl.Series("value", self.estimate.values[np.nonzero(self.policy.probabilities)])
        table = self.policy.table()
        table = table.drop("probability") if (table["probability"] == 1).all() else table
        return printing.side_by_side(table.get_columns(), [values])

    def saved_table(self) -> pl.DataFrame:
        """`table` as a file holds it, with a column that identifies the log if the policy was learned from one."""
        return with_origin(self.table(), self.policy)

    def write(self, path: PathLike) -> None:
        """Save `table` as ``.csv``, ``.parquet`` or ``.json``. The verbs take that path as a policy."""
        export.write(self.saved_table(), self.facts(), path, loads_back=True)

    def facts(self) -> dict[str, Any]:
        return self.estimate.facts() | {"value": asdict(self.value), "gap": self.gap, "notes": self.notes}

    def page(self) -> printing.Page:
        estimate, table, words = self.estimate, self._shown_table(), self.estimate.wording
        earns = f"earns {self.value.describe(estimate.question.level)} from the start"
        if estimate.question.average:
            earns = f"earns {self.value.describe(estimate.question.level)} per step"
        lead = [f"The best policy by {estimate.method} ({estimate.meaning}) {earns}."]
        if not self.is_optimal:
            basis = f"{words.counted(estimate.episode_count)} ({plural(estimate.step_count, 'step')})"
            origin = f"learned it from {basis}" if estimate.episode_count else "planned it"
            is_known = not math.isnan(self.value.value)
            worth, meaning = f"The policy {earns}", f" ({estimate.meaning})"
            if words.is_plain:
                worth, meaning = f"Under this policy, {words.finding(self.value)}", ""
            lead = [
                f"{worth}, {words.reworded(self._worth.basis)}." if is_known else "What the policy earns is not known.",
                f"{estimate.method} {origin}{meaning}.",
            ]
            if words.kind == "time":
                lead.append(f"The policy seeks the most {words.unit}. For the fewest, {_FOR_LESS_TIME}")
            if self.gap is not None:
                finding = "it is optimal" if self.gap < 1e-9 else f"it earns {self.gap:.4g} less than the best policy"
                lead.append(f"By the model, {'it may never reach an end' if self.gap == math.inf else finding}.")
        notes = list(map(words.reworded, self.notes))
        figures = ["value"] * ("value" in table.columns)
        return printing.Page(lead, table, notes, figures=figures, percentages=figures * (words.kind == "chance"))

    def _shown_table(self) -> pl.DataFrame:
        """`table` without the states in which episodes end, where no action is ever taken."""
        table, model = self.table(), self.model
        if not isinstance(self.policy, TablePolicy):
            return table
        ends = sentences.are_ends(self.estimate)
        if model is not None:
            ends = np.bincount(model.observed[~model.only_ends], minlength=len(model.states)) == 0
        return printing.without_rows(table, ends[np.nonzero(self.policy.probabilities)[0]])


def exact_worth(model: Model, policy: TablePolicy, question: Question) -> Worth:
    """What a policy earns in a known model."""
    try:
        value = DP().solve(Chain(model, policy), replace(question, of="states")).start.value
    except InputError as error:  # It never ends.
        return Worth.unknown(str(error))
    return Worth(Interval(value, value, value))
