"""Figure 7.2: n-step TD on the 19-state walk, over the first 10 episodes."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.panels import lines, mark_minima


def numbers(runs: int = 100) -> pl.DataFrame:
    alphas = [0.005, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, *np.linspace(0.2, 1, 9).round(1).tolist()]
    settings = [(2**power, alpha) for power in range(10) for alpha in alphas]
    methods = [vhat.NStepTD(n, alpha) for n, alpha in settings]
    comparison = vhat.compare(vhat.problems.random_walk(19), methods, episodes=10, runs=runs, seed=0)
    errors = [record.curve.mean() for record in comparison.records]
    return pl.DataFrame(settings, ["n", "α"], orient="row").with_columns(error=pl.Series(errors))


def draw(table: pl.DataFrame) -> Figure:
    figure = lines(table, "α", "error", "n", ylim=(0.23, 0.55), xlabel="step size α", ylabel="root mean square error")
    mark_minima(figure.axes[0], "n")
    return figure
