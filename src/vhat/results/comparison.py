"""What `compare` finds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from vhat.errors import plural
from vhat.output import printing
from vhat.results.result import Result
from vhat.runtime.forks import require_polars
from vhat.runtime.kernels import Floats, Integers

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False)
class Record:
    """How one method did. `curve[run, i]` is its error, or in control its return, after `marks[i]` episodes."""

    name: str
    marks: Integers
    curve: Floats
    figures: dict[str, float]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """Methods on the same problem, over many runs. `measure` is what the curves show, and `basis` the yardstick."""

    records: Sequence[Record]
    measure: str
    basis: str
    notes: tuple[str, ...] = ()

    def table(self) -> pl.DataFrame:
        """A row per method, in order. `low` and `high` bound `rmse`, and bias² is rmse² − variance, or else 0."""
        import polars as pl

        require_polars()
        table = pl.DataFrame([{"method": record.name, **record.figures} for record in self.records])
        merit = -pl.col("return") if "return" in table.columns else pl.col("rmse")
        return table.with_columns(rank=merit.rank("min"))

    def curves(self) -> pl.DataFrame:
        """A row per method and number of episodes, with the `mean` over runs and its 95% interval."""
        import polars as pl

        require_polars()
        means = [record.curve.mean(axis=0) for record in self.records]
        with np.errstate(invalid="ignore"):
            margins = [1.96 * each.curve.std(axis=0) / np.sqrt(len(each.curve) - 1) for each in self.records]
        names = pl.Series([record.name for record in self.records])[np.arange(len(means)).repeat(list(map(len, means)))]
        mean, margin = np.concatenate(means), np.concatenate(margins)
        marks = np.concatenate([record.marks for record in self.records])
        return pl.DataFrame(
            {"method": names, "episodes": marks, "mean": mean, "low": mean - margin, "high": mean + margin}
        )

    def facts(self) -> dict[str, Any]:
        return {"runs": len(self.records[0].curve), "basis": self.basis, "notes": self.notes}

    def page(self) -> printing.Page:
        table = self.table().sort("rank")
        merit = "earned most while learning" if "return" in table.columns else "came closest"
        runs = plural(len(self.records[0].curve), "run")
        lead = [f"{table['method'][0]} {merit}, over {runs}. Errors are against {self.basis}."]
        return printing.Page(lead, table, self.notes, figures=table.columns[1:-1])
