"""Figure 3.2: the gridworld's values under the uniform policy."""

import polars as pl
from matplotlib.figure import Figure

import vhat
from vhat.display.maps import GRID, heat_map
from vhat.display.style import canvas


def numbers() -> pl.DataFrame:
    return vhat.evaluate("gridworld", method=vhat.DP()).table().with_columns(policy=pl.lit("uniform policy"))


def draw(table: pl.DataFrame) -> Figure:
    figure, (axes,) = canvas(size=(6, 4.8))
    figure.colorbar(heat_map(axes, table.select("row", "col").rows(), table["value"].to_numpy(), GRID), label="value")
    return figure
