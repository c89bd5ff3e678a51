"""Figure 4.1: the random policy's values after k sweeps of the small gridworld, and the moves greedy for them."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.choices import Choices
from vhat.display.maps import GRID, empty_grid, heat_map
from vhat.display.policies import arrows
from vhat.display.style import canvas

MOVES = ["up", "down", "left", "right"]


def numbers() -> pl.DataFrame:
    tables = []
    for k in (0, 1, 2, 3, 10, None):
        values = vhat.evaluate("small-gridworld", method=vhat.DP(k)).table()
        # One more sweep gives the action values that look one step ahead to these state values.
        ahead = vhat.evaluate("small-gridworld", method=vhat.DP(None if k is None else k + 1), of="actions").table()
        best = ahead.filter(pl.col("value") > pl.col("value").max().over("state") - 1e-6, pl.col("value") < 0)
        greedy = best.group_by("state").agg(greedy=pl.col("action").cast(pl.String).str.join(" "))
        table = values.with_columns(sweeps=pl.lit(f"k = {'∞' if k is None else k}"))
        tables.append(table.join(greedy, on="state", how="left").sort("state"))
    return pl.concat(tables)


def draw(table: pl.DataFrame) -> Figure:
    figure, panels = canvas(2, 6, (14, 5.2))
    cells = [divmod(state, 4) for state in range(16)]
    for above, below, part in zip(panels[:6], panels[6:], table.partition_by("sweeps"), strict=True):
        heat_map(above, cells, part["value"].to_numpy(), GRID, vmin=-22, vmax=0)
        for label, value in zip(above.texts, part["value"], strict=True):
            label.set_text(f"{value:z.1f}")
        above.set(title=part["sweeps"][0], aspect="equal", xticks=[], yticks=[], xlabel="", ylabel="")
        greedy = np.array([[move in (moves or "") for move in MOVES] for moves in part["greedy"]])
        empty_grid(below, (4, 4), [(0, 0), (3, 3)])
        arrows(below, np.array(cells), Choices(MOVES, greedy, np.zeros_like(greedy)), length=0.42)
    panels[0].set_ylabel("values", fontsize=13)
    panels[6].set_ylabel("greedy policy", fontsize=13)
    return figure
