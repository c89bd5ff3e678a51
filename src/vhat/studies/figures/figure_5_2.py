"""Figure 5.2: the best blackjack policy, by Monte Carlo with exploring starts."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.blackjack import ACES, policy_map, surface
from vhat.display.choices import Choices
from vhat.display.style import canvas


def numbers() -> pl.DataFrame:
    solution = vhat.optimize("blackjack", method=vhat.MCControl(exploring_starts=True), episodes=30_000_000, seed=0)
    return (
        solution.table().filter(pl.col("dealer_card") > 0).with_columns(panel=pl.format("usable ace: {}", "usable_ace"))
    )


def draw(table: pl.DataFrame) -> Figure:
    figure, panels = canvas(2, 2, (10, 8))
    hands = table.select("player_sum", "dealer_card", "usable_ace").rows()
    taken = np.array([[action == "stick", action == "hit"] for action in table["action"]])
    for row, (ace, words) in enumerate(ACES.items()):
        policy_map(panels[2 * row], hands, Choices(["stick", "hit"], taken, np.zeros_like(taken)), ace)
        surface(panels[2 * row + 1], hands, table["value"].to_numpy(), ace, f"values, {words}")
    return figure
