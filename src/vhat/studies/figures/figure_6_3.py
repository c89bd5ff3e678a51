"""Figure 6.3: early and lasting returns on the cliff, by step size."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.panels import lines


def numbers() -> pl.DataFrame:
    rows = []
    for over, episodes, runs in (("the first 100 episodes", 100, 100), ("20,000 episodes", 20_000, 2)):
        for alpha in np.linspace(0.1, 1, 10):
            methods = {
                method.__name__: method(alpha, epsilon=0.1)
                for method in (vhat.Sarsa, vhat.ExpectedSarsa, vhat.QLearning)
            }
            table = vhat.compare("cliff-walking", methods, episodes=episodes, max_steps=5000, runs=runs, seed=0).table()
            rows.append(table.select("method", "return", over=pl.lit(over)).with_columns(pl.lit(alpha).alias("α")))
    return pl.concat(rows)


def draw(table: pl.DataFrame) -> Figure:
    names = {"ExpectedSarsa": "Expected Sarsa", "QLearning": "Q-learning"}
    words = {"xlabel": "step size α", "ylabel": "mean sum of rewards in an episode"}
    return lines(
        table.with_columns(pl.col("method").replace(names)), "α", "return", "method", "over", ylim=(-160, 0), **words
    )
