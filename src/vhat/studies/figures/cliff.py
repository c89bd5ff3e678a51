"""Example 6.6: Sarsa earns more than Q-learning while both still explore beside the cliff."""

import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.maps import draw_paths, empty_grid
from vhat.display.panels import draw_lines
from vhat.display.style import canvas
from vhat.problems.cliff_walking import CLIFF, GOAL, START
from vhat.studies.paths import path, paths

LONG_RUN = 5000


def numbers(runs: int = 300) -> pl.DataFrame:
    methods = {"Sarsa": vhat.Sarsa(alpha=0.5, epsilon=0.1), "Q-learning": vhat.QLearning(alpha=0.5, epsilon=0.1)}
    curves = vhat.compare("cliff-walking", methods, episodes=500, runs=runs, seed=0).curves().rename({"mean": "return"})
    world, routes = vhat.problems.cliff_walking(), []
    for name, method in {"Sarsa": vhat.Sarsa, "Q-learning": vhat.QLearning}.items():
        # With α = 0.5, Sarsa's values are so noisy that its greedy path often goes round in a loop.
        solution = vhat.optimize(world, method=method(alpha=0.1, epsilon=0.1), episodes=LONG_RUN, seed=0)
        routes.append(path(world, solution.policy, name))
    return pl.concat([curves, *routes], how="diagonal")


def draw(table: pl.DataFrame) -> Figure:
    figure, (grid, curves) = canvas(2, size=(8, 7))
    empty_grid(grid, (4, 12), sorted(CLIFF), {START: "start", GOAL: "goal"})
    grid.text(5.5, 3, "the cliff", ha="center", va="center", fontsize=14)
    draw_paths(grid, paths(table))
    grid.set_xlabel(f"the greedy paths after {LONG_RUN:,} episodes with α = 0.1")
    words = {"ylabel": "sum of rewards in an episode", "title": "While exploring, with α = 0.5"}
    draw_lines(curves, table.drop_nulls("method"), "episodes", "return", "method", ylim=(-100, -15), **words)
    curves.legend(frameon=False, loc="lower right")
    return figure
