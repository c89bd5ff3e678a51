"""On the random walk, TD has less variance than MC, but it remembers its initial values for longer."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.panels import lines


def numbers(runs: int = 200) -> pl.DataFrame:
    tables = []
    for init in np.linspace(-1.5, 2.5, 9):
        methods = {"TD": vhat.TD(alpha=0.1, init=init), "MC": vhat.MC(alpha=0.1, init=init)}
        table = vhat.compare("random-walk", methods, episodes=50, runs=runs, at=[50], seed=0).table()
        sizes = table.unpivot(["bias", "variance"], index="method", variable_name="measure", value_name="size")
        tables.append(sizes.with_columns(pl.lit(init).alias("initial value")))
    return pl.concat(tables)


def draw(table: pl.DataFrame) -> Figure:
    figure = lines(table, "initial value", "size", "method", "measure")
    for axes in figure.axes:
        axes.set_ylabel(f"{axes.get_title()} of the estimates after 50 episodes")
    return figure
