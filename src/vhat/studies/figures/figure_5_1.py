"""Figure 5.1: blackjack's values by Monte Carlo, when sticking on 20 or 21."""

import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.panels import maps


def numbers() -> pl.DataFrame:
    tables = (
        vhat.evaluate("blackjack", method=vhat.MC(), episodes=episodes, seed=0).table().with_columns(episodes=episodes)
        for episodes in (10_000, 500_000)
    )
    hands = pl.concat(tables).filter(pl.col("dealer_card") > 0)
    return hands.with_columns(panel=pl.format("{} episodes, usable ace: {}", "episodes", "usable_ace"))


def draw(table: pl.DataFrame) -> Figure:
    return maps(table, "player_sum", "dealer_card", "panel", across=2, vmin=-1, vmax=1, origin="lower")
