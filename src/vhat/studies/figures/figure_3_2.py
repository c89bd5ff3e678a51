"""Figure 3.2: the gridworld's values under the uniform policy."""

import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.panels import maps


def numbers() -> pl.DataFrame:
    return vhat.evaluate("gridworld", method=vhat.DP()).table().with_columns(policy=pl.lit("uniform policy"))


def draw(table: pl.DataFrame) -> Figure:
    return maps(table, "row", "col", "policy")
