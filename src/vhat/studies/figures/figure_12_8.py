"""Figure 12.8: true online TD(λ) on the 19-state walk, over the first 10 episodes."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.panels import lines, mark_minima


def numbers(runs: int = 50) -> pl.DataFrame:
    alphas = [0.02, 0.05, *np.linspace(0.1, 1, 10).round(1).tolist()]
    settings = [(lam, alpha) for lam in (0.0, 0.4, 0.8, 0.9, 0.95, 0.975, 0.99, 1.0) for alpha in alphas]
    methods = [vhat.TDLambda(lam, alpha) for lam, alpha in settings]
    comparison = vhat.compare(vhat.problems.random_walk(19), methods, episodes=10, runs=runs, seed=0)
    errors = [record.curve.mean() for record in comparison.records]
    return pl.DataFrame(settings, ["λ", "α"], orient="row").with_columns(error=pl.Series(errors))


def draw(table: pl.DataFrame) -> Figure:
    figure = lines(table, "α", "error", "λ", ylim=(0.22, 0.55), xlabel="step size α", ylabel="root mean square error")
    mark_minima(figure.axes[0], "λ")
    return figure
