"""Example 6.5: Sarsa finishes episodes ever faster in the wind."""

import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.panels import lines


def numbers() -> pl.DataFrame:
    tables = []
    for name, kings_moves in {"four": False, "king's": True}.items():
        world = vhat.problems.windy_gridworld(kings_moves)
        lengths = -vhat.optimize(world, method=vhat.Sarsa(alpha=0.5, epsilon=0.1), episodes=170, seed=0).returns
        shortest = -vhat.optimize(world, method=vhat.DP()).estimate.start.value
        tables.append(
            pl.DataFrame(
                {"moves": name, "time steps": lengths.cumsum(), "episodes": range(1, 171), "shortest": shortest}
            )
        )
    return pl.concat(tables)


def draw(table: pl.DataFrame) -> Figure:
    return lines(table, "time steps", "episodes", "moves")
