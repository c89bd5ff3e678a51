"""Example 6.5: Sarsa finishes episodes ever faster in the wind."""

import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.maps import draw_paths, empty_grid
from vhat.display.panels import draw_lines
from vhat.display.style import canvas
from vhat.problems.windy_gridworld import GOAL, START, WIND
from vhat.studies.paths import path, paths


def numbers() -> pl.DataFrame:
    tables, routes = [], []
    for name, kings_moves in {"four": False, "king's": True}.items():
        world = vhat.problems.windy_gridworld(kings_moves)
        lengths = -vhat.optimize(world, method=vhat.Sarsa(alpha=0.5, epsilon=0.1), episodes=170, seed=0).returns
        best = vhat.optimize(world, method=vhat.DP())
        shortest = -best.estimate.start.value
        routes.append(path(world, best.policy, f"{name} moves"))
        tables.append(
            pl.DataFrame(
                {"moves": name, "time steps": lengths.cumsum(), "episodes": range(1, 171), "shortest": shortest}
            )
        )
    return pl.concat([*tables, *routes], how="diagonal")


def draw(table: pl.DataFrame) -> Figure:
    figure, (grid, curves) = canvas(columns=2, size=(12, 4.8))
    empty_grid(grid, (7, 10), [START, GOAL], {START: "start", GOAL: "goal"})
    draw_paths(grid, paths(table))
    grid.set_xticks(range(10), [f"↑{strength}" if strength else "0" for strength in WIND])
    grid.set_xlabel("strength of the wind, and the shortest paths through it")
    draw_lines(curves, table.drop_nulls("moves"), "time steps", "episodes", "moves", ylabel="episodes finished")
    curves.legend(title="moves", frameon=False)
    return figure
