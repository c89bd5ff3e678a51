"""Figure 6.2: batch TD and batch MC on the random walk."""

import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.panels import lines


def numbers(runs: int = 100) -> pl.DataFrame:
    methods = {"batch TD": vhat.BatchTD(), "batch MC": vhat.MC("every")}
    comparison = vhat.compare("random-walk", methods, episodes=100, runs=runs, at=[5, 10, 15, 25, 35, 50, 75], seed=0)
    return comparison.curves().rename({"mean": "error"})


def draw(table: pl.DataFrame) -> Figure:
    return lines(table, "episodes", "error", "method", ylabel="root mean square error")
