"""Example 6.2: TD and constant-α MC on the random walk."""

import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.panels import lines


def numbers(runs: int = 100) -> pl.DataFrame:
    methods = {f"TD, α = {alpha}": vhat.TD(alpha, init=0.5) for alpha in (0.05, 0.1, 0.15)}
    slower = {f"MC, α = {alpha}": vhat.MC("every", alpha, init=0.5) for alpha in (0.01, 0.02, 0.03, 0.04)}
    return (
        vhat.compare("random-walk", {**methods, **slower}, episodes=100, runs=runs, seed=0)
        .curves()
        .rename({"mean": "error"})
    )


def draw(table: pl.DataFrame) -> Figure:
    return lines(table, "episodes", "error", "method")
