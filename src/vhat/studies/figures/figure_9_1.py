"""Figure 9.1: state aggregation on the 1000-state walk."""

import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.panels import lines


def numbers() -> pl.DataFrame:
    estimates = {"true value": vhat.evaluate("long-walk", method=vhat.DP())}
    for name, method in {"gradient MC": vhat.MC("every", alpha=2e-5), "semi-gradient TD": vhat.TD(alpha=2e-4)}.items():
        estimates[name] = vhat.evaluate(
            "long-walk", method=method, features=vhat.Aggregate(10), episodes=100_000, seed=0
        )
    return pl.concat(each.table().select("state", "value", method=pl.lit(name)) for name, each in estimates.items())


def draw(table: pl.DataFrame) -> Figure:
    return lines(table, "state", "value", "method")
