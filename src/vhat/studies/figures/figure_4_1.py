"""Figure 4.1: iterative policy evaluation on the small gridworld."""

import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.panels import maps


def numbers() -> pl.DataFrame:
    return pl.concat(
        vhat.evaluate("small-gridworld", method=vhat.DP(k))
        .table()
        .with_columns(sweeps=pl.lit(f"k = {'∞' if k is None else k}"))
        for k in (0, 1, 2, 3, 10, None)
    )


def draw(table: pl.DataFrame) -> Figure:
    return maps(
        table.with_columns(row=pl.col("state") // 4, col=pl.col("state") % 4), "row", "col", "sweeps", vmin=-22, vmax=0
    )
