"""Figure 5.2: the best blackjack policy, by Monte Carlo with exploring starts."""

import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.panels import maps


def numbers() -> pl.DataFrame:
    solution = vhat.optimize("blackjack", method=vhat.MCControl(exploring_starts=True), episodes=30_000_000, seed=0)
    return (
        solution.table().filter(pl.col("dealer_card") > 0).with_columns(panel=pl.format("usable ace: {}", "usable_ace"))
    )


def draw(table: pl.DataFrame) -> Figure:
    return maps(table, "player_sum", "dealer_card", "panel", vmin=-1, vmax=1, origin="lower")
