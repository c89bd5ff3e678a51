"""Figure 6.5: maximization bias in Q-learning, and its absence in double Q-learning."""

import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.panels import lines


def numbers(runs: int = 4000) -> pl.DataFrame:
    methods = {"Q-learning": vhat.QLearning(), "double Q-learning": vhat.DoubleQLearning()}
    comparison = vhat.compare("maximization-bias", methods, episodes=300, runs=runs, seed=0)
    return pl.concat(
        # Only going left can earn anything but 0.
        pl.DataFrame({"method": each.name, "episodes": each.marks, "share of left": (each.curve != 0).mean(axis=0)})
        for each in comparison.records
    )


def draw(table: pl.DataFrame) -> Figure:
    return lines(table, "episodes", "share of left", "method", ylim=(0, 1))
