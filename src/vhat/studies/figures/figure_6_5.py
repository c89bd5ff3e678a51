"""Figure 6.5: maximization bias in Q-learning, and its absence in double Q-learning."""

import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.panels import lines, reference_line

EPSILON = 0.1


def numbers(runs: int = 4000) -> pl.DataFrame:
    methods = {
        "Q-learning": vhat.QLearning(alpha=0.1, epsilon=EPSILON),
        "double Q-learning": vhat.DoubleQLearning(alpha=0.1, epsilon=EPSILON),
    }
    comparison = vhat.compare("maximization-bias", methods, episodes=300, runs=runs, seed=0)
    return pl.concat(
        # Only going left can earn anything but 0.
        pl.DataFrame({"method": each.name, "episodes": each.marks, "share of left": (each.curve != 0).mean(axis=0)})
        for each in comparison.records
    )


def draw(table: pl.DataFrame) -> Figure:
    figure = lines(
        table, "episodes", "share of left", "method", ylim=(-0.02, 1), ylabel="share of runs that go left from A"
    )
    reference_line(figure.axes[0], EPSILON / 2, "the best that ε-greedy can do: 5%")
    return figure
