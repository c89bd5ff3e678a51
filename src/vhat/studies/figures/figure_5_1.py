"""Figure 5.1: blackjack's values by Monte Carlo, when sticking on 20 or 21."""

import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.blackjack import ACES, surface
from vhat.display.style import canvas


def numbers() -> pl.DataFrame:
    tables = (
        vhat.evaluate("blackjack", method=vhat.MC(), episodes=episodes, seed=0).table().with_columns(episodes=episodes)
        for episodes in (10_000, 500_000)
    )
    hands = pl.concat(tables).filter(pl.col("dealer_card") > 0)
    return hands.with_columns(panel=pl.format("{} episodes, usable ace: {}", "episodes", "usable_ace"))


def draw(table: pl.DataFrame) -> Figure:
    figure, panels = canvas(2, 2, (10, 8))
    for column, part in enumerate(table.partition_by("episodes")):
        hands = part.select("player_sum", "dealer_card", "usable_ace").rows()
        for row, (ace, words) in enumerate(ACES.items()):
            title = f"{words}, after {part['episodes'][0]:,} episodes"
            surface(panels[2 * row + column], hands, part["value"].to_numpy(), ace, title)
    return figure
