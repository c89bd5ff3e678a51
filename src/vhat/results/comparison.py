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
        loss = -table["return"].to_numpy() if "return" in table.columns else table["rmse"].to_numpy()
        return table.with_columns(rank=pl.Series(_with_ties(loss)).rank("min"))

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
        table = self.table().sort("rank", maintain_order=True)
        merit = "earned most while learning" if "return" in table.columns else "came closest"
        runs = plural(len(self.records[0].curve), "run")
        best, *equals = table.filter(table["rank"] == 1)["method"]
        if equals:
            best = f"{best} and {equals[0] if len(equals) == 1 else f'{len(equals)} other methods'} tied and"
        lead = [f"{best} {merit}, over {runs}. Errors are against {self.basis}."]
        return printing.Page(lead, table, self.notes, figures=table.columns[1:-1])


def _with_ties(losses: Floats) -> Floats:
    """Two methods that make the same updates in another order differ only by rounding. Each gets the lower loss."""
    sizes = np.abs(losses[np.isfinite(losses)])
    are_equal = np.isclose(losses[:, None], losses, rtol=1e-9, atol=1e-12 * np.median(sizes) if len(sizes) else 0)
    return np.where(are_equal.any(axis=1), np.where(are_equal, losses, np.inf).min(axis=1), losses)
